"""Heartbeats for open runs and running calls. They have their own thread and connection, so no queue delays them."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from effects.core import limits
from effects.core.commands import Heartbeat
from effects.core.values import run_of

if TYPE_CHECKING:
    from effects.client.channel import Channel

BEATS_PER_TIMEOUT = 6


class Heart:
    def __init__(self, channel: "Channel") -> None:
        self._channel = channel
        self._keepers: dict[int, tuple[weakref.ref[object], str, float]] = {}
        self._calls: dict[str, float] = {}
        self._lock = threading.Lock()
        self._beating = False

    def keep_alive(self, keeper: object, run_id: str) -> None:
        """Until `let_go`, or until `keeper` is collected: a run that nobody can finish should be abandoned."""
        self._keepers[id(keeper)] = (weakref.ref(keeper), run_id, time.monotonic())
        self._start()

    def let_go(self, keeper: object) -> None:
        self._keepers.pop(id(keeper), None)

    @contextmanager
    def inside(self, effect_id: str) -> Iterator[None]:
        self._calls[effect_id] = time.monotonic()
        self._start()
        try:
            yield
        finally:
            self._calls.pop(effect_id, None)

    def _start(self) -> None:
        with self._lock:
            if not self._beating:
                threading.Thread(target=self._beat_while_needed, name="quiesce-heart", daemon=True).start()
                self._beating = True

    def _beat_while_needed(self) -> None:
        while True:
            period = self._channel.heartbeat_timeout / BEATS_PER_TIMEOUT
            time.sleep(period)
            beats = [msgspec.json.encode(beat) for beat in self._beats(began_by=time.monotonic() - period)]
            for start in range(0, len(beats), limits.BATCH_COMMANDS):
                with suppress(Exception):  # If this thread ended, every run of the process would be abandoned.
                    self._channel.transport.send(beats[start : start + limits.BATCH_COMMANDS])
            with self._lock:
                if not (self._keepers or self._calls or self._channel.unreported()):
                    self._beating = False
                    return

    def _beats(self, began_by: float) -> list[Heartbeat]:
        """What began since then has only just spoken to the ledger, so short runs never cost a heartbeat."""
        calls_by_run: dict[str, list[str]] = {}
        for name, entry in self._keepers.copy().items():
            keeper, run_id, since = entry
            if keeper() is None:
                if self._keepers.get(name) is entry:
                    self._keepers.pop(name, None)
            elif since <= began_by:
                calls_by_run[run_id] = []
        # A call that was taken for dead would be undone if another process selected its branch before its report.
        for effect_id, since in (self._channel.unreported() | self._calls.copy()).items():
            if since <= began_by:
                calls_by_run.setdefault(run_of(effect_id), []).append(effect_id)
        return [Heartbeat(run_id, calls) for run_id, calls in calls_by_run.items()]
