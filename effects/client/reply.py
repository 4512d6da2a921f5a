"""A command on its way to the ledger, and the thread or task that waits for its answer."""

import asyncio
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from effects.core.answers import Answer, Refused
from effects.core.commands import Command
from effects.core.errors import InvalidRequest, LedgerUnavailable

_encode = msgspec.json.Encoder().encode


def encode(command: Command) -> bytes:
    try:
        return _encode(command)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidRequest(f"The {type(command).__name__.lower()} cannot be sent: {error}") from None


class Reply:
    __slots__ = (
        "_futures",
        "_locks",
        "answer",
        "asked_at",
        "command",
        "deadline",
        "failure",
        "kept",
        "last_deadline",
        "sent_at",
        "text",
    )

    def __init__(self, command: Command, text: bytes, kept: bool) -> None:
        self.command, self.text = command, text
        self.kept = kept
        """It is sent until it gets through, even after its waiters have been told to give up."""
        self.asked_at, self.sent_at = time.monotonic(), 0.0
        self.deadline = self.last_deadline = math.inf
        """A busy ledger puts the deadline off, but not past the last one."""
        self.answer: Answer | None = None
        self.failure: LedgerUnavailable | None = None
        self._locks: list[threading.Lock] = []
        self._futures: list[asyncio.Future[None]] = []

    @property
    def settled(self) -> bool:
        return self.answer is not None or self.failure is not None

    @property
    def may_have_acted(self) -> bool:
        return not isinstance(self.answer, Refused)

    def within(self, deadline: float) -> "Reply":
        """Give up on an unreachable ledger sooner than usual."""
        self.deadline, self.last_deadline = min(self.deadline, deadline), min(self.last_deadline, deadline)
        return self

    # A waiter signs up and then looks; `wake` is called after the answer is set. So none can be missed.

    def block(self) -> Answer:
        lock = threading.Lock()
        lock.acquire()
        self._locks.append(lock)
        if not self.settled:
            lock.acquire()
        return self._result()

    async def suspend(self) -> Answer:
        future = asyncio.get_running_loop().create_future()
        self._futures.append(future)
        if not self.settled:
            await future
        return self._result()

    def _result(self) -> Answer:
        if self.answer is None:
            assert self.failure is not None
            raise type(self.failure)(*self.failure.args) from self.failure.__cause__
        if type(self.answer) is Refused:
            raise self.answer.exception()
        return self.answer


def wake(replies: Iterable[Reply]) -> None:
    """Each event loop is woken once, however many of its tasks were answered."""
    by_loop: defaultdict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = defaultdict(list)
    for reply in replies:
        while reply._locks:
            reply._locks.pop().release()
        while reply._futures:
            future = reply._futures.pop()
            by_loop[future.get_loop()].append(future)
    for loop, futures in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_resolve, futures)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
