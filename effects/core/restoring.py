"""What a ledger restored from a backup may still assume about an unfinished run."""

from effects.core import branches, evidence, steps, timers
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Distrust
from effects.core.rows import Branch, Effect, Traits
from effects.core.words import UNSETTLED, Cause, Fate, Loss, Mode, Outcome, UndoStatus


def distrust(batch: Batch, book: Book, command: Distrust) -> Answer:
    if book.run.ended_at is not None:
        return DONE
    was_open = book.run.decided_at is None
    batch.emit(book, "run.restored")
    for effect in list(book.effects.values()):
        if effect.running:
            timers.presume_dead(batch, book, effect, "the ledger was restored from a backup")
        if effect.fate in UNSETTLED or effect.dispute:
            effect.restored = True
            book.save(effect)
        if effect.fate in UNSETTLED:
            _doubt(batch, book, effect, was_open)
    if was_open:
        book.run.key_spent = True  # Its request may have been carried out since.
        _add_unrecorded_calls(batch, book)
        branches.end_without_winner(batch, book, Loss.ABANDONED, "it was open when the backup was made")
    return DONE


def _doubt(batch: Batch, book: Book, effect: Effect, was_open: bool) -> None:
    steps.open_window(batch, effect, after=batch.heartbeat_timeout)  # Its caller may be alive, and not know yet.
    if effect.fate is Fate.QUEUED:
        effect.attempt += 1
        effect.sent.append(effect.attempt)
        effect.outcome, effect.halt = Outcome.ISSUED_UNKNOWN, None
        if was_open:
            evidence.dispute(book, effect, Cause.RESTORED)
    elif was_open and effect.halt is not Cause.NOT_FOUND:
        effect.halt = Cause.RESTORED  # Its branch may have won since, so only a person may ask for its undo.
    elif effect.fate is Fate.STRAY and (undo := book.compensations.get(effect.id)):
        undo.status, effect.touched = UndoStatus.IN_DOUBT, True
        book.save(undo)


def _add_unrecorded_calls(batch: Batch, book: Book) -> None:
    """An open run may have gone on to make any call. This unknown effect keeps it from ending until a person looks."""
    run_id = book.run.id
    branch = Branch(
        id=f"{run_id}-unrecorded", run_id=run_id, name="after the backup", index=len(book.branches), opened_at=batch.now
    )
    book.save(branch)
    book.save(
        Effect(
            id=f"{run_id}-u{len(book.effects)}",
            run_id=run_id,
            branch_id=branch.id,
            seq=len(book.effects),
            mode=Mode.UNRECORDED,
            tool="unrecorded calls",
            version=1,
            traits=Traits(),
            keys=[],
            digest="",
            outcome=Outcome.ISSUED_UNKNOWN,
            fate=Fate.STRAY,
            attempt=1,
            halt=Cause.RESTORED,
            created_at=batch.now,
        )
    )
