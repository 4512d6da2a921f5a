"""The commands that wait to be sent. Each run's go in order, and a run that the ledger fails on holds up no other."""

import random
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from effects.client.reply import Reply
from effects.client.transport import Busy, Denied
from effects.core.commands import Select
from effects.core.errors import LedgerUnavailable

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5


@dataclass
class Backoff:
    since: float
    retry_at: float = 0
    pause: float = FIRST_PAUSE

    def fail(self, at_least: float = 0) -> None:
        self.retry_at = time.monotonic() + max(self.pause * random.uniform(0.5, 1), at_least)
        self.pause = min(self.pause * 2, LONGEST_PAUSE)


class SendQueue:
    """Its channel locks it."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._replies: deque[Reply] = deque()
        self.failing: dict[str, Backoff] = {}
        """By run. Only such a run's oldest command is sent, so a bad one cannot take earlier ones down with it."""

    def __len__(self) -> int:
        return len(self._replies)

    def add(self, reply: Reply) -> None:
        self._replies.append(reply)

    def put_back(self, replies: Sequence[Reply]) -> None:
        self._replies.extendleft(reversed(replies))

    def take(self, most: int, room: int) -> list[Reply]:
        """The next batch: up to `most` commands and, unless it has only one, `room` bytes."""
        batch: list[Reply] = []
        passed: list[Reply] = []
        closed: set[str] = set()  # Runs that add no more to this batch.
        telling: set[str] = set()  # Runs that have a kept command in it.
        now = time.monotonic()
        while self._replies and len(batch) < most and (not batch or len(self._replies[0].text) <= room):
            reply = self._replies.popleft()
            run = reply.command.run
            backoff = self.failing.get(run)
            # A select waits to hear that what its run has told the ledger was not refused.
            waits = (
                run in closed
                or (backoff and now < backoff.retry_at)
                or (type(reply.command) is Select and run in telling)
            )
            if waits or backoff:
                closed.add(run)
            if waits:
                passed.append(reply)
                continue
            batch.append(reply)
            room -= len(reply.text)
            if reply.kept:
                telling.add(run)
        self.put_back(passed)
        return batch

    def next_retry(self) -> float:
        """When `take` will have something, if it has nothing now though the queue is not empty."""
        return min(self.failing[reply.command.run].retry_at for reply in self._replies)

    def hold(self, failed: Mapping[str, LedgerUnavailable]) -> list[Reply]:
        """Pause these runs. Returns the replies that have run out of patience."""
        if not failed:
            return []
        for run in failed:
            self.failing.setdefault(run, Backoff(time.monotonic())).fail()
        return self._give_up(failed.get)

    def give_up(self, failure: LedgerUnavailable) -> list[Reply]:
        """A whole request has failed. Returns the replies that have run out of patience."""
        return self._give_up(lambda run: failure)

    def _give_up(self, failure_of: Callable[[str], LedgerUnavailable | None]) -> list[Reply]:
        now, given_up = time.monotonic(), []
        for reply in self._replies:
            if reply.settled or (failure := failure_of(reply.command.run)) is None:
                continue
            if isinstance(failure, Busy):  # Load slows a call for much longer before it fails it.
                reply.deadline = min(now + self._patience, reply.last_deadline)
            if isinstance(failure, Denied) or now >= reply.deadline:
                reply.failure = failure
                given_up.append(reply)
        self._replies = deque(reply for reply in self._replies if reply.kept or not reply.settled)
        waiting = {reply.command.run for reply in self._replies}
        self.failing = {run: backoff for run, backoff in self.failing.items() if run in waiting}
        return given_up
