"""One branch's code. It notes what it is told under the branch that the program's text puts it in."""

import asyncio
import inspect
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cache

from effects import Ledger, SpeculativeEffectViolation, Staged, current_branch
from tests.whole_stack import programs as p
from tests.whole_stack import tools, values
from tests.whole_stack.world import World, intention


class ModelError(Exception):
    pass


CALL_ERRORS = (SpeculativeEffectViolation, tools.NotApplied, TimeoutError, LookupError)
EXPECTED = (ModelError, *CALL_ERRORS)

shared_ledger = cache(lambda patience: Ledger(patience=patience))
process_pool = cache(lambda: ProcessPoolExecutor(1, multiprocessing.get_context("fork")))


@dataclass
class Agent:
    seed: int
    request: str
    delivery: str
    patience: float
    run: str
    branch: str
    branch_id: str
    password: str = "unknown"
    passed_on: dict = field(default_factory=dict)
    """The password that each call was first made with, so that a retry is the same call."""

    def note(self, event, **details):
        World(self.seed).note(event, run=self.run, branch=self.branch, delivery=self.delivery, **details)

    def entering(self):
        return shared_ledger(self.patience).branch(self.branch_id)

    def perform_all(self, steps):
        for step in steps:
            self.perform(step)

    def perform(self, step):
        if isinstance(step, p.TimeOut | p.Together) or _is_async_call(step):
            return asyncio.run(self.aperform(step))
        self.note("step", kind=type(step).__name__)
        match step:
            case p.Call():
                try:
                    self._call(step)
                except CALL_ERRORS as error:
                    if self._react(step, error):
                        with suppress(*CALL_ERRORS):
                            self._call(step)
            case p.Look(tool, thing):
                self._look(tool, thing)
            case p.Sleep(seconds):
                time.sleep(seconds)
            case p.Fail():
                raise ModelError
            case p.Die():
                tools.die(self.seed, self.delivery)
            case p.InThread(context, steps):
                run = copy_context().run if context == "copied" else lambda work, *args: work(*args)
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(run, self._elsewhere, context == "entered again", steps).result()
            case p.InProcess(enters, steps):
                process_pool().submit(self._elsewhere, enters, steps).result()
            case p.RetriedTask(name, fails_after, steps):
                for attempt in ((*steps[:fails_after], p.Fail()), steps):
                    with ThreadPoolExecutor(1) as thread, suppress(*EXPECTED):
                        thread.submit(self._task, name, attempt).result()
            case p.NestedRun(call):
                with suppress(*CALL_ERRORS):
                    self._nested_run(call)
        return None

    async def aperform(self, step):
        if not (isinstance(step, p.TimeOut | p.Together) or _is_async_call(step)):
            return await asyncio.to_thread(self.perform, step)
        self.note("step", kind=type(step).__name__)
        match step:
            case p.Call():
                try:
                    await self._acall(step)
                except CALL_ERRORS as error:
                    if await asyncio.to_thread(self._react, step, error):
                        with suppress(*CALL_ERRORS):
                            await self._acall(step)
            case p.TimeOut(seconds, call):
                try:
                    await asyncio.wait_for(self._acall(call), seconds)
                except CALL_ERRORS as error:
                    await asyncio.to_thread(self._react, call, error)
            case p.Together(calls):
                await asyncio.gather(*map(self.aperform, calls))
        return None

    def _elsewhere(self, enters, steps):
        with self.entering() if enters else nullcontext():
            self.perform_all(steps)

    def _task(self, name, steps):
        with self.entering() as branch, branch.step(name):
            self.perform_all(steps)

    def _nested_run(self, call):
        """A sub-agent's own run. If it commits, this branch has been told that the call was made."""
        with shared_ledger(self.patience).run(f"{self.seed} nested") as run:
            with run.branch() as inner:
                told = asyncio.run(self._acall(call, noting=False))
            run.select(inner)
        if run.wait(5).winner_committed:
            self.note("told", **told)

    def _call(self, call, noting=True):
        with self._calling(call) as arguments:
            return self._told(call, arguments, tools.TOOLS[call.tool](**arguments), noting)

    async def _acall(self, call, noting=True):
        if not _is_async_call(call):
            return await asyncio.to_thread(self._call, call, noting)
        with self._calling(call) as arguments:
            return self._told(call, arguments, await tools.TOOLS[call.tool](**arguments), noting)

    @contextmanager
    def _calling(self, call):
        password = self.passed_on.setdefault(call.number, self.password)
        value = values.VALUES[call.value](values.secret_of(self.seed), password)
        token = tools.caller.set({"run": self.run, "branch": self.branch, "delivery": self.delivery})
        try:
            yield {"thing": call.thing, "request": self.request, "number": call.number, "service": call.service} | value
        except BaseException as error:
            meant = intention(self.request, call.tool, call.thing, call.number)
            self.note("raised", intention=meant, error=type(error).__name__, message=str(error)[:200])
            raise
        finally:
            tools.caller.reset(token)

    def _told(self, call, arguments, answer, noting):
        staged = isinstance(answer, Staged)
        told = {
            "intention": intention(self.request, call.tool, call.thing, call.number),
            "args": values.describe(values.unprotected(tools.values_among(arguments))),
            "value": call.value,
            "staged": staged,
            "ref": answer.effect_id if staged else answer["ref"] if isinstance(answer, dict) else answer.ref,
            "result": None if staged else values.describe(answer),
        }
        if isinstance(answer, values.Login):
            self.password = answer.password
        if noting:
            self.note("told", **told)
        return told

    def _react(self, call, error):
        """Whether to make the call again."""
        if call.on_error == "raise":
            raise error
        if call.on_error == "look":
            self._look([*tools.READS][call.number % len(tools.READS)], call.thing)
        return call.on_error == "retry"

    def _look(self, tool, thing):
        refs = tools.READS[tool](thing)
        if current_branch():  # The ledger cannot know of a read that was made outside any branch.
            self.note("saw", refs=refs, keyed=tool != "look_with_no_key")


def _is_async_call(step):
    return isinstance(step, p.Call) and inspect.iscoroutinefunction(tools.TOOLS[step.tool])
