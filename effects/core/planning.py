"""What to do next about an effect. It reads the state and changes nothing."""

from typing import NamedTuple

from effects.core import chains, steps, unanswered
from effects.core.book import Book
from effects.core.rows import Effect
from effects.core.words import Cause, Fate, Mode, Outcome, Step

PROPOSAL_WAIT = 2.0
"""How long an escalation is held back for its tool's proposed corrective."""


class Plan(NamedTuple):
    step: Step | None = None
    cause: Cause | None = None
    slow: bool = False  # The step only watches for the end of an outage.


NOTHING = Plan()


def next_step(book: Book, effect: Effect, now: float) -> Plan:
    """For an effect with no attempt in flight."""
    match effect:
        case Effect(check_asked=True):
            return Plan(Step.CHECK)
        case Effect(corrective_id=str(name)) if book.effects[name].fate is Fate.QUEUED:
            return NOTHING
        case Effect(outcome=Outcome.ISSUED_UNKNOWN, fate=Fate.STANDING | Fate.STRAY):
            return _find_out(effect)
        case Effect(dispute=Cause() as cause):
            return _hand_over(effect, cause, now)
        case Effect(fate=Fate.STRAY):
            return _remove(book, effect, now)
        case Effect(fate=Fate.QUEUED):
            return _send(book, effect)
    return NOTHING


def _find_out(effect: Effect) -> Plan:
    # An irreversible call escalates as soon as it is in doubt. A reversible one can wait to become a stray.
    alarming = not effect.traits.reversible and effect.mode is Mode.EAGER
    cause = effect.dispute or (Cause.UNKNOWN if alarming else None)
    if effect.halt:
        return Plan(cause=effect.dispute or effect.halt) if cause or effect.fate is not Fate.STANDING else NOTHING
    if not effect.traits.checkable:
        return Plan(cause=cause or Cause.UNKNOWN)
    return _persist(effect, Step.CHECK, cause)


def _remove(book: Book, stray: Effect, now: float) -> Plan:
    if unanswered.awaits_a_choice(book, stray):
        return _hand_over(stray, stray.halt or Cause.RELIED_ON, now)
    if stray.halt or not stray.traits.reversible or stray.id not in book.compensations:
        return _hand_over(stray, stray.halt or Cause.IRREVERSIBLE, now)
    if chains.waits_for_later_strays(book, stray):
        return NOTHING
    undo_may_land = steps.undo_in_doubt(book, stray) and max(now, stray.retry_at) < stray.settles_at
    return _persist(stray, Step.CHECK if undo_may_land and not stray.traits.idempotent else Step.UNDO)


def _send(book: Book, call: Effect) -> Plan:
    if call.mode is Mode.CORRECTIVE and not call.leased:
        return Plan(Step.PREPARE)
    its_turn = call.mode is Mode.CORRECTIVE or (
        book.run.committed_at is not None and book.first(book.staged[call.branch_id]) is call
    )
    if not its_turn:
        return NOTHING
    if call.halt:
        return Plan(cause=call.halt)
    may_go = call.leased and (call.mode is Mode.CORRECTIVE or not book.unresolved)
    if call.outcome is Outcome.ISSUED_UNKNOWN:
        resend = call.traits.idempotent and not call.rejected and call.failures < steps.PATIENCE
        if not (resend and may_go):
            return _find_out(call)
    return Plan(Step.ISSUE) if may_go else NOTHING


def _persist(effect: Effect, step: Step, cause: Cause | None = None) -> Plan:
    if effect.failures >= steps.PATIENCE:
        return Plan(step, cause or Cause.FAILING, slow=True)
    return Plan(step, cause)


def _hand_over(effect: Effect, cause: Cause, now: float) -> Plan:
    if effect.traits.proposes and not effect.proposed and effect.fate is Fate.STRAY:
        waited = effect.step is Step.PROPOSE and now >= (effect.due_at or now) + PROPOSAL_WAIT
        return Plan(Step.PROPOSE, cause if waited else None, slow=waited)
    return Plan(cause=cause)
