"""Moves a run as far as it can go: quiesce the strays, commit the winner, issue its staged calls, end."""

from effects.core import branches, escalation, evidence, leases, reports
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.planning import next_step
from effects.core.rows import Effect
from effects.core.words import IN_THE_WORLD, LEFT_OVER, Cause, Fate, Mode, Status


def advance(batch: Batch, book: Book) -> None:
    run = book.run
    while True:
        while book.unreviewed:
            effect_id, _ = book.unreviewed.popitem()
            review(batch, book, book.effects[effect_id])
        if run.decided_at is None or run.ended_at is not None:
            return
        _move_on(batch, book)
        if not book.unreviewed:
            break
    if run.ended_at is None:
        if not book.unresolved and not book.winners_staged:
            _end(batch, book)
        elif book.open_escalations and not book.busy and not run.waiting:
            _show(book, Status.ESCALATED)
        else:
            _show(book, Status.RECONCILING if run.committed_at is None else Status.COMMITTING)


def review(batch: Batch, book: Book, effect: Effect) -> None:
    """Bring the effect's due step and its escalation in line with its state."""
    if effect.running:
        cause = Cause.OVERDUE if effect.overdue else effect.dispute
        if effect.overdue and not effect.stalled:
            effect.stalled = True
            book.save(effect)
    else:
        if (
            effect.buried
            and effect.fate is Fate.STRAY
            and effect.traits.reversible
            and not (effect.halt or effect.dispute)
        ):
            evidence.settle(batch, book, effect, Fate.LEFTOVER)
        step, cause, slow = next_step(book, effect, batch.now)
        due_at = None if step is None else _due_at(effect, step is effect.step, batch.now)
        stalled = cause is not None and (step is None or slow)
        if (step, due_at, stalled) != (effect.step, effect.due_at, effect.stalled):
            effect.step, effect.due_at, effect.stalled = step, due_at, stalled
            book.save(effect)
    book.unreviewed.pop(effect.id, None)
    if cause is not None or book.open_escalations:
        escalation.follow(batch, book, effect, cause)


def _due_at(effect: Effect, same_step: bool, now: float) -> float:
    if same_step and effect.due_at is not None and max(effect.due_at, effect.retry_at) <= now:
        return effect.due_at  # It keeps its place in the line.
    return max(effect.retry_at, now)


def _move_on(batch: Batch, book: Book) -> None:
    winner = book.winner
    if winner is None:
        return
    if book.run.committed_at is None:
        if book.unresolved:
            return
        book.run.committed_at = batch.now
        for effect in book.effects_of(winner.id):
            if effect.fate is Fate.STANDING:
                evidence.settle(batch, book, effect, Fate.KEPT)
    staged = book.staged[winner.id]
    head = book.first(staged)
    if head is None:
        leases.leave_queues(batch, book)
        return
    if head.halt is Cause.REJECTED and not any(e.fate in IN_THE_WORLD for e in book.effects.values()):
        book.run.cut_short, book.run.reason = True, f"{head.tool} was rejected: {head.error}"
        evidence.settle(batch, book, head, Fate.FAILED)
        branches.drop_staged(batch, book, winner.id)
        return
    review(batch, book, head)
    if book.unresolved or head.stalled:
        _stop_holding(batch, book, book.in_order(staged))
    elif not head.leased:
        leases.take_all_or_queue(batch, book, book.in_order(staged))


def _stop_holding(batch: Batch, book: Book, calls: list[Effect]) -> None:
    """Calls that wait for a person must not keep other runs waiting too."""
    leases.leave_queues(batch, book)
    for call in calls:
        if call.leased and not call.sent:
            leases.set_leased(batch, book, call, False)


def _show(book: Book, status: Status) -> None:
    if status is not book.run.status:
        book.run.status, book.changed = status, True


def _end(batch: Batch, book: Book) -> None:
    run = book.run
    fates = {effect.fate for effect in book.effects.values() if effect.corrects is None or effect.fate in LEFT_OVER}
    if book.winner and any(_never_got(call) for call in book.each(book.involving[book.winner.id])):
        fates.add(Fate.SKIPPED)
    whole = run.committed_at is not None and not run.cut_short
    if whole and not fates & {*LEFT_OVER, Fate.SKIPPED}:
        status = Status.COMMITTED
    elif not fates & IN_THE_WORLD:
        status = Status.ABORTED
    elif fates & {Fate.LEFTOVER, Fate.SKIPPED} or (run.cut_short and Fate.KEPT in fates):
        status = Status.PARTIAL
    else:
        status = Status.CORRECTED
    run.status, run.ended_at, run.winner_committed = status, batch.now, whole and status is not Status.ABORTED
    if run.report_version or status not in (Status.COMMITTED, Status.ABORTED):
        run.report_version += 1
        batch.emit(book, "run.partial_effects", data=reports.report(book, batch.now))
    batch.emit(book, "run.finished", data=reports.ending(book))


def _never_got(call: Effect) -> bool:
    """A skipped call that landed late is a stray, and once that is gone the winner still lacks it."""
    return call.mode is Mode.STAGED and call.fate in (Fate.FIXED, Fate.ABSENT, Fate.FAILED)
