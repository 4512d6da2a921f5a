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

_MIB = 1024 * 1024
_LARGE_RUN, _SMALL_CACHE, _LARGE_CACHE = 4 * _MIB, 48 * _MIB, 256 * _MIB
_ROW_BYTES = 6000
FEW_EFFECTS, _FEW_REVISIONS = 16, 256


def _bytes_held(book: Book) -> int:
    return 8000 + _ROW_BYTES * (len(book.effects) + len(book.branches) + len(book.reads)) + payloads.bytes_held(book)


# Large runs have their own cache, so that they push out no small one. Any two of them fit.
_small: LRUCache[str, Book] = LRUCache(_SMALL_CACHE, _bytes_held)
_large: LRUCache[str, Book] = LRUCache(_LARGE_CACHE, lambda book: min(_bytes_held(book), _LARGE_CACHE // 2))
_lock = threading.Lock()


def take(run_ids: Iterable[str], scope: str | None) -> dict[str, Book]:
    """They leave the cache, so a book that is changed but not committed is lost."""
    taken = {}
    with _lock:
        for run_id in run_ids:
            cache = _small if run_id in _small else _large
            if run_id in cache and scope in (None, cache[run_id].run.scope):
                taken[run_id] = cache.pop(run_id)
    return taken


def behind(runs: Iterable[Run], taken: Mapping[str, Book]) -> dict[str, int]:
    """For each run whose book is not current, the revision after which its rows must be read: -1 for all of them."""
    since = {}
    for run in runs:
        book = taken.get(run.id)
        if book is None or book.run.opened_at != run.opened_at or book.run.revision > run.revision:
            since[run.id] = -1
        elif book.run.revision < run.revision:
            since[run.id] = book.run.revision
    return since


def bytes_to_load(database: Database, runs: Iterable[Run], since: Mapping[str, int]) -> dict[str, int]:
    """By run. It is empty if they have too few rows to be worth a query."""
    stale = [run for run in runs if run.id in since]
    effects, revisions = sum(run.effects_used for run in stale), sum(run.revision - since[run.id] for run in stale)
    if effects <= FEW_EFFECTS and revisions <= _FEW_REVISIONS:
        return {}
    return {run_id: _ROW_BYTES * rows + size for run_id, rows, size in database.sizes(since)}


def load(database: Database, runs: Iterable[Run], taken: dict[str, Book], since: Mapping[str, int]) -> None:
    """Make `taken` current for runs that are locked."""
    for run in runs:
        if since.get(run.id) == -1:
            taken[run.id] = Book(run)
        elif run.id in since:
            taken[run.id].run = run
    for row in database.members(since):
        if type(row) is Effect:
            payloads.loaded(taken[row.run_id], row)
        taken[row.run_id].absorb((row,))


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
                cache, other = (_small, _large) if _bytes_held(book) < _LARGE_RUN else (_large, _small)
                cache[book.run.id] = book
                if book.run.id in other:
                    del other[book.run.id]


def forget(run_id: str) -> None:
    with _lock:
        _small.pop(run_id, None)
        _large.pop(run_id, None)


def forget_all() -> None:
    with _lock:
        _small.clear()
        _large.clear()
