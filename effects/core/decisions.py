"""What each of a person's actions does to the ledger."""

from collections.abc import Callable

import msgspec

from effects.core import branches, chains, escalation, evidence, redaction, steps, timers
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Decide
from effects.core.errors import DecisionRefused, NotFound, StaleDecision
from effects.core.rows import Effect, Proposal, Traits
from effects.core.values import Payload, storable
from effects.core.words import (
    IN_THE_WORLD,
    Action,
    EscalationStatus,
    Fate,
    Loss,
    Mode,
    Outcome,
    Step,
)

_HARMLESS = frozenset({Action.PROPOSE, Action.REJECT})
_LEAVES_IT_TO_EVIDENCE = frozenset({Action.CHECK, Action.RETRY})


def decide(batch: Batch, book: Book, decision: Decide) -> Answer:
    case = book.escalations.get(decision.escalation)
    if case is None:
        raise NotFound(f"There is no escalation {decision.escalation}.")
    if case.revision != decision.revision:
        raise StaleDecision(f"The escalation changed after revision {decision.revision}; it is at {case.revision}.")
    if case.status is not EscalationStatus.OPEN:
        raise StaleDecision("The escalation is already resolved.")
    if decision.action not in case.actions:
        choices = ", ".join(case.actions) or "nothing until its corrective has finished"
        raise DecisionRefused(f"'{decision.action}' does not apply to this escalation. It offers: {choices}.")
    effect = book.effects[case.effect_id]
    _refuse_while_it_may_land(batch, book, effect, decision.action)
    _refuse_if_incomplete(batch, book, effect, decision, case.approvers)

    if effect.running and (decision.action not in _HARMLESS or effect.step is Step.PROPOSE):
        timers.abandon_attempt(batch, book, effect)
    if decision.action not in _HARMLESS | _LEAVES_IT_TO_EVIDENCE:
        effect.decided_by, effect.note = storable(decision.by), storable(decision.note)
    case.revision += 1
    book.save(case)
    book.save(effect)
    data = {"escalation": case.id, "action": decision.action, "by": decision.by, "note": storable(decision.note)}
    batch.emit(book, "escalation.decided", effect.id, data)
    _ACTIONS[decision.action](batch, book, effect, decision)
    return DONE


def _refuse_while_it_may_land(batch: Batch, book: Book, effect: Effect, action: Action) -> None:
    in_flight = effect.running and effect.step in (Step.ISSUE, Step.UNDO)
    if action in _HARMLESS or (action in _LEAVES_IT_TO_EVIDENCE and not in_flight):
        return
    if in_flight and not effect.overdue:
        raise DecisionRefused(f"An attempt is in flight on {effect.actor}. Wait for its outcome.")
    if (left := steps.may_land_until(batch, book, effect) - batch.now) > 0:
        raise DecisionRefused(f"An attempt may still land. Decide in {int(left) + 1} s, after its settle window.")


def _refuse_if_incomplete(batch: Batch, book: Book, effect: Effect, decision: Decide, approvers: list[str]) -> None:
    action = decision.action
    if action is Action.PROPOSE and decision.proposal is None:
        raise DecisionRefused("Name the corrective to propose.")
    if action is Action.APPROVE:
        if decision.proposal is None and effect.proposal is None:
            raise DecisionRefused("There is no corrective to approve. Write one first.")
        if decision.by in approvers and not _is_edited(effect, decision):
            raise DecisionRefused("This corrective needs a second approver, and you have already approved it.")
    if action is Action.SKIP and effect.fate is not Fate.QUEUED:
        covered = _covered_calls(book, effect, decision)
        if not covered or len(covered) < len(set(decision.skip)):
            raise DecisionRefused("Name the winner's staged calls that this leftover covers.")
    if action is Action.REPORT:
        head = book.first(book.winners_staged)
        if head and head is not effect and steps.may_land_until(batch, book, head) > batch.now:
            raise DecisionRefused(f"The winner's {head.tool} call may still land. Wait for its outcome.")


