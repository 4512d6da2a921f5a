"""A store that keeps its books in memory, for unit tests and simulation."""

from collections import defaultdict
from collections.abc import Sequence

from effects.core import machine
from effects.core.batch import Batch, ScopedKey
from effects.core.book import Book
from effects.core.commands import Command, Sweep
from effects.core.dispatch import Offer
from effects.core.rows import Event, Lease


class MemoryStore:
    def __init__(self, heartbeat_timeout: float = 30) -> None:
        self.heartbeat_timeout = heartbeat_timeout
        self.downtime = 0.0
        self.now = 0.0
        self.books: dict[str, Book] = {}
        self.events: list[Event] = []
        self._leases: defaultdict[ScopedKey, dict[str, Lease]] = defaultdict(dict)

    def submit(self, commands: Sequence[Command], now: float, offer: Offer | None = None) -> machine.Applied:
        books = {command.run: self.books[command.run] for command in commands if command.run in self.books}
        if offer:
            books |= {name: book for name, book in self.books.items() if book.due}
        needs = machine.needs(books, commands)
        searched = self._leases if needs.prefixes else needs.keys
        batch = Batch(
            books,
            now=max(now, self.now),
            downtime=self.downtime,
            heartbeat_timeout=self.heartbeat_timeout,
            keys=needs.keys,
            leases=[lease for key in searched for lease in self._leases[key].values() if needs.covers(lease)],
        )
        applied = machine.apply(batch, commands, offer)
        self.now = batch.now
        self.events += batch.events
        for name, book in books.items():
            self.books[name] = book
            for row in book.unsaved.values():
                if isinstance(row, Lease):
                    self._leases[row.scope, row.key][name] = row
            book.mark_saved()
        return applied

    def sweep(self, now: float) -> None:
        runs = (book.run for book in self.books.values())
        self.submit(
            [Sweep(run.id) for run in runs if run.waiting or (run.due_at is not None and run.due_at <= now)], now
        )
