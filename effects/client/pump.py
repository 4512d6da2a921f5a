"""Keeps a pool of threads fed: claim as many tasks as there are free threads, and record each as it finishes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, Protocol, TypeVar

logger = logging.getLogger(__name__)

Task = TypeVar("Task")
Done = TypeVar("Done")

BUSY_POLL_SECONDS = 0.25
_STARTING_SECONDS = 0.0005


class Work(Protocol[Task, Done]):
    threads: int

    def exchange(self, finished: list[Done], free: int) -> list[Task]:
        """Record results and claim up to `free` tasks. If it raises, it is called again with the same results."""

    def perform(self, task: Task) -> Done:
        """On a pool thread. It must not raise."""


class Retire(Exception):
    """Raised by `exchange`, after recording, when the process should be replaced."""


class Pump(Generic[Task, Done]):
    def __init__(
        self,
        work: Work[Task, Done],
        after_failure: Callable[[], object] = lambda: None,
        unrecorded: Callable[[], object] = lambda: False,
    ) -> None:
        """`unrecorded` says whether the work has put results by, for a later `exchange` to record."""
        self._work, self._after_failure, self._unrecorded = work, after_failure, unrecorded
        self.stopping = False
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._finished: deque[Done] = deque()
        self._threads = self._held = 0
        self._failing = False

    def ring(self, *_: object) -> None:
        """There may be work. Safe from any thread, and from a signal handler."""
        self._bell.put(None)

    def stop(self, *_: object) -> None:
        """Claim nothing more, and return from `drain` once everything held is recorded."""
        self.stopping = True
        self.ring()

    def drain(self, linger: float, idle_poll: float = BUSY_POLL_SECONDS) -> None:
        """Work until nothing has been held for `linger` seconds."""
        busy_at = time.monotonic()
        while True:
            moved = self._exchange()
            holding = self._held or self._unrecorded()
            if moved or holding:
                busy_at = time.monotonic()
            if not holding and (self.stopping or time.monotonic() - busy_at >= linger):
                return
            with suppress(Empty):
                self._bell.get(timeout=min(idle_poll, BUSY_POLL_SECONDS) if holding else idle_poll)
                while not self._tasks.empty():  # Steps that are quick then share a transaction.
                    time.sleep(_STARTING_SECONDS)
                while True:
                    self._bell.get_nowait()

    def dismiss(self) -> None:
        """After `drain`: let the idle threads end. More start when there is work again."""
        for _ in range(self._threads):
            self._tasks.put(None)
        self._threads = 0

    def _exchange(self) -> bool:
        finished = [self._finished.popleft() for _ in range(len(self._finished))]
        free = 0 if self.stopping else self._work.threads - self._held + len(finished)
        try:
            tasks = self._work.exchange(finished, free)
        except Retire:
            raise
        except Exception:
            if not self._failing:
                logger.exception("Work cannot be recorded or claimed. What has finished is kept until it can.")
            self._failing = True
            self._finished.extendleft(reversed(finished))
            self._after_failure()
            time.sleep(BUSY_POLL_SECONDS)
            return False
        self._failing = False
        self._held += len(tasks) - len(finished)
        for task in tasks:
            self._tasks.put(task)
        while self._threads < self._held:
            self._threads += 1
            # A daemon, so that a tool which hangs cannot keep the process from leaving.
            threading.Thread(target=self._perform, name=f"quiesce-{self._threads}", daemon=True).start()
        return bool(finished or tasks)

    def _perform(self) -> None:
        while (task := self._tasks.get()) is not None:
            self._finished.append(self._work.perform(task))
            self.ring()
