"""Which runs this process has lately failed on, and when it will try each of them again."""

import random
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from cachetools import TTLCache
from django.conf import settings

from effects.core.steps import PATIENCE

_RUNS = 100_000
_SHORTEST_PAUSE = 0.05


@dataclass
class Streak:
    """A run's failures to load, in a row."""

    began_at: float
    reason: str = ""
    count: int = 0
    pause: float = 0
    retry_at: float = 0
    scopes: set[str | None] = field(default_factory=set)
    """Those in which it has failed. A token of any other must not learn that the run exists."""

    @property
    def lasting(self) -> bool:
        """It is no passing error, so a person should hear of it."""
        return self.count >= PATIENCE and time.monotonic() - self.began_at >= settings.QUIESCE_HEARTBEAT_TIMEOUT


_recent: TTLCache[str, None] = TTLCache(_RUNS, ttl=10)
_streaks: TTLCache[str, Streak] = TTLCache(_RUNS, ttl=3600)
_lock = threading.Lock()


def suspects(run_ids: Iterable[str]) -> set[str]:
    """Those that must not share a transaction, since they would probably fail it."""
    with _lock:
        if not _recent and not _streaks:
            return set()
        return {run_id for run_id in run_ids if run_id in _recent or run_id in _streaks}


def pausing(run_id: str, scope: str | None) -> Streak | None:
    """The run's streak, if it is too soon to try again."""
    with _lock:
        streak = _streaks.get(run_id)
    return streak if streak and scope in streak.scopes and time.monotonic() < streak.retry_at else None


def note_failure(run_id: str) -> bool:
    """Returns whether this is news."""
    news = not suspects([run_id])
    with _lock:
        _recent[run_id] = None
    return news


def note_unreadable(run_id: str, scope: str | None, reason: str) -> Streak:
    """The pause is a fraction of the streak so far, so a short failure soon passes and a long one costs little."""
    now = time.monotonic()
    with _lock:
        streak = _streaks[run_id] = _streaks.get(run_id) or Streak(now)
        streak.scopes.add(scope)
        longest = min(max((now - streak.began_at) / 2, _SHORTEST_PAUSE), settings.QUIESCE_HEARTBEAT_TIMEOUT)
        streak.pause = longest * random.uniform(0.5, 1)
        streak.reason, streak.count, streak.retry_at = reason, streak.count + 1, now + streak.pause
    return streak


def end_streak(run_id: str) -> None:
    with _lock:
        _streaks.pop(run_id, None)
