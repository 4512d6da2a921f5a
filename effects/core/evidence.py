"""What the outcome of a call proves, on time or late."""

from effects.core import chains, leases, limits, redaction, steps
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Report, Snapshot
from effects.core.errors import LedgerUnavailable
from effects.core.rows import Effect
from effects.core.values import Payload, storable
from effects.core.words import IN_THE_WORLD, LEFT_OVER, BranchStatus, Cause, Fate, Mode, Outcome, Step

BY_HAND = 0
"""In `sent`: a person made the call, so any other attempt that lands doubles it."""
_REMOVED = frozenset({Fate.UNDONE, Fate.FIXED, Fate.ABSENT})


def snapshot(batch: Batch, book: Book, command: Snapshot) -> Answer:
    effect = book.effect(command.effect)
    if not steps.is_current(effect, command.attempt) or effect.step is not Step.ISSUE or effect.overdue:
        raise LedgerUnavailable(f"{effect.tool} was not called: its grant ran out while its snapshot was taken.")
    redaction.put(book, effect, "before", command.before)
    book.run.payload_size += command.before.size
    steps.renew_grant(batch, book, effect)
    return DONE


def report(batch: Batch, book: Book, command: Report) -> Answer:
    effect, attempt = book.effect(command.effect), command.attempt
    if attempt not in effect.unreported:
        return DONE
    effect.unreported.remove(attempt)
    effect.error = storable(command.error)
    late = not steps.is_current(effect, attempt)
    if late:
        steps.discard_check(book, effect)
        book.save(effect)
    else:
        steps.end_attempt(book, effect)
    batch.emit(book, "effect.reported", effect.id, {"outcome": command.outcome, "error": effect.error, "late": late})

    if command.outcome in (Outcome.ISSUED_ERR, Outcome.NOT_ISSUED):
        _attempt_did_not_land(batch, book, effect, command)
        return DONE
    steps.open_window(batch, effect)
    if attempt not in effect.sent:
        _revive(batch, book, effect, command)
    if command.outcome is Outcome.ISSUED_OK:
        landed(batch, book, effect, command.result)
        if command.delivered and effect.fate is Fate.STANDING and _is_open(book, effect.branch_id):
            chains.hold(book, effect, effect.branch_id, effect.id)
    elif effect.outcome is Outcome.ISSUED_UNKNOWN and not late:
        in_doubt(batch, effect)
    return DONE


def in_doubt(batch: Batch, effect: Effect) -> None:
    """An attempt at the call has ended with no answer."""
    steps.open_window(batch, effect)
    if effect.mode is not Mode.EAGER:
        steps.count_failure(batch, effect, effect.error)
    effect.retry_at = effect.retry_at if effect.traits.idempotent else batch.now


def landed(batch: Batch, book: Book, effect: Effect, result: Payload | None) -> None:
    news = effect.outcome is not Outcome.ISSUED_OK
    effect.outcome = Outcome.ISSUED_OK
    if result is not None and effect.mode is not Mode.EAGER and book.run.payload_size > limits.RUN_PAYLOAD_BYTES:
        # The gate stops eager calls at this limit, but staged ones were all admitted before any had a result.
        effect.error = f"the result was not stored: the run has passed {limits.RUN_PAYLOAD_BYTES:,} bytes"
    elif result is not None:
        redaction.put(book, effect, "result", result)
        book.run.payload_size += result.size
    book.save(effect)
    if not news:
        return
    effect.failures, effect.retry_at = 0, 0
    if effect.fate is Fate.QUEUED:
        if effect.traits.idempotent or not effect.running:
            settle(batch, book, effect, Fate.KEPT)
    elif effect.fate is Fate.STRAY:
        chains.share_winners_staged(book, batch.now)
    elif effect.fate is Fate.LEFTOVER:
        reopen(book)
    elif effect.fate is Fate.FIXED:
        _dispute_as_stray(book, effect)  # It may have landed after the fix.


def did_not_land(batch: Batch, book: Book, effect: Effect, outcome: Outcome, fate: Fate) -> None:
    """No attempt at the call has landed, and none still can."""
    effect.outcome, effect.sent, effect.halt = outcome, [], None
    if effect.fate is not Fate.QUEUED:
        effect.dispute = None
        settle(batch, book, effect, fate)
    elif effect.rejected or effect.failures >= steps.PATIENCE:
        give_up(batch, book, effect, Cause.REJECTED if effect.rejected else Cause.FAILING)
    else:
        book.save(effect)


def give_up(batch: Batch, book: Book, call: Effect, cause: Cause) -> None:
    """Stop sending a staged call or a corrective, and hand it to a person."""
    if call.corrects is None:
        call.halt = cause
        book.save(call)
    else:
        settle(batch, book, call, Fate.FAILED)