def _check(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.check_asked, effect.retry_at = True, batch.now


def _retry(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    if effect.outcome is Outcome.ISSUED_OK and effect.halt is None:
        effect.relied_on = False  # Otherwise the person is only lifting what kept them from that choice.
    effect.halt, effect.rejected, effect.retry_at = None, False, batch.now
    effect.failures = min(effect.failures, steps.PATIENCE - 1)


def _is_edited(effect: Effect, decision: Decide) -> bool:
    new = decision.proposal
    return new is not None and (new.unmasked or new.json) != effect.unmasked("proposal")


def _propose(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.proposed, effect.proposal_signature = True, decision.signature
    redaction.put(book, effect, "proposal", decision.proposal)


def _reject(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.put("proposal", None)


def _approve(batch: Batch, book: Book, stray: Effect, decision: Decide) -> None:
    case = book.open_escalations[stray.id]
    if _is_edited(stray, decision):
        _propose(batch, book, stray, decision)
        escalation.revise(book, case, stray, case.cause)
    case.approvers.append(decision.by)
    if len(case.approvers) < decision.approvals:
        return
    shown, whole = (
        msgspec.json.decode(text or "", type=Proposal) for text in (stray.proposal, stray.unmasked("proposal"))
    )
    corrective = Effect(
        id=f"{stray.run_id}-c{len(book.effects)}",
        run_id=stray.run_id,
        branch_id=stray.branch_id,
        seq=len(book.effects),
        mode=Mode.CORRECTIVE,
        tool=whole.tool,
        version=whole.version,
        signature=stray.proposal_signature,
        traits=Traits(),
        keys=[],
        digest="",
        fate=Fate.QUEUED,
        corrects=stray.id,
        created_at=batch.now,
    )
    masked, unmasked = (msgspec.json.encode(proposal.args).decode() for proposal in (shown, whole))
    corrective.put("args", Payload(masked, unmasked if unmasked != masked else None))
    book.save(corrective)
    stray.corrective_id, stray.touched, stray.proposed, stray.check_asked = corrective.id, True, True, False
    stray.decided_by, stray.restored = storable(", ".join(case.approvers)), False


def _keep(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    assert book.winner is not None
    chains.hold(book, effect, book.winner.id, f"{effect.id}-kept")


def _happened(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.halt = None
    evidence.landed(batch, book, effect, None)


def _never_happened(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.dispute, effect.failures, effect.retry_at = None, 0, batch.now
    effect.rejected = effect.rejected or effect.mode is Mode.CORRECTIVE  # A corrective needs a fresh approval.
    evidence.did_not_land(batch, book, effect, Outcome.ISSUED_ERR, Fate.ABSENT)


def _fixed(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.dispute = None
    book.save(effect)
    if effect.fate is Fate.QUEUED:
        effect.outcome, effect.sent = Outcome.ISSUED_OK, [evidence.BY_HAND]
        evidence.settle(batch, book, effect, Fate.KEPT)
    elif effect.fate is Fate.STRAY:
        evidence.settle(batch, book, effect, Fate.FIXED)
    elif effect.fate is Fate.KEPT and len(effect.sent) > 1:
        # The person has left one copy, so an attempt that is heard of only later doubles it again.
        effect.sent = [attempt for attempt in effect.sent if attempt not in effect.unreported] or [evidence.BY_HAND]


def _covered_calls(book: Book, stray: Effect, decision: Decide) -> list[Effect]:
    calls = [call for call in book.in_order(book.winners_staged) if call.outcome is Outcome.NOT_ISSUED]
    if decision.skip:
        return [call for call in calls if call.id in decision.skip]
    return [call for call in calls if not set(call.keys).isdisjoint(stray.keys)]


def _skip(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    calls = [effect] if effect.fate is Fate.QUEUED else _covered_calls(book, effect, decision)
    for call in calls:
        call.decided_by, call.note = effect.decided_by, effect.note
        evidence.settle(batch, book, call, Fate.SKIPPED)
    if effect.fate is not Fate.SKIPPED:
        _leave(batch, book, effect, decision)


def _leave(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    effect.dispute = None
    book.save(effect)
    if effect.fate in IN_THE_WORLD or (effect.fate is Fate.QUEUED and effect.sent):
        evidence.settle(batch, book, effect, Fate.LEFTOVER)


def _report(batch: Batch, book: Book, effect: Effect, decision: Decide) -> None:
    run, winner = book.run, book.winner
    reason = f"reported by {storable(decision.by)}"
    cuts_short, run.key_spent = bool(book.winners_staged), True
    _leave(batch, book, effect, decision)
    if run.committed_at is None:
        branches.end_without_winner(batch, book, Loss.REPORTED, reason)
    elif winner and cuts_short:
        run.cut_short, run.reason = True, reason
        branches.drop_staged(batch, book, winner.id)


_ACTIONS: dict[Action, Callable[[Batch, Book, Effect, Decide], None]] = {
    Action.CHECK: _check,
    Action.RETRY: _retry,
    Action.PROPOSE: _propose,
    Action.APPROVE: _approve,
    Action.REJECT: _reject,
    Action.HAPPENED: _happened,
    Action.NEVER_HAPPENED: _never_happened,
    Action.FIXED: _fixed,
    Action.SKIP: _skip,
    Action.KEEP: _keep,
    Action.COMMIT: _leave,
    Action.REPORT: _report,
}
