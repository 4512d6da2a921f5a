"""What a ledger restored from a backup may still assume about an unfinished run."""

from effects.core import branches, evidence, steps, timers
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Distrust
from effects.core.words import UNSETTLED, Cause, Fate, Loss, Outcome, UndoStatus


def distrust(batch: Batch, book: Book, command: Distrust) -> Answer:
    if book.run.ended_at is not None:
        return DONE
    was_open = book.run.decided_at is None
    batch.emit(book, "run.restored")
    for effect in list(book.effects.values()):
        if effect.running:
            timers.presume_dead(batch, book, effect, "the ledger was restored from a backup")
        if effect.fate not in UNSETTLED:
            continue
        steps.open_window(batch, effect, after=batch.heartbeat_timeout)  # Its caller may be alive, and not know yet.
        if effect.fate is Fate.QUEUED:
            effect.attempt += 1
            effect.sent.append(effect.attempt)
            effect.outcome, effect.halt = Outcome.ISSUED_UNKNOWN, None
            if was_open:
                evidence.dispute(book, effect, Cause.RESTORED)
        elif was_open:
            effect.halt = Cause.RESTORED  # Its branch may have won since, so only a person may ask for its undo.
        elif effect.fate is Fate.STRAY and (undo := book.compensations.get(effect.id)):
            undo.status, effect.touched = UndoStatus.IN_DOUBT, True
            book.save(undo)
        book.save(effect)
    if was_open:
        branches.end_without_winner(batch, book, Loss.ABANDONED, "it was open when the backup was made")
    return DONE
