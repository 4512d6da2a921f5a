"""One fan-out for one request."""

import logging
import math
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import msgspec

from effects.client import entering, flows
from effects.client.branch import Branch
from effects.client.entering import WARN_AFTER_SECONDS
from effects.client.flows import Flow, Pause
from effects.client.results import Preview, Result
from effects.client.transport import Denied
from effects.core import commands, limits
from effects.core.answers import Described, Pending
from effects.core.errors import InvalidRequest, LedgerUnavailable, NotFound, SpeculativeEffectViolation
from effects.core.values import Name, Seconds, branch_id
from effects.core.wire import Watch
from effects.core.words import AT_REST, ENDINGS, Status

if TYPE_CHECKING:
    from effects.client.ledger import Ledger

logger = logging.getLogger(__name__)


class Run:
    """Use it in a `with` or `async with`: entering stores it, and leaving without a winner aborts it."""

    def __init__(self, ledger: "Ledger", run_id: str, scope: str = "", opening: commands.Open | None = None) -> None:
        self.ledger, self.channel, self.id, self.scope = ledger, ledger.channel, run_id, scope
        self.branches: dict[str, Branch] = {}
        """By name: those made here, and those that the ledger had when this run was entered or fetched."""
        self.decided = False
        """It is known here to have a winner, or to have none for good."""
        self.unkeyed: SpeculativeEffectViolation | None = None
        self._opening = opening
        self._opened = False
        self._lock = threading.Lock()
        self._made_by = self._entered_by = os.getpid()

    def __repr__(self) -> str:
        return f"<run {self.id}>"

    def __enter__(self) -> Self:
        return flows.run(self._enter(blocking=True))

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        flows.run(self._leave(kind))

    async def __aenter__(self) -> Self:
        return await flows.arun(self._enter(blocking=False))

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await flows.arun(self._leave(kind))

    def branch(self, name: str | None = None, *, deadline: float | None = None, index: int | None = None) -> Branch:
        """A new branch, or the one that has this name. `deadline` is in seconds from now."""
        if self._opening and not self._opened:
            raise InvalidRequest("Enter the run first: `with ledger.run(...) as run:`.")
        with self._lock:
            name = self._unused_name() if name is None else name
            if name not in self.branches:
                self.branches[name] = self._fork(name, len(self.branches) if index is None else index, deadline)
            return self.branches[name]

    def select(self, branch: Branch | str, *, allow_stale: bool = False) -> None:
        """Make the branch the winner, once its calls have finished. The rest follows: `wait` for it."""
        flows.run(self._select(branch, allow_stale))

    async def aselect(self, branch: Branch | str, *, allow_stale: bool = False) -> None:
        await flows.arun(self._select(branch, allow_stale))

    def preview(self, branch: Branch | str) -> Preview:
        """What selecting the branch would keep, undo, issue and escalate."""
        return flows.run(self._preview(branch))

    async def apreview(self, branch: Branch | str) -> Preview:
        return await flows.arun(self._preview(branch))

    def abort(self, reason: str = "aborted by its client") -> None:
        """End with no winner, and have every effect undone."""
        flows.run(self._abort(reason))

    async def aabort(self, reason: str = "aborted by its client") -> None:
        await flows.arun(self._abort(reason))

    def wait(self, timeout: float | None = None, *, for_people: bool = False) -> Result[Any]:
        """Wait for an ending, or for `escalated` unless `for_people`. Raises `TimeoutError`; the run goes on."""
        return flows.run(self._wait(timeout, for_people))

    async def await_result(self, timeout: float | None = None, *, for_people: bool = False) -> Result[Any]:
        return await flows.arun(self._wait(timeout, for_people))

    def fetch(self) -> Flow[Self]:
        try:
            self._learn((yield self.channel.ask(commands.Describe(self.id))))
        except InvalidRequest:
            raise NotFound(f"There is no run {self.id!r}. An id is what `run.id` or `branch.id` gives.") from None
        return self

    def _unused_name(self) -> str:
        """Two processes that made the same name would be in one branch, and both their calls would be kept."""
        name = f"branch-{len(self.branches)}"
        alone = self._opening is not None and self._made_by == os.getpid()
        return name if alone and name not in self.branches else f"{name}-{os.urandom(4).hex()}"

    def _learn(self, described: Described) -> None:
        self.id, self.scope, self.decided = described.run, described.scope, described.status is not Status.OPEN
        for branch in described.branches:
            self.branches.setdefault(branch.name, Branch(self, branch.id, branch.name, branch.index))

    def _enter(self, blocking: bool) -> Flow[Self]:
        if self._opening and not self._opened:
            self._learn((yield from entering.open_run(self.channel, self._opening, blocking)))
        else:
            yield self.channel.ask(commands.Heartbeat(self.id))
        self._opened, self._entered_by = True, os.getpid()
        self.channel.heart.keep_alive(self, self.id)
        entering.note_entered(self)
        return self

    def _leave(self, error: type[BaseException] | None) -> Flow[None]:
        self._let_go()
        if not self.decided and self._entered_by == os.getpid():  # A forked child leaves its parent's run alone.
            reason = f"its client raised {error.__name__}" if error else "its client left without a winner"
            with suppress(SpeculativeEffectViolation):  # Another process selected, or it will be sent later.
                yield self.channel.ask(commands.Abort(self.id, reason), kept=True)

    def _fork(self, name: str, index: int, deadline: float | None) -> Branch:
        # Nobody waits for the answer, so whatever the ledger could refuse is refused here.
        if len(self.branches) >= limits.BRANCHES:
            raise InvalidRequest(f"A run can have at most {limits.BRANCHES:,} branches.")
        for what, value, kind in (("name", name, Name), ("deadline", deadline, Seconds | None)):
            try:
                msgspec.convert(value, kind)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise InvalidRequest(f"The branch's {what} is not valid: {error}.") from None
        forked = self.channel.ask(commands.Fork(self.id, name, index, deadline), kept=True)
        return Branch(self, branch_id(self.id, name), name, index, forked)

    def _own(self, branch: Branch | str) -> Flow[Branch]:
        if isinstance(branch, str):
            if branch not in self.branches:
                yield from self.fetch()  # Another process may have made it.
            if branch not in self.branches:
                raise NotFound(f"Run {self.id} has no branch named {branch}.")
            return self.branches[branch]
        if not isinstance(branch, Branch):
            raise InvalidRequest(f"Give a branch or its name, not {type(branch).__name__}.")
        if branch.run.id != self.id:
            raise NotFound(f"Branch {branch.name} belongs to run {branch.run.id}, not to {self.id}.")
        return branch

    def _select(self, branch: Branch | str, allow_stale: bool) -> Flow[None]:
        winner, began = (yield from self._own(branch)), time.monotonic()
        while winner.reads:
            yield Pause.after(began)
        winner.end_streams()
        while isinstance((yield self.channel.ask(commands.Select(self.id, winner.address, allow_stale))), Pending):
            yield Pause.after(began)
        self._mark_decided()

    def _preview(self, branch: Branch | str) -> Flow[Preview]:
        own = yield from self._own(branch)
        return Preview.of((yield self.channel.ask(commands.Preview(self.id, own.address))))

    def _abort(self, reason: str) -> Flow[None]:
        yield self.channel.ask(commands.Abort(self.id, reason))
        self._mark_decided()

    def _mark_decided(self) -> None:
        self.decided = True
        self._let_go()

    def _let_go(self) -> None:
        self.channel.heart.let_go(self)
        entering.note_left(self)

    def _wait(self, timeout: float | None, for_people: bool) -> Flow[Result[Any]]:
        began = time.monotonic()
        deadline, warn_at = math.inf if timeout is None else began + timeout, began + WARN_AFTER_SECONDS
        page = f"See {self.ledger.url}/runs/{self.id}/"
        while True:
            try:
                answer = yield self.channel.ask(Watch(self.id)).within(deadline)
            except Denied:
                raise
            except LedgerUnavailable as outage:
                state = str(outage)
            else:
                if isinstance(answer, Described) and answer.status in (ENDINGS if for_people else AT_REST):
                    return Result.of(answer, self.ledger.url)
                status = answer.status if isinstance(answer, Described) else answer.reason
                state = f"It is {status}."
                if status in (Status.OPEN, Status.ESCALATED):
                    warn_at = max(warn_at, time.monotonic() + WARN_AFTER_SECONDS)
                else:
                    state += " `quiesce doctor` says whether a worker has its tools."
            if time.monotonic() >= deadline:
                raise TimeoutError(f"No ending after {timeout:g} s. {state} {page}")
            if time.monotonic() >= warn_at:
                logger.warning("Still waiting for run %s. %s %s", self.id, state, page)
                warn_at = math.inf
            yield Pause.after(began)
