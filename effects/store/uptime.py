"""The uptime clock. Time in which no web process was listening counts against nobody's deadline or heartbeat."""

import math
import time

from django.conf import settings

from effects.core.wire import CLOCK_DRIFT
from effects.models import Clock
from effects.store.connecting import using
from effects.store.database import Database, Reading

_MISSED_TICKS = 3
_READING_LASTS = 1.0

_latest = (0.0, -math.inf)


def noted(reading: Reading) -> Reading:
    global _latest
    _latest = (reading.now, time.monotonic())
    return reading


def database_time() -> float:
    """No later than the database's time, and close to it."""
    then, read_at = _latest
    if (elapsed := time.monotonic() - read_at) > _READING_LASTS:
        return noted(using(lambda database: database.read())).now
    return then + elapsed * (1 - CLOCK_DRIFT)


def tick_seconds() -> float:
    return min(0.5, float(settings.QUIESCE_HEARTBEAT_TIMEOUT) / 8)


def downtime(clock: Reading) -> float:
    if clock.listening_at is None or clock.downtime is None:
        return 0
    return clock.downtime + max(clock.now - clock.listening_at - _MISSED_TICKS * tick_seconds(), 0)


def tick(database: Database) -> float:
    """Record that this process is listening. Returns the database's time."""
    with database.transaction():
        clock = noted(database.read())
        if clock.listening_at is None:
            Clock.objects.bulk_create([Clock(listening_at=clock.now)], ignore_conflicts=True)
        else:
            # If another process has ticked since the reading, it has counted the same gap.
            Clock.objects.filter(listening_at=clock.listening_at).update(
                listening_at=clock.now, downtime=downtime(clock)
            )
    return clock.now
