"""Reading the ledger's events after they commit, each exactly once."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db import connection, transaction

from effects.store.connecting import taking_turns
from escalations.models.insight import Follower

EVENTS_A_PASS = 20_000  # A page may make a pass, so it must be short.
INTERVAL = 5.0
_POSITION = "SELECT coalesce(max(position), 0) FROM escalations_follower WHERE name = %s"
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'effects_event'::regclass AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""

Span = tuple[int, int]
IN_SPAN = "event.id > %s AND event.id <= %s"
Save = Callable[[], None]


def rows(sql: str, parameters: Sequence[str | float] = ()) -> list[Any]:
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
        if time.monotonic() - self.looked_at >= INTERVAL and self.refresh():
            self.looked_at = time.monotonic()

    def refresh(self) -> bool:
        """Make one pass if there is news. Returns whether everything has been read."""
        [(position, newest)] = rows(f"SELECT ({_POSITION}), coalesce(max(id), 0) FROM effects_event", [self.name])
        if position >= newest:
            return True
        [(first,)] = rows("SELECT min(id) FROM effects_event WHERE id > %s", [position])  # Pruning leaves gaps.
        last = min(newest, (first or position) + EVENTS_A_PASS)
        return self._pass((position, last)) and last == newest

    def catch_up(self) -> None:
        while not self.refresh():
            pass

    def unread_since(self) -> datetime | None:
        unread = rows(f"SELECT at FROM effects_event WHERE id > ({_POSITION}) ORDER BY id LIMIT 1", [self.name])
        return datetime.fromtimestamp(unread[0][0], UTC) if unread else None

    def _pass(self, span: Span) -> bool:
        follower, _ = Follower.objects.get_or_create(name=self.name)
        with _turn_to_read(self.name) as granted:
            if not granted or follower.position != span[0]:
                return False
            save = self.read(span, follower.state)
            with taking_turns():
                # Another process may have read the same span meanwhile. Only the first to get here saves it.
                unmoved = Follower.objects.filter(name=self.name, position=span[0])
                if first := bool(unmoved.update(position=span[1], state=follower.state)):
                    save()
                return first


@contextmanager
def _turn_to_read(name: str) -> Iterator[bool]:
    if connection.vendor != "postgresql":
        yield True  # Writers take turns, so ids commit in order. A transaction here would hold them up.
        return
    with transaction.atomic():
        [(alone,)] = rows("SELECT pg_try_advisory_xact_lock(hashtext(%s), 0)", [name])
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
