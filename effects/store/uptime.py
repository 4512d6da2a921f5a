"""The uptime clock. Time in which no web process was listening counts against nobody's deadline or heartbeat."""

from datetime import UTC, datetime

from django.conf import settings

from effects.models import Clock
from effects.store import clock, secrets
from effects.store.connecting import using
from effects.store.database import Database

_MISSED_TICKS = 3


def database_time() -> float:
    """No later than the ledger's time, and close to it. Compare stored times with this, not with the system's."""
    return clock.recent() or using(clock.read).now


def now() -> datetime:
    return datetime.fromtimestamp(database_time(), UTC)


def tick_seconds() -> float:
    return min(0.5, float(settings.QUIESCE_HEARTBEAT_TIMEOUT) / 8)


def downtime(time: clock.Time) -> float:
    if time.row is None:
        return 0
    return time.row.downtime + max(time.now - time.row.listening_at - _MISSED_TICKS * tick_seconds(), 0)


def tick(database: Database) -> float:
    """Record that this process is listening, and under which secret key. Returns the ledger's time."""
    time = clock.read(database)
    if time.row is None:
        first = Clock(listening_at=time.now, marked_at=time.now, ahead=time.ahead)
        with database.transaction():
            Clock.objects.bulk_create([first], ignore_conflicts=True)
    else:
        # If another process has ticked since the reading, it has counted the same gap.
        database.swap_clock(time.row, time.mark(time.row)._replace(listening_at=time.now, downtime=downtime(time)))
    secrets.digest_key()  # Even a process that gets no call must pass the key on during a rotation.
    return time.now
