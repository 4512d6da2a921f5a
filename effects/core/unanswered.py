"""Calls that a branch asked for and got no result from. The branch may still know that one of them landed."""

from effects.core import chains
from effects.core.book import Book
from effects.core.rows import Branch, Effect
from effects.core.values import covers
from effects.core.words import Fate, Outcome


def relied_on(book: Book, branch: Branch) -> list[Effect]:
    """Those that it may have gone on from. Undoing one without asking could leave the winner's plan without it."""
    return [call for call in book.each(book.unanswered[branch.id]) if _may_know(book, branch, call)]


def _may_know(book: Book, branch: Branch, call: Effect) -> bool:
    if call.branch_id == branch.id and call.unreported:
        return True  # Its caller may have had the result, and died before the ledger heard of it.
    if branch.read_at is not None and branch.read_at >= call.created_at:
        return True
    return any(
        read.ended_at >= call.created_at and any(covers(read_key, key) for read_key in read.keys for key in call.keys)
        for read in book.reads_of[branch.id].values()
    )


def awaits_a_choice(book: Book, effect: Effect) -> bool:
    return effect.relied_on and effect.fate is Fate.STRAY and book.winner is not None


def can_be_kept(book: Book, effect: Effect) -> bool:
    landed = effect.outcome is Outcome.ISSUED_OK and effect.leased
    return awaits_a_choice(book, effect) and landed and chains.is_intact(effect)
