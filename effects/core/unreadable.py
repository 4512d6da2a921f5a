"""The end of an escalation that the store opened, without the core, for a run that it could not load."""

from effects.core import reconcile
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.reports import announce
from effects.core.words import Cause, EscalationStatus

_REASON, _EARLIER = "The ledger cannot load this run. ", "\nThe error before that: "


def error_with_reason(error: str, reason: str) -> str:
    """The effect's error while its run is set aside. Its own error is kept, to be put back."""
    own = _own_error(error)
    return _REASON + reason + (own and _EARLIER + own)


def _own_error(error: str) -> str:
    return error.partition(_EARLIER)[2] if error.startswith(_REASON) else error


def recover(batch: Batch, book: Book, by_worker: bool) -> None:
    """The run has loaded, so such an escalation closes or takes its true cause."""
    if book.due and not by_worker:
        return  # Perhaps only workers lack the key. Closing it here would page someone again at their next try.
    for case in [case for case in book.open_escalations.values() if case.cause is Cause.UNREADABLE]:
        _resume_timers(batch, book)
        effect = book.effects[case.effect_id]
        effect.error = _own_error(effect.error)
        book.save(effect)
        reconcile.review(batch, book, effect)
        if case.status is EscalationStatus.OPEN and case.cause is Cause.UNREADABLE:
            case.status, case.resolved_at = EscalationStatus.RESOLVED, batch.now
            case.working, case.actions = False, []
            case.revision += 1
            book.save(case)
            batch.emit(book, "escalation.resolved", effect.id, announce(book, case))


def _resume_timers(batch: Batch, book: Book) -> None:
    """What was deferred is due again. No heartbeat could be recorded meanwhile, so nobody counts as silent."""
    book.run.due_at, book.run.silent_at = batch.now, batch.silent_at
    book.unreviewed.update(book.due)
    for effect in book.each(book.running):
        effect.silent_at = batch.silent_at
        book.save(effect)
