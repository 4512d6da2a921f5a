"""The ordered line to the ledger. Whatever has queued up goes as one request, with no timer."""

import atexit
import logging
import math
import os
import random
import socket
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from functools import partial

import msgspec

from effects.client.heart import Heart
from effects.client.reply import Reply, wake
from effects.client.transport import Busy, Denied, TooLarge, Transport
from effects.core import limits, wire
from effects.core.answers import Refused
from effects.core.commands import Abort, Command, Report
from effects.core.errors import InvalidRequest, LedgerUnavailable
from effects.core.points import reached

logger = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode
_BATCH_BYTES = limits.REQUEST_BYTES // 4
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_IDLE_SECONDS = 5.0
_NEVER_HALVED = 32

_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


class Channel:
    def __init__(self, transport: Transport, patience: float) -> None:
        self.transport, self._patience = transport, patience
        self.heartbeat_timeout = 30.0
        self._clock = (0.0, time.monotonic())
        self.start_afresh()
        _channels.add(self)

    def start_afresh(self) -> None:
        """Also in a forked child, where the threads are gone and the queue is the parent's to send."""
        self.actor = f"{socket.gethostname()[:100]}:{os.getpid()}"
        self.heart = Heart(self)
        self._queue: deque[Reply] = deque()
        self._lock = threading.Lock()
        self._arrived = threading.Condition(self._lock)
        self._sending = False
        self._batch_bytes = _BATCH_BYTES
        self._last_kept: Reply | None = None
        self._failing_since = math.inf

    def ledger_time(self) -> float:
        """A time by the ledger's clock that is no later than now."""
        then, heard_at = self._clock
        return then + (time.monotonic() - heard_at) * (1 - wire.CLOCK_DRIFT)

    def ask(self, command: Command, kept: bool = False) -> Reply:
        """Queue a command. A `kept` one is sent for as long as it takes; any other fails when patience runs out."""
        try:
            text = _encode(command)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidRequest(f"The {type(command).__name__.lower()} cannot be sent: {error}") from None
        # Whoever waits for a kept one is only leaving a block, and should not sit through the same outage again.
        since = min(time.monotonic(), self._failing_since) if kept else time.monotonic()
        reply = Reply(command, text, since + self._patience, kept)
        with self._lock:
            self._queue.append(reply)
            if kept:
                self._last_kept = reply
            if self._sending:
                self._arrived.notify()
            else:
                threading.Thread(target=self._send_while_busy, name="quiesce-sender", daemon=True).start()
                self._sending = True
        return reply

    def flush(self) -> None:
        """Wait until what must be kept has been sent, or patience has run out."""
        if self._last_kept:
            with suppress(Exception):
                self._last_kept.block()

    def close(self) -> None:
        """As the process ends. The ledger may have come back since it was last tried."""
        if (last := self._last_kept) and last.answer is None:
            last.failure = None
            self.flush()
            if last.answer is None:
                logger.warning("The ledger was not told how some calls or runs ended. %s", last.failure)

    def _send_while_busy(self) -> None:
        """Callers wake once the next request is out. Sooner, they would hold the GIL while the ledger idled."""
        pause = _FIRST_PAUSE
        answered: list[Reply] = []
        while batch := self._next_batch(len(answered)):
            sent_at = time.monotonic()
            for reply in batch:
                reply.sent_at = sent_at
            try:
                reached("client.before_send")
                response = self.transport.send([reply.text for reply in batch], partial(wake, answered))
                reached("client.after_send")
            except Exception as error:
                wake(answered)
                self._put_back(batch, error if isinstance(error, LedgerUnavailable) else LedgerUnavailable(repr(error)))
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                wake(answered)
                self._deliver(batch, response)
                answered, pause = batch, _FIRST_PAUSE
                if not self._queue:
                    wake(answered)
                    answered = []

    def _next_batch(self, just_answered: int) -> list[Reply]:
        with self._lock:
            if not self._queue:
                self._arrived.wait(_IDLE_SECONDS)
            # Many callers go as two halves, so that one is at work while the ledger records the other.
            most = min(max((len(self._queue) + just_answered) // 2, _NEVER_HALVED), limits.BATCH_COMMANDS)
            batch: list[Reply] = []
            room = self._batch_bytes
            while self._queue and len(batch) < most:
                room -= len(self._queue[0].text)
                if room < 0 and batch:
                    break
                batch.append(self._queue.popleft())
            self._sending = bool(batch)
            return batch

    def _deliver(self, batch: list[Reply], response: wire.Response) -> None:
        self._clock, self._failing_since = (response.now, time.monotonic()), math.inf
        self.heartbeat_timeout = response.heartbeat_timeout
        for reply, answer in zip(batch, response.answers, strict=False):
            reply.answer = answer
            if reply.kept and type(answer) is Refused and not isinstance(reply.command, Abort):
                logger.warning("The ledger refused a %s: %s", type(reply.command).__name__.lower(), answer.message)

    def _put_back(self, batch: list[Reply], failure: LedgerUnavailable) -> None:
        self._failing_since = math.inf if isinstance(failure, Busy) else min(self._failing_since, batch[0].sent_at)
        if isinstance(failure, TooLarge):
            batch = self._shrunk(batch, failure)
        now = time.monotonic()
        with self._lock:
            waiting = [*batch, *self._queue]
            given_up = []
            for reply in waiting:
                if isinstance(failure, Busy):
                    reply.deadline = now + self._patience  # Load alone must not fail a call.
                elif not reply.settled and (isinstance(failure, Denied) or now >= reply.deadline):
                    reply.failure = failure
                    given_up.append(reply)
            self._queue = deque(reply for reply in waiting if reply.kept or not reply.settled)
        wake(given_up)

    def _shrunk(self, batch: list[Reply], failure: TooLarge) -> list[Reply]:
        """A proxy's limit on size must neither block the line nor lose an outcome."""
        if len(batch) > 1:
            self._batch_bytes = sum(len(reply.text) for reply in batch) // 2
            return batch
        [reply] = batch
        if isinstance(reply.command, Report) and reply.command.result:
            reply.command.result, reply.command.error = None, f"the result was not stored: {failure}"
            reply.text = _encode(reply.command)
            return batch
        reply.answer = Refused.because(InvalidRequest(str(failure)))
        wake(batch)
        return []


@atexit.register
def _close_all() -> None:
    for channel in list(_channels):
        channel.close()


def _flush_all() -> None:
    for channel in list(_channels):
        channel.flush()


def _start_all_afresh() -> None:
    for channel in list(_channels):
        channel.start_afresh()


if hasattr(os, "register_at_fork"):
    # A child that is handed a branch must find it stored, and must not wait for what only its parent would send.
    os.register_at_fork(before=_flush_all, after_in_child=_start_all_afresh)
