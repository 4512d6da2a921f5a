"""Loading and saving books. A process keeps those of live runs, and reads only what others have written since."""

import threading
from collections.abc import Iterable, Mapping

from cachetools import LRUCache

from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.rows import Effect, Run
from effects.core.words import LeaseStatus
from effects.store import payloads
from effects.store.database import Database
from effects.store.tables import EVENTS, LEASES, MEMBERS, RUNS, Rows

_CACHE_BYTES = 48 * 1024 * 1024


def _bytes_held(book: Book) -> int:
    rows = len(book.effects) + len(book.branches) + len(book.reads)
    return min(8000 + 6000 * rows + book.run.payload_size, _CACHE_BYTES // 2)  # Even the largest run must fit.


_kept: LRUCache[str, Book] = LRUCache(_CACHE_BYTES, _bytes_held)
_lock = threading.Lock()


def take(run_ids: Iterable[str], scope: str | None) -> dict[str, Book]:
    """They leave the cache, so a book that is changed but not committed is lost."""
    with _lock:
        known = [run_id for run_id in run_ids if run_id in _kept and scope in (None, _kept[run_id].run.scope)]
        return {run_id: _kept.pop(run_id) for run_id in known}


def load(database: Database, runs: Iterable[Run], taken: Mapping[str, Book]) -> dict[str, Book]:
    """The books of runs that are locked: those that were taken, brought up to date, or else read whole."""
    books, since = {}, {}
    for run in runs:
        book = taken.get(run.id)
        if book is None or book.run.opened_at != run.opened_at or book.run.revision > run.revision:
            book, since[run.id] = Book(run), -1
        elif book.run.revision < run.revision:
            book.run, since[run.id] = run, book.run.revision
        books[run.id] = book
    if since:
        for row in database.members(since):
            if type(row) is Effect:
                payloads.loaded(books[row.run_id], row)
            books[row.run_id].absorb((row,))
    return books


def changes(batch: Batch) -> Rows:
    """What the batch must write. Its books count as saved from here on."""
    by_kind: dict[type, list[object]] = {table.row: [] for table in (RUNS, *MEMBERS)}
    for _, book in sorted(batch.books.items()):
        if book.changed:
            by_kind[Run].append(book.run)
            for row in book.unsaved.values():
                by_kind[type(row)].append(payloads.to_store(book, row) if type(row) is Effect else row)
            book.mark_saved()
    rows: Rows = {table: by_kind[table.row] for table in (RUNS, *MEMBERS)} | {EVENTS: batch.events}
    # A key can pass from one run to another in a batch, and its constraint is checked row by row.
    rows[LEASES].sort(key=lambda lease: lease.status is LeaseStatus.HELD)
    return {table: changed for table, changed in rows.items() if changed}


def keep(books: Iterable[Book]) -> None:
    with _lock:
        for book in books:
            if book.run.ended_at is None:
                _kept[book.run.id] = book


def forget(run_id: str) -> None:
    with _lock:
        _kept.pop(run_id, None)


def forget_all() -> None:
    with _lock:
        _kept.clear()
