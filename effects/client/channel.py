"""The ordered line to the ledger. Whatever has queued up goes as one request, with no timer."""

import atexit
import logging
import os
import socket
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from effects.client import undelivered
from effects.client.heart import Heart
from effects.client.reply import Reply, encode, wake
from effects.client.send_queue import LONGEST_PAUSE, Backoff, SendQueue
from effects.client.transport import Later, TooLarge, Transport
from effects.core import limits, wire
from effects.core.answers import Answer, Refused
from effects.core.commands import Command, Report, Select
from effects.core.errors import InvalidRequest, LedgerUnavailable
from effects.core.points import reached

logger = logging.getLogger(__name__)

_BATCH_BYTES = limits.REQUEST_BYTES // 4
_IDLE_SECONDS = 5.0
_NEVER_HALVED = 32
BUSY_PATIENCES = 6
"""How many times its patience a caller waits for a ledger that answers 429."""
LONGEST_RETRY_AFTER = 60.0

_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


class Channel:
    def __init__(self, transport: Transport, patience: float) -> None:
        self.transport, self._patience = transport, patience
        self.heartbeat_timeout = 30.0
        self._clock = (0.0, time.monotonic())
        self._undelivered = undelivered.Undelivered()
        self.start_afresh()
        _channels.add(self)

    def start_afresh(self) -> None:
        """Also in a forked child, where the threads are gone and the queue is the parent's to send."""
        self.actor = f"{socket.gethostname()[:100]}:{os.getpid()}"
        self.heart = Heart(self)
        self._queue = SendQueue(self._patience)
        self._lock = threading.Lock()
        self._arrived = threading.Condition(self._lock)
        self._sending = False
        self._batch_bytes = _BATCH_BYTES
        self._kept: dict[Reply, None] = {}  # Those that have no answer yet, oldest first.
        self._outage: Backoff | None = None

    def ledger_time(self) -> float:
        """A time by the ledger's clock that is no later than now."""
        then, heard_at = self._clock
        return then + (time.monotonic() - heard_at) * (1 - wire.CLOCK_DRIFT)

    def ask(self, command: Command, kept: bool = False) -> Reply:
        """Queue a command. A `kept` one is sent for as long as it takes; any other fails when patience runs out."""
        try:
            reply = Reply(command, encode(command), kept)
        except InvalidRequest as error:
            if kept and (shorter := undelivered.shortened(command, str(error))):
                return self.ask(shorter, kept)
            if kept:
                self._undelivered.note(command, Refused.because(error))
            raise
        with self._lock:
            since = reply.asked_at
            if kept:
                self._kept[reply] = None
                # Whoever waits for it is only leaving a block, and should not sit through the same outage again.
                if trouble := self._outage or self._queue.failing.get(command.run):
                    since = trouble.since
            reply.deadline, reply.last_deadline = since + self._patience, since + BUSY_PATIENCES * self._patience
            self._queue.add(reply)
            if self._sending:
                self._arrived.notify()
            else:
                threading.Thread(target=self._send_while_busy, name="quiesce-sender", daemon=True).start()
                self._sending = True
        return reply

    def unreported(self) -> dict[str, float]:
        """The calls whose reports the ledger has yet to store, and since when."""
        return {reply.command.effect: reply.asked_at for reply in self._kept.copy() if type(reply.command) is Report}

    def flush(self) -> None:
        """Wait until what must be kept has been sent, or patience has run out."""
        for reply in self._kept.copy():
            with suppress(Exception):
                reply.block()

    def close(self) -> None:
        """As the process ends. The ledger may have come back since it was last tried, so it gets one more try."""
        with self._lock:
            next_try = min(self._outage.retry_at if self._outage else 0, time.monotonic() + self._patience)
            for reply in self._kept:
                reply.failure, reply.deadline = None, max(reply.deadline, next_try)
                reply.last_deadline = max(reply.last_deadline, next_try)
        self.flush()
        if unsent := list(self._kept):
            logger.warning("The ledger was not told how some calls or runs ended. %s", unsent[-1].failure)

    def _send_while_busy(self) -> None:
        """Callers wake once the next request is out. Sooner, they would hold the GIL while the ledger idled."""
        answered: list[Reply] = []
        while batch := self._next_batch(answered):
            sent_at = time.monotonic()
            for reply in batch:
                reply.sent_at = sent_at
            try:
                reached("client.before_send")
                response = self.transport.send([reply.text for reply in batch], partial(wake, answered))
                reached("client.after_send")
                answers = list(zip(batch, response.answers, strict=True))
            except Exception as error:
                wake(answered)
                answered = []
                self._put_back(batch, error if isinstance(error, LedgerUnavailable) else LedgerUnavailable(repr(error)))
            else:
                wake(answered)
                self._clock, self._outage = (response.now, time.monotonic()), None
                self.heartbeat_timeout = response.heartbeat_timeout
                answered = self._deliver(answers)

    def _next_batch(self, answered: list[Reply]) -> list[Reply]:
        """Empty once the sender has been idle for a while."""
        idle_until = time.monotonic() + _IDLE_SECONDS
        with self._lock:
            while True:
                # Many callers go as two halves, so that one is at work while the ledger records the other.
                most = min(max((len(self._queue) + len(answered)) // 2, _NEVER_HALVED), limits.BATCH_COMMANDS)
                if taken := self._queue.take(most, self._batch_bytes):
                    if batch := [reply for reply in taken if not self._refuse_select(reply)]:
                        return batch
                    continue
                wake(answered)
                answered.clear()
                if not self._queue and time.monotonic() >= idle_until:
                    self._sending = False
                    return []
                self._arrived.wait((self._queue.next_retry() if self._queue else idle_until) - time.monotonic())

    def _refuse_select(self, reply: Reply) -> bool:
        if type(reply.command) is Select and (refusal := self._undelivered.refusal_of(reply.command)):
            reply.answer = refusal
            self._queue.failing.pop(reply.command.run, None)
            wake([reply])
            return True
        return False

    def _deliver(self, answers: Sequence[tuple[Reply, Answer]]) -> list[Reply]:
        """Returns the replies to wake."""
        answered, again = [], []
        failed: dict[str, LedgerUnavailable] = {}
        for reply, answer in answers:
            if type(answer) is wire.Retry:
                failed[reply.command.run] = LedgerUnavailable(answer.message)
                again.append(reply)
            elif type(answer) is Refused and reply.kept and self._resend_refused(reply, answer):
                again.append(reply)
            else:
                reply.answer = answer
                answered.append(reply)
        with self._lock:
            for reply in answered:
                self._kept.pop(reply, None)
                self._queue.failing.pop(reply.command.run, None)
            self._queue.put_back(again)
            return answered + self._queue.hold(failed)

    def _resend_refused(self, reply: Reply, refusal: Refused) -> bool:
        """A report that is refused for its result or its error goes again without. Any other refusal is final."""
        invalid = refusal.error == InvalidRequest.__name__
        if invalid and (shorter := undelivered.shortened(reply.command, refusal.message)):
            reply.command, reply.text = shorter, encode(shorter)
            return True
        self._undelivered.note(reply.command, refusal)
        return False

    def _put_back(self, batch: list[Reply], failure: LedgerUnavailable) -> None:
        """Then pause. During a long pause, callers still give up on time."""
        if isinstance(failure, TooLarge):  # A proxy's limit must neither block the queue nor lose an outcome.
            if len(batch) == 1:
                wake(self._deliver([(batch[0], Refused.because(InvalidRequest(str(failure))))]))
                return
            self._batch_bytes = sum(len(reply.text) for reply in batch) // 2
        with self._lock:
            self._queue.put_back(batch)
            outage = self._outage = self._outage or Backoff(batch[0].sent_at)
            outage.fail(at_least=min(failure.retry_after, LONGEST_RETRY_AFTER) if isinstance(failure, Later) else 0)
            wake(self._queue.give_up(failure))
        while (left := outage.retry_at - time.monotonic()) > LONGEST_PAUSE:
            time.sleep(LONGEST_PAUSE / 2)
            with self._lock:
                wake(self._queue.give_up(failure))
        time.sleep(max(left, 0))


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
