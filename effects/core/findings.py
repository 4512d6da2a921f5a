"""What a worker's check, undo, proposal or preparation proves."""

from effects.core import evidence, leases, redaction, steps
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import AttemptCommand, Checked, Found, Prepared, Proposed, Undone
from effects.core.errors import LedgerUnavailable
from effects.core.rows import Effect
from effects.core.values import storable
from effects.core.words import LEFT_OVER, Cause, Fate, Finding, Outcome, Step, UndoStatus

_SHORTEST_RECHECK = 0.25


def checked(batch: Batch, book: Book, command: Checked) -> Answer:
    effect = book.effect(command.effect)
    if not steps.is_current(effect, command.attempt):
        return DONE
    if effect.step is Step.UNDO:
        _undo_did_not_land(book, effect)
    step, asked = effect.step, effect.check_asked
    steps.end_attempt(book, effect)
    data = {"step": step, "finding": command.finding, "error": storable(command.error)}
    batch.emit(book, "effect.checked", effect.id, data)
    if command.finding is None:
        steps.count_failure(batch, effect, command.error)
        return DONE
    effect.finding = command.finding
    redaction.put(book, effect, "observed", command.observed)
    if effect.fate not in (Fate.QUEUED, Fate.STANDING, Fate.STRAY):
        return DONE
    past_window = effect.started_at >= effect.settles_at
    match command.finding:
        case Finding.PRESENT:
            effect.seen = True
            if effect.halt in (Cause.CHANGED, Cause.NOT_FOUND) and not effect.traits.reversible:
                effect.halt = None  # With an undo it stays: asking for a check is not asking for the undo.
            if effect.outcome is Outcome.ISSUED_UNKNOWN:
                evidence.landed(batch, book, effect, command.observed)
            elif steps.undo_in_doubt(book, effect):
                if effect.restored and effect.relied_on and past_window:
                    effect.touched = False  # It was not undone after the backup, so it can still be kept.
                _look_again(batch, effect)
        case Finding.ABSENT if effect.seen or past_window:
            _gone(batch, book, effect)
        case Finding.ABSENT:
            effect.check_asked = asked  # It proves nothing yet, so the person's question stands.
            _look_again(batch, effect)
        case Finding.CHANGED:
            effect.halt = effect.halt or Cause.CHANGED
    return DONE


def found(batch: Batch, book: Book, command: Found) -> Answer:
    effect = book.effect(command.effect)
    if not steps.is_current(effect, command.attempt):
        raise LedgerUnavailable("The attempt was given up for dead.")
    effect.seen = True
    book.save(effect)
    return DONE


def undone(batch: Batch, book: Book, command: Undone) -> Answer:
    effect = book.effect(command.effect)
    undo = book.compensations[effect.id]
    current = steps.is_current(effect, command.attempt)
    if undo.status is UndoStatus.DONE or not (current or command.outcome is not Outcome.ISSUED_ERR):
        return DONE
    if current:
        steps.end_attempt(book, effect)
        undo.attempts += 1
        effect.seen, effect.finding = True, Finding.PRESENT
        redaction.put(book, effect, "observed", command.observed)
    else:
        book.save(effect)
    book.save(undo)
    data = {"outcome": command.outcome, "error": storable(command.error), "late": not current}
    batch.emit(book, "undo.refused" if command.refused else "undo.reported", effect.id, data)

    if command.outcome is Outcome.ISSUED_OK:
        undo.status, undo.finished_at = UndoStatus.DONE, batch.now
        redaction.put(book, effect, "undo_result", command.result)
        if effect.fate is Fate.STRAY or effect.fate in LEFT_OVER:
            evidence.settle(batch, book, effect, Fate.UNDONE)
    elif command.outcome is Outcome.ISSUED_UNKNOWN:
        steps.open_window(batch, effect)
        if current:
            steps.count_failure(batch, effect, command.error)
        elif effect.fate is Fate.STRAY:
            steps.discard_check(book, effect)
            undo.status = UndoStatus.IN_DOUBT
    elif current:
        _undo_did_not_land(book, effect, UndoStatus.REFUSED if command.refused else UndoStatus.READY)
        if command.refused:
            effect.halt, effect.error = Cause.REFUSED, storable(command.error)
        else:
            steps.count_failure(batch, effect, command.error)
    return DONE


def proposed(batch: Batch, book: Book, command: Proposed) -> Answer:
    if effect := _finish(book, command):
        effect.proposed, effect.proposal_signature = True, command.signature
        redaction.put(book, effect, "proposal", command.proposal)
        effect.error = storable(command.error) or effect.error
    return DONE


def prepared(batch: Batch, book: Book, command: Prepared) -> Answer:
    """A corrective never waits for a key, because its run holds others: it goes back to the queue instead."""
    if corrective := _finish(book, command):
        error, traits = storable(command.error), command.traits
        for key in command.keys:
            if traits and (lease := leases.blocker(batch, book, key, traits.exclusive)):
                error = f"{key} is in use by run {lease.run_id}. Approve it again when that run has let go."
        if redaction.in_keys(book, command.keys):
            error = f"It was not sent: {redaction.IN_A_KEY}"
        if error or traits is None:
            corrective.error = error
            evidence.give_up(batch, book, corrective, Cause.FAILING)
        else:
            corrective.keys, corrective.traits, corrective.signature = command.keys, traits, command.signature
            redaction.put(book, corrective, "args", command.args)
            leases.set_leased(batch, book, corrective, True)
    return DONE


def _finish(book: Book, command: AttemptCommand) -> Effect | None:
    effect = book.effect(command.effect)
    if not steps.is_current(effect, command.attempt):
        return None
    steps.end_attempt(book, effect)
    return effect


def _undo_did_not_land(book: Book, effect: Effect, status: UndoStatus = UndoStatus.READY) -> None:
    undo = book.compensations[effect.id]
    undo.status = UndoStatus.IN_DOUBT if undo.earlier_in_doubt else status
    book.save(undo)


def _look_again(batch: Batch, effect: Effect) -> None:
    """Keep checking through the window, at doubling intervals, and once more at its end."""
    elapsed = effect.traits.settle - (effect.settles_at - batch.now)
    effect.retry_at = max(batch.now, min(effect.settles_at, batch.now + max(elapsed, _SHORTEST_RECHECK)))


def _could_be_gone(effect: Effect) -> bool:
    """Whether there is a reason to believe that a call which succeeded has since left the world."""
    undone_since_backup = effect.restored and effect.halt is not Cause.NOT_FOUND
    return effect.seen or effect.halt is Cause.CHANGED or undone_since_backup or effect.traits.may_vanish


def _gone(batch: Batch, book: Book, effect: Effect) -> None:
    if effect.outcome is Outcome.ISSUED_UNKNOWN:
        evidence.did_not_land(batch, book, effect, Outcome.ISSUED_ERR, Fate.ABSENT)
    elif effect.fate is Fate.STRAY and not _could_be_gone(effect):
        effect.halt = Cause.NOT_FOUND  # The call succeeded, so the check may be looking in the wrong place.
    elif effect.fate is Fate.STRAY:
        undo = book.compensations.get(effect.id)
        if undo and undo.attempts:
            undo.status, undo.finished_at = UndoStatus.DONE, batch.now
            book.save(undo)
        effect.dispute = None
        evidence.settle(batch, book, effect, Fate.UNDONE if undo and undo.attempts else Fate.ABSENT)
