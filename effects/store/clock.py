"""The ledger's time. It is the database's, plus whatever keeps it advancing after that clock has stepped back.

The `Clock` row marks a recent time and how far ahead of the database's it was. Within `_MARK_LASTS` of the mark, every
process works out the time from the row alone. Outside it, a process must store a new mark before it uses a time, so
all agree on one, and a process that has just started knows the latest time that can have been used.
"""

import logging
import math
import time
from typing import NamedTuple

from effects.core.wire import CLOCK_DRIFT
from effects.store.database import ClockRow, Database, Reading

logger = logging.getLogger(__name__)

_MARK_LASTS = 1.0
_READING_LASTS = 1.0
_ROUNDING = 0.001
_TIMED_FOR = 10.0
_TIMING_ERROR = 0.05
"""For `_TIMED_FOR` after a reading, this process's monotonic clock gives the ledger's time to within this."""
_SLOWING = CLOCK_DRIFT / 5
"""While the ledger is ahead it runs this much slower, until the database's clock has caught up."""

_latest = (0.0, -math.inf)
"""A time that the ledger had reached, and when by the monotonic clock."""


class Time(NamedTuple):
    now: float
    ahead: float
    row: ClockRow | None

    def mark(self, row: ClockRow) -> ClockRow:
        return row._replace(marked_at=self.now, ahead=self.ahead)


def time_of(database: Database, reading: Reading) -> Time:
    """It may write the `Clock` row, so a transaction calls it after taking its other locks."""
    global _latest
    while True:
        row, earliest = reading.clock, _earliest(reading.asked_at)
        now = _by_mark(row, reading.database_time)
        went_back = now < max(earliest, row.marked_at if row else 0) - _ROUNDING
        if row is None or not (went_back or now > row.marked_at + _MARK_LASTS):
            break
        now = _resumed(row, reading, now, went_back)
        marked = Time(now, now - reading.database_time, row).mark(row)
        if database.swap_clock(row, marked):
            if marked.ahead > row.ahead + 2 * _TIMING_ERROR:
                logger.warning("The database's clock went back. The ledger's time is %.1f s ahead of it.", marked.ahead)
            row = marked
            break
        reading = database.read()
    _latest = (max(now, _earliest(reading.answered_at)), reading.answered_at)
    return Time(max(now, earliest), now - reading.database_time, row)


def recent() -> float | None:
    """No later than the ledger's time, and close to it, if this process has just read it."""
    moment = time.monotonic()
    return _earliest(moment) if moment - _latest[1] <= _READING_LASTS else None


def read(database: Database) -> Time:
    return time_of(database, database.read())


def _earliest(moment: float) -> float:
    """The least that the ledger's time can be at a moment of the monotonic clock."""
    then, read_at = _latest
    elapsed = moment - read_at
    return then + elapsed - abs(elapsed) * CLOCK_DRIFT if then else 0


def _by_mark(row: ClockRow | None, database_time: float) -> float:
    if row is None:
        return database_time
    since_mark = max(database_time + row.ahead - row.marked_at, 0)
    return database_time + max(row.ahead - since_mark * _SLOWING, 0)


def _resumed(row: ClockRow, reading: Reading, by_mark: float, went_back: bool) -> float:
    """The time for a new mark. A step forward, or a gap that nobody timed, first uses up the ledger's lead."""
    earliest = _earliest(reading.answered_at)
    if reading.answered_at - _latest[1] > _TIMED_FOR:
        resumed = max(earliest, row.marked_at + _MARK_LASTS)
    elif went_back or by_mark > earliest + _TIMING_ERROR + _MARK_LASTS:
        resumed = max(earliest, row.marked_at) + _TIMING_ERROR
    else:
        resumed = by_mark  # After a step this small, another process may have used it already.
    return max(resumed, reading.database_time)
