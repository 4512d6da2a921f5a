"""`Ledger.race`: start the branches, pick a winner, stop the rest."""

import asyncio
import inspect
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from effects.client import flows
from effects.client.branch import Branch
from effects.client.results import Result
from effects.client.run import Run
from effects.core import limits
from effects.core.answers import Pending
from effects.core.branches import STALE_READ_ADVICE
from effects.core.commands import Prune, Quiesced
from effects.core.errors import (
    BranchClosed,
    InvalidRequest,
    LedgerUnavailable,
    OutcomeUnknown,
    StaleRead,
    WinnerAlreadySelected,
)

GRACE_SECONDS = 2.0
"""How long a loser's running call may go on. Cancelled, it would be unknown, and the winner would wait far longer."""


class Race:
    def __init__(
        self,
        run: Run,
        attempt: Callable[[Branch], Any],
        n: int,
        score: Callable[[Any], Any] | None,
        stagger: float,
        deadline: float | None,
    ) -> None:
        if not 1 <= n <= limits.BRANCHES:
            raise InvalidRequest(f"A race needs between 1 and {limits.BRANCHES:,} branches, not {n}.")
        try:
            inspect.signature(attempt).bind(None)
        except TypeError:
            raise InvalidRequest("The function to race must take one argument, its branch.") from None
        if inspect.isgeneratorfunction(attempt) or inspect.isasyncgenfunction(attempt):
            raise InvalidRequest("The function to race is a generator, so it would win before it had acted.")
        self._run, self._attempt, self._n, self._score, self._stagger = run, attempt, n, score, stagger
        self._seconds, self._deadline = math.inf if deadline is None else deadline, math.inf
        self._running: dict[asyncio.Task[Any], Branch] = {}
        self._started = 0
        self._next_start = 0.0
        self._errors: dict[str, BaseException] = {}
        self._returned: tuple[Any] | None = None

    async def finish(self, timeout: float | None) -> Result[Any]:
        try:
            async with self._run:
                self._deadline = time.monotonic() + self._seconds  # Not sooner: entering may wait for the key.
                if not self._run.decided:  # A run with a key may have been raced before.
                    with suppress(WinnerAlreadySelected):  # Another process joined the run, and selected.
                        await self._pick_winner()
        finally:
            await self._stop_losers()
        result = await self._run.await_result(timeout)
        result.errors, result.returned = self._errors, self._returned
        return result

    async def _pick_winner(self) -> None:
        finishers: list[tuple[Branch, Any]] = []
        while self._running or self._started < self._n:
            if self._errors and not self._running:
                await self._let_workers_undo()
            if time.monotonic() >= self._deadline:
                return await self._run.aabort("its deadline passed")
            self._start_those_due()
            finishers += await self._next_finishers()
            if self._run.unkeyed:
                raise self._run.unkeyed
            if self._score is None and await self._select_first_of(finishers):
                return None
        if self._score is not None:
            scores = {branch: self._score(value) for branch, value in finishers}
            scores = {branch: await s if inspect.isawaitable(s) else s for branch, s in scores.items()}
            finishers.sort(key=lambda finisher: scores[finisher[0]], reverse=True)
        if not await self._select_first_of(finishers):
            await self._run.aabort("no branch could be selected")
        return None

    async def _let_workers_undo(self) -> None:
        """A fallback that started sooner would read the failed branch's effects, and so could not win."""
        began, until = time.monotonic(), min(self._next_start, self._deadline)
        while time.monotonic() < until:
            with suppress(LedgerUnavailable):
                answer = await self._run.channel.ask(Quiesced(self._run.id)).within(until).suspend()
                if not isinstance(answer, Pending):
                    return
            await flows.Pause.after(began).suspend()

    def _start_those_due(self) -> None:
        while self._started < self._n and (not self._running or time.monotonic() >= self._next_start):
            branch = self._run.branch(index=self._started)
            self._running[asyncio.create_task(self._in_branch(branch))] = branch
            self._started += 1
            self._next_start = time.monotonic() + self._stagger

    async def _in_branch(self, branch: Branch) -> Any:
        async with branch:
            if flows.is_async(self._attempt):
                return await self._attempt(branch)
            # Its own thread, since the loop's pool is small and a queued branch would not be racing.
            thread = ThreadPoolExecutor(1, f"quiesce-{branch.name}")
            called = thread.submit(copy_context().run, self._attempt, branch)
            thread.shutdown(wait=False)
            value = await asyncio.wrap_future(called)
            return await value if inspect.isawaitable(value) else value

    async def _next_finishers(self) -> list[tuple[Branch, Any]]:
        until = min(self._deadline, self._next_start if self._started < self._n else math.inf)
        timeout = None if until == math.inf else until - time.monotonic()
        done, _ = await asyncio.wait(self._running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finishers = []
        for task in [task for task in self._running if task in done]:
            branch = self._running.pop(task)
            if error := asyncio.CancelledError() if task.cancelled() else task.exception():
                self._give_up_on(branch, error)
            else:
                finishers.append((branch, task.result()))
        return finishers

    async def _select_first_of(self, finishers: list[tuple[Branch, Any]]) -> bool:
        """Whether the run now has a winner."""
        while finishers:
            branch, value = finishers.pop(0)
            try:
                await self._run.aselect(branch)
            except (StaleRead, OutcomeUnknown, BranchClosed) as refusal:
                why = str(refusal).removesuffix(STALE_READ_ADVICE).rstrip()
                self._give_up_on(branch, refusal, passed_over=why)
            else:
                self._returned = (value,)
                return True
        return False

    def _give_up_on(self, branch: Branch, error: BaseException, passed_over: str = "") -> None:
        self._errors[branch.name] = error
        branch.tell(Prune(self._run.id, branch.address, failed=True, passed_over=passed_over))

    async def _stop_losers(self) -> None:
        began = time.monotonic()
        spared = dict(self._running)
        try:
            while spared and time.monotonic() - began < GRACE_SECONDS:
                for task in [task for task, branch in spared.items() if not branch.calls]:
                    del spared[task]
                    task.cancel()
                if spared:
                    await flows.Pause.after(began).suspend()
        finally:
            for task in spared:
                task.cancel()
            for task in self._running:
                task.add_done_callback(lambda done: done.cancelled() or done.exception())  # A loser's error is no news.
        if self._running:
            await asyncio.wait(self._running, timeout=GRACE_SECONDS)
