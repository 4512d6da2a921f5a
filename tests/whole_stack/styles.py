"""The ways in which a delivery runs its branches and picks a winner."""

import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context

from effects import BranchClosed, OutcomeUnknown, StaleRead
from tests.whole_stack.agent import EXPECTED, Agent, shared_ledger
from tests.whole_stack.generator import RACES
from tests.whole_stack.world import World

WAIT = 20
CANNOT_WIN = (StaleRead, OutcomeUnknown, BranchClosed)


class Attempt:
    def __init__(self, seed, request, delivery, name):
        self.seed, self.request, self.delivery, self.name = seed, request, delivery, name
        self.world, self.ledger = World(seed), shared_ledger(delivery.patience)
        self.run_name = f"{seed} {request.name}"
        key = self.run_name if request.keyed else None
        self.options = {"key": key, "stage": request.stage, "deadline": request.deadline}
        self.finished = []

    def make(self):
        style, result = self.delivery.style, None
        with self._expecting_failure():
            if style in RACES or style == "tasks":
                work = self._race() if style in RACES else self._tasks()
                result = asyncio.run(asyncio.wait_for(work, self.delivery.cancelled_after))
            else:
                result = self._without_a_loop()
        if result:
            self.world.note("heard", run=result.run_id, status=result.status, delivery=self.name, style=style)

    @contextmanager
    def _expecting_failure(self):
        try:
            yield
        except EXPECTED as error:
            self.world.note("gave up", delivery=self.name, error=type(error).__name__, message=str(error)[:200])
        except Exception:
            self.world.note("crashed", delivery=self.name, error=traceback.format_exc())

    def _agent(self, branch, branch_id):
        patience = self.delivery.patience
        return Agent(self.seed, self.request.name, self.name, patience, branch.run.id, branch.name, branch_id)

    def _steps(self, branch):
        self._agent(branch, branch.id).perform_all(self.delivery.branches[branch.index])
        return branch.index

    async def _async_steps(self, branch):
        agent = self._agent(branch, await branch.aid())
        for step in self.delivery.branches[branch.index]:
            await agent.aperform(step)
        return branch.index

    async def _race(self):
        style, prefers = self.delivery.style, self.delivery.prefers
        result = await self.ledger.race(
            self._steps if style == "race of threads" else self._async_steps,
            len(self.delivery.branches),
            name=self.run_name,
            score=None if prefers is None else lambda index: index == prefers,
            stagger=0.3 * (style == "staggered race"),
            timeout=WAIT,
            **self.options,
        )
        for error in result.errors.values():
            with self._expecting_failure(), suppress(asyncio.CancelledError):
                raise error
        return result

    async def _tasks(self):
        async def task(branch):
            with self._expecting_failure():
                async with branch:
                    await self._async_steps(branch)
                self.finished.append(branch)

        async with self.ledger.run(self.run_name, **self.options) as run:
            await asyncio.gather(*map(task, self._branches(run)))
            for branch in self._candidates():
                with suppress(*CANNOT_WIN):
                    await run.aselect(branch)
                    break
        return await run.await_result(WAIT)

    def _without_a_loop(self):
        with self.ledger.run(self.run_name, **self.options) as run:
            branches = self._branches(run)
            if self.delivery.style == "one by one":
                for branch in branches:
                    self._in_branch(branch)
            elif self.delivery.style == "threads":
                with ThreadPoolExecutor() as threads:
                    threads.map(self._in_branch, branches)
            else:
                copy_context().run(self._take_turns, [self._generator(branch) for branch in branches])
            for branch in self._candidates():
                with suppress(*CANNOT_WIN):
                    run.select(branch)
                    break
        return run.wait(WAIT)

    def _branches(self, run):
        self.world.note("entered", run=run.id, decided=run.decided, delivery=self.name)
        return [] if run.decided else [run.branch(f"b{n}", index=n) for n in range(len(self.delivery.branches))]

    def _candidates(self):
        prefers = self.delivery.prefers
        return [] if prefers is None else sorted(self.finished, key=lambda branch: branch.index != prefers)

    def _in_branch(self, branch):
        with self._expecting_failure():
            with branch:
                self._steps(branch)
            self.finished.append(branch)

    def _generator(self, branch):
        with self._expecting_failure():
            agent, steps = self._agent(branch, branch.id), self.delivery.branches[branch.index]
            if self.delivery.style == "generators":
                for step in steps:
                    with branch:
                        agent.perform(step)
                    yield True
            else:
                with branch:
                    for step in steps:
                        yield True
                        agent.perform(step)
            self.finished.append(branch)

    def _take_turns(self, generators):
        while generators:
            generators = [generator for generator in generators if next(generator, False)]
