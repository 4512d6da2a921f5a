"""Opening, revising and closing escalations, and which actions each one offers."""

from effects.core import chains, unanswered
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.reports import announce
from effects.core.rows import Effect, Escalation
from effects.core.values import fingerprint
from effects.core.words import UNSETTLED, Action, Cause, EscalationStatus, Fate, Mode, Outcome

_CORRECTABLE = frozenset({Fate.STRAY, Fate.KEPT, Fate.LEFTOVER})
_ANSWERED_BY_A_CORRECTIVE = frozenset(Cause) - {Cause.UNREADABLE, Cause.UNKNOWN, Cause.OVERDUE, Cause.FAILING}
_URGENCY = {cause: rank for rank, cause in enumerate(Cause)}


def follow(batch: Batch, book: Book, effect: Effect, cause: Cause | None) -> None:
    """Keep the effect's escalation true to its state. It closes on an outcome, never on a click."""
    if effect.restored and effect.fate is not Fate.QUEUED and cause in _ANSWERED_BY_A_CORRECTIVE:
        cause = Cause.RESTORED
    case = book.open_escalations.get(effect.id)
    if case is None:
        if cause is not None:
            _open(batch, book, effect, cause)
    elif cause is None and _is_settled(effect):
        case.status, case.resolved_at, case.resolution = EscalationStatus.RESOLVED, batch.now, effect.fate
        case.working, case.actions = False, []
        case.revision += 1
        book.save(case)
        batch.emit(book, "escalation.resolved", effect.id, announce(book, case))
    else:
        revise(book, case, effect, cause or case.cause)


def _open(batch: Batch, book: Book, effect: Effect, cause: Cause) -> None:
    run = book.run
    case = Escalation(
        id=f"{run.id}-e{len(book.escalations) + 1}",
        run_id=run.id,
        effect_id=effect.id,
        scope=run.scope,
        tool=effect.tool,
        cause=cause,
        opened_at=batch.now,
    )
    revise(book, case, effect, cause)
    batch.emit(book, "escalation.opened", effect.id, announce(book, case))
    chains.wake_neighbours(book, effect)


def _is_settled(effect: Effect) -> bool:
    known_and_wanted = effect.fate is Fate.STANDING and effect.outcome is Outcome.ISSUED_OK
    return effect.dispute is None and (known_and_wanted or effect.fate not in UNSETTLED)


def revise(book: Book, case: Escalation, effect: Effect, cause: Cause) -> None:
    actions = offered(book, effect)
    run = book.run
    seen = (effect.fate, effect.outcome, effect.finding, effect.unmasked("observed"), effect.unmasked("proposal"))
    basis = fingerprint(cause, actions, seen, run.winner, run.decided_at is None, run.committed_at is None)
    if basis != case.basis:
        case.basis, case.cause, case.urgency, case.actions, case.approvers = basis, cause, _URGENCY[cause], actions, []
        case.revision += 1
    elif case.working != effect.stalled:
        return
    case.working = not effect.stalled
    book.save(case)


def offered(book: Book, effect: Effect) -> list[Action]:
    """The actions that make sense for the effect. Most must also wait until no attempt can still land."""
    corrective = book.effects.get(effect.corrective_id or "")
    if corrective and corrective.fate is Fate.QUEUED:
        return []
    if effect.mode is Mode.UNRECORDED:
        return [Action.NEVER_HAPPENED, Action.REPORT]
    traits, run = effect.traits, book.run
    unknown = effect.outcome is Outcome.ISSUED_UNKNOWN
    queued = effect.fate is Fate.QUEUED
    stray = effect.fate is Fate.STRAY or (effect.dispute is not None and not queued)
    correctable = stray and effect.outcome is Outcome.ISSUED_OK and effect.fate in _CORRECTABLE
    correctable &= not (corrective and corrective.fate is Fate.LEFTOVER)
    undoable = effect.fate is Fate.STRAY and effect.leased and effect.id in book.compensations and not effect.buried
    resendable = queued and (not unknown or traits.idempotent or traits.checkable)
    can_still_win = run.committed_at is None and (run.decided_at is None or book.winner is not None)
    staged = queued and effect.mode is Mode.STAGED
    conditions = {
        Action.CHECK: traits.checkable and (unknown or stray),
        Action.RETRY: (undoable or resendable) and effect.dispute is None,
        Action.PROPOSE: correctable,
        Action.APPROVE: correctable,
        Action.REJECT: correctable and effect.proposal is not None,
        Action.HAPPENED: unknown,
        Action.NEVER_HAPPENED: unknown,
        Action.FIXED: stray or staged or effect.dispute is not None,
        Action.SKIP: (staged and not effect.sent) or (stray and can_still_win and bool(book.winners_staged)),
        Action.KEEP: unanswered.can_be_kept(book, effect),
        Action.COMMIT: stray and (can_still_win or bool(book.winners_staged)),
        Action.REPORT: True,
    }
    return [action for action, holds in conditions.items() if holds]
