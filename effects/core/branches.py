"""Opening runs and branches, and the ways in which they close."""

from effects.core import chains, evidence, limits, staleness, unanswered
from effects.core.answers import DONE, Answer, Forked, Pending
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Abort, Fork, Open, Prune, Rollback, Select, Stop
from effects.core.errors import (
    BranchClosed,
    DecisionRefused,
    InvalidRequest,
    OutcomeUnknown,
    StaleRead,
    UncompensatedCommitmentError,
    UnkeyedSpeculativeEffect,
    WinnerAlreadySelected,
)
from effects.core.rows import Branch, Run
from effects.core.values import branch_id, storable
from effects.core.words import BranchStatus, Fate, Loss, Outcome, Status, Step

STALE_READ_ADVICE = "Select another branch, or pass allow_stale=True."
_LOSSES = {
    Loss.OUTVOTED: "another branch won",
    Loss.PRUNED: "it was pruned",
    Loss.FAILED: "it failed",
    Loss.DEADLINE: "its deadline passed",
    Loss.ABANDONED: "its client stopped sending heartbeats",
    Loss.ABORTED: "its run ended with no winner",
    Loss.UNKEYED: "it called a mutating tool that has no key",
    Loss.REPORTED: "an operator failed the request",
}


def why_closed(branch: Branch) -> str:
    return f"branch {branch.name} is closed, because {_LOSSES[branch.loss] if branch.loss else 'it has won'}"


def open_run(batch: Batch, command: Open) -> Book:
    run = Run(
        id=command.run,
        name=command.name,
        key=command.key,
        scope=command.scope,
        labels=command.labels,
        trace=command.trace,
        entrant=command.entrant,
        max_effects=command.max_effects,
        max_branch_effects=command.max_branch_effects,
        max_irreversible=command.max_irreversible,
        stage=command.stage,
        opened_at=batch.now,
        silent_at=batch.silent_at,
        deadline=_deadline(batch, command.deadline),
    )
    book = batch.books[run.id] = Book(run)
    batch.emit(book, "run.opened")
    return book


def fork(batch: Batch, book: Book, command: Fork) -> Answer:
    name = branch_id(command.run, command.name)
    if name not in book.branches:
        if len(book.branches) >= limits.BRANCHES:
            raise InvalidRequest(f"A run can have at most {limits.BRANCHES:,} branches.")
        branch = Branch(
            id=name,
            run_id=command.run,
            name=command.name,
            index=len(book.branches) if command.index is None else command.index,
            opened_at=batch.now,
            deadline=_deadline(batch, command.deadline),
        )
        book.save(branch)
        # A hedge may start just after the race was decided. It is born closed, and each of its calls says why.
        if book.run.decided_at is not None:
            lose(batch, book, branch, Loss.OUTVOTED if book.run.winner else Loss.ABORTED)
    return Forked(name)


def _deadline(batch: Batch, seconds: float | None) -> float | None:
    return None if seconds is None else batch.uptime + seconds


def select(batch: Batch, book: Book, command: Select) -> Answer:
    run, branch = book.run, book.branch(command.branch)
    if run.winner == branch.name:
        return DONE
    _refuse_if_won(run)
    if branch.status is not BranchStatus.OPEN:
        refusal = UnkeyedSpeculativeEffect if branch.loss is Loss.UNKEYED else BranchClosed
        raise refusal(f"It cannot win: {why_closed(branch)}.")

    calls = [e for e in book.each(book.running) if e.branch_id == branch.id and e.step is Step.ISSUE]
    if any(call.overdue for call in calls) or any(at <= batch.uptime for at in branch.unconfirmed.values()):
        raise OutcomeUnknown(f"Branch {branch.name} cannot win: one of its calls was never reported as finished.")
    if calls or branch.unconfirmed:
        return Pending("the branch has calls that are not yet reported")
    if not command.allow_stale and (stale := staleness.stale_keys(batch, book, branch.id)):
        raise StaleRead(
            f"Branch {branch.name} read {', '.join(stale)} while an effect that is not its own, and may be undone, "
            f"stood there. {STALE_READ_ADVICE}"
        )

    run.winner = branch.name
    branch.status, branch.closed_at = BranchStatus.WON, batch.now
    book.save(branch)
    chains.share_winners_staged(book, batch.now)
    for call in unanswered.relied_on(book, branch):
        call.relied_on = True
        book.save(call)
    batch.emit(book, "run.selected", branch.id)
    _decide(batch, book, Loss.OUTVOTED)
    _classify_effects_of(book, branch)
    return DONE


