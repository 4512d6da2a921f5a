"""Attempts: each is recorded before it starts, only one is in flight for an effect, and its number fences it."""

from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.rows import Effect
from effects.core.values import storable
from effects.core.words import CHANGES_THE_WORLD, Outcome, Step, UndoStatus

PATIENCE = 4
"""Failures in a row before a person is told."""
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 120.0


def begin_attempt(batch: Batch, book: Book, effect: Effect, step: Step, actor: str) -> None:
    effect.attempt += 1
    effect.step, effect.due_at, effect.running, effect.actor = step, None, True, actor
    effect.started_at, effect.silent_at = batch.now, batch.silent_at
    if step is Step.ISSUE:
        effect.outcome, effect.issued_at = Outcome.ISSUED_UNKNOWN, effect.issued_at or batch.now
        effect.sent.append(effect.attempt)
        effect.unreported.append(effect.attempt)
        batch.emit(book, "effect.issued", effect.id, {"by": actor})
    elif step is Step.UNDO:
        undo = book.compensations[effect.id]
        undo.earlier_in_doubt = undo.status is UndoStatus.IN_DOUBT and batch.now < effect.settles_at
        undo.status, undo.started_at = UndoStatus.IN_DOUBT, undo.started_at or batch.now
        effect.touched = True
        book.save(undo)
        batch.emit(book, "undo.started", effect.id, {"by": actor})
    book.save(effect)


def renew_grant(batch: Batch, book: Book, effect: Effect) -> None:
    """The call has yet to start, and its caller counts its grant from this answer."""
    effect.started_at, effect.silent_at = batch.now, batch.silent_at
    if effect.attempt == 1:
        effect.issued_at = batch.now
    book.save(effect)


def end_attempt(book: Book, effect: Effect) -> None:
    """Anything that the attempt says from now on is late."""
    if effect.step is Step.CHECK:
        effect.check_asked = False
    effect.step, effect.due_at, effect.running, effect.overdue = None, None, False, False
    book.save(effect)


def is_current(effect: Effect, attempt: int) -> bool:
    return effect.running and effect.attempt == attempt


def discard_check(book: Book, effect: Effect) -> None:
    """A check is thrown away if the record changes after it began."""
    if effect.running and effect.step not in CHANGES_THE_WORLD:
        end_attempt(book, effect)


def count_failure(batch: Batch, effect: Effect, error: str) -> None:
    effect.failures += 1
    effect.error = storable(error)
    effect.retry_at = batch.now + min(_FIRST_PAUSE * 2.0 ** min(effect.failures, 16), _LONGEST_PAUSE)


def open_window(batch: Batch, effect: Effect, after: float = 0) -> None:
    """The caller is inside the call until now, or `after` seconds on, so it can land for one more settle window."""
    effect.settles_at = max(effect.settles_at, batch.now + after + effect.traits.settle)


def undo_in_doubt(book: Book, effect: Effect) -> bool:
    undo = book.compensations.get(effect.id)
    return undo is not None and undo.status is UndoStatus.IN_DOUBT


def may_land_until(batch: Batch, book: Book, effect: Effect) -> float:
    """Nobody resolves an effect before this time."""
    if effect.running and effect.step in CHANGES_THE_WORLD:
        return max(effect.settles_at, effect.started_at + effect.traits.timeout + effect.traits.settle)
    in_doubt = effect.outcome is Outcome.ISSUED_UNKNOWN or undo_in_doubt(book, effect)
    return effect.settles_at if in_doubt else 0
