"""What the passing of time does: deadlines, silence and time-outs. None of them is evidence about a call."""

from collections.abc import Iterable, Iterator

from effects.core import branches, evidence, steps
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Heartbeat, Sweep, Working
from effects.core.errors import LedgerUnavailable
from effects.core.planning import PROPOSAL_WAIT
from effects.core.rows import Branch, Effect, Member, Run
from effects.core.words import CHANGES_THE_WORLD, BranchStatus, Cause, Fate, Loss, Outcome, Step


def note_sign_of_life(batch: Batch, book: Book) -> None:
    if book.run.decided_at is None:
        book.run.silent_at, book.changed = batch.silent_at, True


def heartbeat(batch: Batch, book: Book, command: Heartbeat) -> Answer:
    for name in command.calls:
        if effect := book.effects.get(name):
            _still_inside(batch, book, effect, 1)
    return DONE


def working(batch: Batch, book: Book, command: Working) -> Answer:
    if not _still_inside(batch, book, book.effect(command.effect), command.attempt):
        raise LedgerUnavailable("The attempt was given up for dead.")
    return DONE


def _still_inside(batch: Batch, book: Book, effect: Effect, attempt: int) -> bool:
    if steps.is_current(effect, attempt):
        effect.silent_at = batch.silent_at
        book.save(effect)
        return not effect.overdue
    # A caller that was taken for dead has spoken again, so its call can land later than was thought.
    call_unknown = attempt in effect.unreported and attempt in effect.sent
    undo_unknown = attempt > 1 and effect.fate is Fate.STRAY and steps.undo_in_doubt(book, effect)
    if call_unknown or undo_unknown:
        # Only a first attempt's start is kept. Any other began no later than the effect's latest step.
        began_at = (attempt == 1 and effect.issued_at) or effect.started_at
        time_left = began_at + effect.traits.timeout - batch.now
        steps.open_window(batch, effect, after=min(batch.heartbeat_timeout, time_left))
        book.save(effect)
    return False


def enforce_deadlines(batch: Batch, book: Book) -> None:
    run = book.run
    if run.decided_at is not None or run.due_at is None or run.due_at > batch.now:
        return
    if run.deadline is not None and run.deadline <= batch.uptime:
        branches.end_without_winner(batch, book, Loss.DEADLINE, "its deadline passed")
    for branch in book.branches.values():
        if branch.status is BranchStatus.OPEN and branch.deadline is not None and branch.deadline <= batch.uptime:
            branches.lose(batch, book, branch, Loss.DEADLINE)


def sweep(batch: Batch, book: Book, command: Sweep) -> Answer:
    """Silence is judged only here, so that a caller who is merely slow is never condemned by its own request."""
    if book.run.decided_at is None and book.run.silent_at <= batch.uptime:
        branches.end_without_winner(batch, book, Loss.ABANDONED, "its client stopped sending heartbeats")
    for effect in book.each(book.running):
        timed_out = batch.now >= effect.started_at + effect.traits.timeout
        if effect.silent_at <= batch.uptime:
            presume_dead(batch, book, effect, f"{effect.actor} went silent")
        elif timed_out and effect.step not in CHANGES_THE_WORLD:
            presume_dead(batch, book, effect, f"the {effect.step} ran past its timeout on {effect.actor}")
        elif timed_out and not effect.overdue:
            effect.overdue, effect.error = True, f"still running on {effect.actor} after {effect.traits.timeout:g} s"
            book.save(effect)
    book.unreviewed.update(book.proposing)
    return DONE


def presume_dead(batch: Batch, book: Book, effect: Effect, error: str) -> None:
    step = effect.step
    steps.end_attempt(book, effect)
    effect.error = error
    batch.emit(book, "attempt.lost", effect.id, {"step": step, "error": error})
    if step is Step.ISSUE:
        evidence.in_doubt(batch, effect)
        if effect.fate is Fate.QUEUED and effect.outcome is Outcome.ISSUED_OK:
            evidence.settle(batch, book, effect, Fate.KEPT)
        return
    steps.count_failure(batch, effect, error)
    if step is Step.UNDO:
        _undo_may_have_gone_out(book, effect)
        steps.open_window(batch, effect)
    elif effect.failures >= steps.PATIENCE and step is Step.PROPOSE:
        effect.proposed = True
    elif effect.failures >= steps.PATIENCE and step is Step.PREPARE:
        evidence.give_up(batch, book, effect, Cause.FAILING)


def abandon_attempt(batch: Batch, book: Book, effect: Effect) -> None:
    """A person has stopped waiting for a check, or for an overdue call whose window has passed."""
    if effect.step is Step.UNDO:
        _undo_may_have_gone_out(book, effect)
    steps.end_attempt(book, effect)


def _undo_may_have_gone_out(book: Book, effect: Effect) -> None:
    undo = book.compensations[effect.id]
    undo.attempts += 1
    book.save(undo)


def rearm(batch: Batch, book: Book) -> None:
    """Tell the sweeper when to come back. Too early is harmless, so until it has come only changed rows can matter."""
    run = book.run
    if run.decided_at is not None and not book.running and not book.proposing:
        due_at = None
    elif run.due_at is None or run.due_at <= batch.now:
        may_expire = book.branches.values() if run.decided_at is None else ()
        rows = (*may_expire, *book.each(book.running), *book.each(book.proposing))
        due_at = min(_timers(batch, run, rows), default=None)
    else:
        due_at = min((run.due_at, *_timers(batch, run, book.unsaved.values())))
    if due_at != run.due_at:
        run.due_at, book.changed = due_at, True


def _timers(batch: Batch, run: Run, rows: Iterable[Member]) -> Iterator[float]:
    if run.decided_at is None:
        yield run.silent_at + batch.downtime
        if run.deadline is not None:
            yield run.deadline + batch.downtime
    for row in rows:
        if type(row) is Branch and row.deadline is not None and row.status is BranchStatus.OPEN:
            yield row.deadline + batch.downtime
        elif type(row) is Effect and row.running:
            yield row.silent_at + batch.downtime
            if not row.overdue:
                yield row.started_at + row.traits.timeout
        elif type(row) is Effect and row.due_at is not None and row.step is Step.PROPOSE and not row.stalled:
            yield row.due_at + PROPOSAL_WAIT