def abort(batch: Batch, book: Book, command: Abort) -> Answer:
    if command.entrant in (None, book.run.entrant):
        _refuse_if_won(book.run)
        end_without_winner(batch, book, Loss.ABORTED, storable(command.reason))
    return DONE


def stop(batch: Batch, book: Book, command: Stop) -> Answer:
    if book.run.retried_at is not None:
        raise DecisionRefused("It had already aborted, and its request has been tried again in another run.")
    abort(batch, book, Abort(command.run, f"aborted by {command.by}"))
    book.run.key_spent = book.changed = True
    return DONE


def prune(batch: Batch, book: Book, command: Prune) -> Answer:
    branch = _loser(book, command.branch)
    if command.passed_over and book.run.preferred is None:
        book.run.preferred, book.run.passed_over, book.changed = branch.name, storable(command.passed_over), True
    lose(batch, book, branch, Loss.FAILED if command.failed else Loss.PRUNED)
    return DONE


def rollback(batch: Batch, book: Book, command: Rollback) -> Answer:
    branch = _loser(book, command.branch)
    strays = [
        effect
        for effect in book.effects_of(branch.id)
        if effect.fate in (Fate.STANDING, Fate.STRAY) and not chains.is_wanted(book, effect, without=branch.id)
    ]
    if strays:
        calls = ", ".join(f"{effect.tool} on {effect.keys[0]}" for effect in strays[:5])
        raise UncompensatedCommitmentError(
            f"Rolling back branch {branch.name} would leave {len(strays)} effect(s) in the world: {calls}. "
            "Use branch.compensate(), which undoes them."
        )
    lose(batch, book, branch, Loss.PRUNED)
    return DONE


def end_without_winner(batch: Batch, book: Book, loss: Loss, reason: str) -> None:
    """Close an open run, or take the win from one that has not begun to commit."""
    winner = book.winner
    if book.run.decided_at is None or winner:
        book.run.reason = reason
        batch.emit(book, "run.aborting", data={"reason": reason})
        if winner:
            lose(batch, book, winner, loss)
        _decide(batch, book, loss)


def lose(batch: Batch, book: Book, branch: Branch, loss: Loss) -> None:
    if branch.status is BranchStatus.LOST:
        return
    branch.status, branch.loss, branch.closed_at = BranchStatus.LOST, loss, branch.closed_at or batch.now
    book.save(branch)
    drop_staged(batch, book, branch.id)
    _classify_effects_of(book, branch)


def drop_staged(batch: Batch, book: Book, branch_id: str) -> None:
    for call in book.in_order(book.staged[branch_id]):
        if call.outcome is Outcome.ISSUED_UNKNOWN:
            call.fate = Fate.STRAY  # It may be in the world, so it cannot simply be forgotten.
            book.save(call)
        else:
            evidence.settle(batch, book, call, Fate.DROPPED)


def _decide(batch: Batch, book: Book, loss: Loss) -> None:
    if book.run.decided_at is None:
        book.run.status, book.run.decided_at = Status.RECONCILING, batch.now
    for branch in book.branches.values():
        if branch.status is BranchStatus.OPEN:
            lose(batch, book, branch, loss)
    book.unreviewed.update(dict.fromkeys(book.open_escalations))


def _classify_effects_of(book: Book, branch: Branch) -> None:
    for effect in (*book.effects_of(branch.id), *book.each(book.unanswered[branch.id])):
        chains.classify(book, effect)


def _loser(book: Book, branch_id: str) -> Branch:
    branch = book.branch(branch_id)
    if branch.status is BranchStatus.WON:
        raise WinnerAlreadySelected(f"Branch {branch.name} has won, and cannot be discarded.")
    return branch


def _refuse_if_won(run: Run) -> None:
    if run.winner is not None:
        raise WinnerAlreadySelected(f"Branch {run.winner} has already won run {run.id}.")
