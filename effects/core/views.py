"""Answers to questions that change nothing."""

from collections.abc import Iterable

from effects.core import chains, reports, staleness, unanswered
from effects.core.answers import DONE, Answer, BranchView, Described, EffectView, Pending, Previewed
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Command, Preview
from effects.core.rows import Effect
from effects.core.words import ENDINGS, Fate, Mode, Status


def describe(batch: Batch, book: Book, command: Command) -> Answer:
    return described(book)


def described(book: Book) -> Described:
    run = book.run
    remaining: list[Effect] = []
    if run.status in ENDINGS:
        remaining = reports.leftovers(book) if run.report_version else []
    elif run.status is Status.ESCALATED:
        remaining = reports.leftovers(book) + [e for e in book.each(book.unresolved) if e.fate is Fate.STRAY]
    staged = (
        effect
        for branch in book.branches.values()
        if branch.name == run.winner
        for effect in book.effects_of(branch.id)
        if effect.mode is Mode.STAGED and effect.fate is not Fate.WITHDRAWN
    )
    return Described(
        run.id,
        run.name,
        run.scope,
        run.status,
        run.reason,
        run.winner,
        run.winner_committed,
        [BranchView(branch.id, branch.name, branch.index, branch.status) for branch in book.branches.values()],
        _views(book, remaining),
        _views(book, staged),
        run.preferred,
        run.passed_over,
    )


def quiesced(batch: Batch, book: Book, command: Command) -> Answer:
    if any(name in book.busy and name not in book.open_escalations for name in book.unresolved):
        return Pending("strays are being undone")
    return DONE


def preview(batch: Batch, book: Book, command: Preview) -> Answer:
    branch = book.branch(command.branch)
    shared = {effect.id for pair in chains.staged_to_share(book, branch.id) for effect in pair}
    relied_on = {effect.id for effect in unanswered.relied_on(book, branch)}
    keep, undo, escalate = [], [], []
    for effect in book.effects.values():
        if effect.fate not in (Fate.STANDING, Fate.STRAY):
            continue
        if branch.id in effect.holders or effect.id in shared:
            keep.append(effect)
        elif (
            effect.traits.reversible and effect.leased and not (effect.halt or effect.buried or effect.id in relied_on)
        ):
            undo.append(effect)
        else:
            escalate.append(effect)
    issue = (call for call in book.in_order(book.staged[branch.id]) if call.id not in shared)
    return Previewed(
        _views(book, keep),
        _views(book, reversed(undo)),
        _views(book, issue),
        _views(book, escalate),
        staleness.stale_keys(batch, book, branch.id),
    )


def _views(book: Book, effects: Iterable[Effect]) -> list[EffectView]:
    return [EffectView.of(effect, book.branches[effect.branch_id].name) for effect in effects]