def settle(batch: Batch, book: Book, effect: Effect, fate: Fate) -> None:
    """Give an effect its final fate, release its keys and wake whatever waited for it."""
    if fate in _REMOVED and effect.leased and effect.outcome is not Outcome.ISSUED_ERR:
        leases.note_undone(book, effect, batch.now)
    if fate in LEFT_OVER and effect.leased:
        for link in chains.beneath(book, effect):
            link.buried = True
            book.save(link)
    if fate is Fate.WITHDRAWN:
        count_against_budgets(book, effect, -1)
    if effect.step is not None:
        steps.end_attempt(book, effect)
    effect.fate, effect.resolved_at, effect.halt, effect.check_asked = fate, batch.now, None, False
    leases.set_leased(batch, book, effect, False)
    if effect.mode is Mode.EAGER and fate is not Fate.KEPT:
        chains.wake_neighbours(book, effect)
    if effect.corrective_id is not None and fate in _REMOVED:
        _recall_corrective(batch, book, effect, book.effects[effect.corrective_id])
    if effect.corrects is not None:
        _corrective_ended(batch, book, effect, book.effects[effect.corrects])
    reopen(book)


def reopen(book: Book) -> None:
    """What an ended run said of itself no longer holds, so it must end again."""
    book.run.ended_at = None


def count_against_budgets(book: Book, effect: Effect, count: int) -> None:
    branch = book.branches[effect.branch_id]
    branch.effects_used += count
    book.run.effects_used += count
    if effect.mode is Mode.EAGER and not effect.traits.reversible:
        book.run.irreversible_used += count
    book.save(branch)


def dispute(book: Book, effect: Effect, cause: Cause = Cause.LATE) -> None:
    effect.dispute = cause
    book.save(effect)
    reopen(book)


def _attempt_did_not_land(batch: Batch, book: Book, effect: Effect, command: Report) -> None:
    if command.attempt not in effect.sent:
        return
    effect.sent.remove(command.attempt)
    rejected = command.outcome is Outcome.ISSUED_ERR
    if effect.fate is Fate.QUEUED:
        effect.rejected = effect.rejected or rejected
        if not rejected:
            steps.count_failure(batch, effect, command.error)
    if effect.sent:
        return  # A rejection clears only its own attempt.
    if effect.outcome is Outcome.ISSUED_OK:
        dispute(book, effect)
    else:
        did_not_land(batch, book, effect, command.outcome, Fate.FAILED if rejected else Fate.WITHDRAWN)


def _revive(batch: Batch, book: Book, effect: Effect, command: Report) -> None:
    """An attempt that was taken for dead did land, or may have."""
    resent = bool(effect.sent)
    effect.sent.append(command.attempt)
    if resent:
        if BY_HAND in effect.sent or not effect.traits.idempotent:
            dispute(book, effect)
        return
    effect.outcome, effect.halt = Outcome.ISSUED_UNKNOWN, None
    if effect.fate not in IN_THE_WORLD and effect.fate is not Fate.QUEUED:
        _dispute_as_stray(book, effect)


def _dispute_as_stray(book: Book, effect: Effect) -> None:
    # Its keys may be another run's by now, so it takes no lease and is never undone.
    effect.fate, effect.resolved_at, effect.finding, effect.holders = Fate.STRAY, None, None, {}
    dispute(book, effect)


def _corrective_ended(batch: Batch, book: Book, corrective: Effect, stray: Effect) -> None:
    if stray.corrective_id != corrective.id or stray.fate is Fate.CORRECTED:
        return
    if corrective.fate is Fate.KEPT:
        stray.dispute = None
        settle(batch, book, stray, Fate.CORRECTED)
    elif corrective.fate in LEFT_OVER:
        # It may have landed, so another could double it. The two are reported together.
        stray.dispute, stray.decided_by, stray.note = None, corrective.decided_by, corrective.note
        settle(batch, book, stray, Fate.LEFTOVER)
    else:
        stray.corrective_id, stray.error = None, corrective.error
        stray.halt = Cause.CORRECTIVE_FAILED
        book.save(stray)


def _recall_corrective(batch: Batch, book: Book, stray: Effect, corrective: Effect) -> None:
    """The stray has turned out to be gone, so a corrective that is or may be in the world is itself one too many."""
    stray.corrective_id = None
    if corrective.fate is Fate.QUEUED and not corrective.sent:
        settle(batch, book, corrective, Fate.DROPPED)
    elif corrective.fate in (Fate.QUEUED, Fate.KEPT):
        _dispute_as_stray(book, corrective)


def _is_open(book: Book, branch_id: str) -> bool:
    return book.branches[branch_id].status is BranchStatus.OPEN
