"""Reading the ledger's events after they commit, each exactly once, in a bounded share of the time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db import connection, transaction

from escalations.models.insight import Follower

EVENTS_A_PASS = 20_000  # The sweeper's thread has timers to keep, so a pass must be short.
SHARE = 0.08
"""A follower rests so that it works for at most this share of the time. Past that it lags, and catches up later."""
INTERVAL = 2.0
_LEASH = 60.0  # The longest rest, whatever the clocks or a stalled disk say.
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'effects_event'::regclass AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""

Span = tuple[int, int]
IN_SPAN = "event.id > %s AND event.id <= %s"
Save = Callable[[], None]


def rows(sql: str, parameters: Sequence[object] = ()) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def events_with(table: str, column: str, equals: str) -> str:
    """SQL that joins each event to its rows in a table, by index. Left to itself, a planner would scan the table."""
    if connection.vendor == "postgresql":
        rows_of_event = f"SELECT * FROM effects_{table} WHERE {column} = event.{equals} OFFSET 0"
        return f"effects_event event CROSS JOIN LATERAL ({rows_of_event}) {table}"
    return f"effects_event event CROSS JOIN effects_{table} {table} ON {table}.{column} = event.{equals}"


@dataclass
class Reader:
    """`read` digests a span, may change the state it is given, and returns the writes to commit with the position."""

    name: str
    read: Callable[[Span, dict[str, Any]], Save]
    looked_at: float = -INTERVAL

    def sweep(self) -> None:
        if time.monotonic() - self.looked_at >= INTERVAL:
            self.looked_at = time.monotonic()
            self.refresh()

    def refresh(self) -> None:
        """Make one pass, if there is news and the share of time allows."""
        position, rests_until, newest = self._standing()
        if position < newest and not 0 < rests_until - time.time() <= _LEASH:
            last = min(newest, self._first_unread(position) + EVENTS_A_PASS)
            if self._pass((position, last)) and last < newest:
                self.looked_at = -INTERVAL

    def catch_up(self) -> None:
        """Read everything now, without resting."""
        while True:
            position, _, newest = self._standing()
            if position >= newest:
                return
            self._pass((position, min(newest, self._first_unread(position) + EVENTS_A_PASS)), rest=False)

    def unread_since(self) -> datetime | None:
        position = "SELECT coalesce(max(position), 0) FROM escalations_follower WHERE name = %s"
        unread = rows(f"SELECT at FROM effects_event WHERE id > ({position}) ORDER BY id LIMIT 1", [self.name])
        return datetime.fromtimestamp(unread[0][0], UTC) if unread else None

    def _standing(self) -> tuple[int, float, int]:
        [(position, rests_until, newest)] = rows(
            "SELECT max(position), max(rests_until), (SELECT max(id) FROM effects_event) "
            "FROM escalations_follower WHERE name = %s",
            [self.name],
        )
        return position or 0, rests_until or 0, newest or 0

    def _first_unread(self, position: int) -> int:
        """Pruning leaves gaps in the ids."""
        return rows("SELECT min(id) FROM effects_event WHERE id > %s", [position])[0][0] or position

    def _pass(self, span: Span, rest: bool = True) -> bool:
        follower, _ = Follower.objects.get_or_create(name=self.name)
        with _turn_to_read(self.name) as granted:
            if not granted:
                return False
            began = time.monotonic()
            save = self.read(span, follower.state)
            spent = time.monotonic() - began
            with transaction.atomic():
                began = time.monotonic()  # Waiting for SQLite's write lock costs the ledger nothing.
                mine = Follower.objects.filter(name=self.name)
                # Another process may have read the same span meanwhile. Only the first to get here saves it.
                if not mine.filter(position=span[0]).update(position=span[1], state=follower.state):
                    return False
                save()
                spent += time.monotonic() - began
                mine.update(rests_until=time.time() + min(spent * (1 / SHARE - 1), _LEASH) * rest)
        return True


@contextmanager
def _turn_to_read(name: str) -> Iterator[bool]:
    if connection.vendor != "postgresql":
        yield True  # Writers take turns, so ids commit in order. A transaction here would hold them up.
        return
    with transaction.atomic():
        # Compiling a query would take longer than running it.
        [(alone, _)] = rows("SELECT pg_try_advisory_xact_lock(hashtext(%s), 0), set_config('jit', 'off', true)", [name])
        yield alone and _earlier_writers_finish()


def _earlier_writers_finish() -> bool:
    """A transaction that is still open may hold a lower id than one that has committed, and would be skipped."""
    writers = set(rows(_WRITERS))
    for _ in range(10):
        if not writers:
            break
        time.sleep(0.01)
        writers &= set(rows(_WRITERS))
    return not writers
