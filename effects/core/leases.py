"""Leases between runs. A run holds a key exactly while one of its effects on that key is `leased`."""

from collections.abc import Iterable

from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.rows import Effect, Lease
from effects.core.words import LeaseStatus, Mode

FOREVER = 2.0**37
"""`matters_until` for a live lease. One range on one index then finds live leases and recently undone ones alike."""


def blocker(batch: Batch, book: Book, key: str, exclusive: bool, queued_at: float = FOREVER) -> Lease | None:
    """Another run's lease that keeps this run off the key."""
    holding = bool(book.leased.get(key))
    for lease in batch.leases[book.run.scope, key].values():
        if lease.run_id == book.run.id or not (exclusive or lease.exclusive):
            continue
        if lease.status is LeaseStatus.HELD:
            return lease
        if lease.queued_at is not None and not holding and (lease.queued_at, lease.run_id) < (queued_at, book.run.id):
            return lease
    return None


def first_in_line(leases: Iterable[Lease]) -> list[str]:
    """Of the runs that await these keys, those that no lease among these keeps waiting, oldest first."""
    ahead: dict[tuple[str, str], bool] = {}  # Whether any lease ahead on the key is exclusive.
    blocked: dict[str, bool] = {}
    for lease in sorted(
        leases, key=lambda lease: (lease.status is LeaseStatus.AWAITED, lease.queued_at or 0, lease.run_id)
    ):
        key = lease.scope, lease.key
        if lease.queued_at is not None:
            behind = lease.status is LeaseStatus.AWAITED and key in ahead and (ahead[key] or lease.exclusive)
            blocked[lease.run_id] = blocked.get(lease.run_id) or behind
        ahead[key] = ahead.get(key) or lease.exclusive
    return [run_id for run_id, waits in blocked.items() if not waits]


def set_leased(batch: Batch, book: Book, effect: Effect, leased: bool) -> None:
    moved, effect.leased = effect.leased != leased, leased
    book.save(effect)
    if moved:
        for key in effect.keys:
            _refresh(batch, book, _lease(book, key))


def note_undone(book: Book, effect: Effect, now: float) -> None:
    """Remember that the effect stood on its keys until now, for reads that are still to be judged."""
    for key in effect.keys:
        lease = _lease(book, key)
        lease.undone_from = min(lease.undone_from or now, effect.created_at)
        lease.undone_until = now
        lease.matters_until = max(lease.matters_until or now, now)
        book.save(lease)


def take_all_or_queue(batch: Batch, book: Book, calls: list[Effect]) -> None:
    """Staged calls take their leases together, so that nothing holds a key while it waits for another."""
    run = book.run
    wanted = _exclusive_by_key(calls)
    queued_at = run.decided_at or batch.now
    if all(
        (run.scope, key) in batch.locked and not blocker(batch, book, key, exclusive, queued_at)
        for key, exclusive in wanted.items()
    ):
        for call in calls:
            set_leased(batch, book, call, True)
        leave_queues(batch, book)
    elif not run.waiting:
        run.waiting = batch.queues_moved = True
        for key, exclusive in wanted.items():
            lease = _lease(book, key)
            lease.queued_at, lease.matters_until = queued_at, FOREVER
            if lease.status is not LeaseStatus.HELD:  # After a restore, a later call in doubt may hold it already.
                lease.status, lease.exclusive = LeaseStatus.AWAITED, exclusive
            _publish(batch, book, lease)
        batch.emit(book, "run.waiting", data={"keys": list(wanted)})


def leave_queues(batch: Batch, book: Book) -> None:
    if book.run.waiting:
        book.run.waiting = False
        for lease in book.leases.values():
            if lease.queued_at is not None:
                _refresh(batch, book, lease)


def _exclusive_by_key(calls: Iterable[Effect]) -> dict[str, bool]:
    wanted: dict[str, bool] = {}
    for call in calls:
        for key in call.keys:
            wanted[key] = wanted.get(key, False) or call.traits.exclusive
    return wanted


def _lease(book: Book, key: str) -> Lease:
    return book.leases.get(key) or Lease(run_id=book.run.id, scope=book.run.scope, key=key)


def _refresh(batch: Batch, book: Book, lease: Lease) -> None:
    before = (lease.status, lease.exclusive, lease.provisional_since, lease.queued_at)
    oldest = book.first(book.leased[lease.key])
    lease.queued_at = None
    lease.status = LeaseStatus.HELD if oldest else LeaseStatus.RELEASED
    lease.exclusive = not oldest or any(effect.leased for effect in book.newest_first(book.exclusive[lease.key]))
    lease.provisional_since = _provisional_since(book, lease.key) if oldest else None
    lease.matters_until = FOREVER if oldest else lease.undone_until
    if before != (lease.status, lease.exclusive, lease.provisional_since, None):
        batch.queues_moved |= oldest is None
        _publish(batch, book, lease)


def _provisional_since(book: Book, key: str) -> float | None:
    for effect in book.oldest_first(book.leased[key], after=-1):
        if effect.mode is not Mode.CORRECTIVE:  # Staged calls take their leases only when no eager one has any.
            return effect.created_at if effect.mode is Mode.EAGER else None
    return None


def _publish(batch: Batch, book: Book, lease: Lease) -> None:
    book.save(lease)
    batch.leases[lease.scope, lease.key][lease.run_id] = lease
