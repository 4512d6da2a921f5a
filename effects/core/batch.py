"""Everything that the rules may see and change in one transaction."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from effects.core.book import Book
from effects.core.rows import Event, Lease

ScopedKey = tuple[str, str]

ANNOUNCED = frozenset({"escalation.opened", "escalation.resolved", "run.finished", "run.partial_effects"})
_TICK = 1e-6


class Batch:
    def __init__(
        self,
        books: dict[str, Book],
        *,
        now: float,
        downtime: float = 0,
        heartbeat_timeout: float,
        keys: Iterable[ScopedKey] = (),
        leases: Iterable[Lease] = (),
    ) -> None:
        """`keys` are locked, and `leases` are the stored ones on them."""
        self.books = books
        self.now = now
        self.downtime = downtime
        self.heartbeat_timeout = heartbeat_timeout
        self.locked = set(keys)
        self.events: list[Event] = []
        self.queues_moved = False  # A key was released or awaited, so some waiter may be able to go.
        self.leases: defaultdict[ScopedKey, dict[str, Lease]] = defaultdict(dict)
        for lease in leases:
            self.leases[lease.scope, lease.key][lease.run_id] = lease

    @property
    def uptime(self) -> float:
        return self.now - self.downtime

    @property
    def silent_at(self) -> float:
        """When someone who has just spoken will count as dead."""
        return self.now - self.downtime + self.heartbeat_timeout

    def tick(self) -> None:
        """Give each command its own instant, so that times tell which came first."""
        self.now += _TICK

    def emit(self, book: Book, kind: str, subject: str = "", data: object = None) -> None:
        book.changed = True
        self.events.append(
            Event(
                run_id=book.run.id,
                type=kind,
                at=self.now,
                subject=subject,
                data="{}" if data is None else msgspec.json.encode(data).decode(),
                unannounced=kind in ANNOUNCED,
            )
        )
