"""The core's entry: given a batch's runs, leases and time, apply commands and say what changed.

A store locks the runs that the commands name, locks the keys that `needs` asks for, calls `apply`, and saves each
changed book and the batch's events in one transaction.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from effects.core import (
    branches,
    decisions,
    dispatch,
    evidence,
    findings,
    gate,
    reconcile,
    redaction,
    restoring,
    run_keys,
    timers,
    unreadable,
    views,
)
from effects.core import commands as c
from effects.core.answers import Answer, Refused
from effects.core.batch import Batch, ScopedKey
from effects.core.book import Book
from effects.core.errors import NotFound, SpeculativeEffectViolation
from effects.core.leases import FOREVER
from effects.core.rows import Lease
from effects.core.values import WILDCARD

_HANDLERS: dict[type[c.Command], Callable[[Batch, Book, Any], Answer]] = {
    c.Open: run_keys.enter,
    c.Fork: branches.fork,
    c.Call: gate.admit,
    c.Confirm: gate.confirm,
    c.Withdraw: gate.withdraw,
    c.Looked: gate.record_read,
    c.Snapshot: evidence.snapshot,
    c.Report: evidence.report,
    c.Heartbeat: timers.heartbeat,
    c.Select: branches.select,
    c.Preview: views.preview,
    c.Rollback: branches.rollback,
    c.Prune: branches.prune,
    c.Quiesced: views.quiesced,
    c.Abort: branches.abort,
    c.Stop: branches.stop,
    c.Describe: views.describe,
    c.Working: timers.working,
    c.Checked: findings.checked,
    c.Found: findings.found,
    c.Undone: findings.undone,
    c.Proposed: findings.proposed,
    c.Prepared: findings.prepared,
    c.Sweep: timers.sweep,
    c.Decide: decisions.decide,
    c.Distrust: restoring.distrust,
}
_SIGNS_OF_LIFE = frozenset({c.Fork, c.Call, c.Heartbeat, c.Select})


class Needs(NamedTuple):
    keys: set[ScopedKey]
    since: float
    """Leases on those keys are needed if their `matters_until` is at least this."""
    prefixes: set[ScopedKey]
    """So are those on keys that start with one of these. They are only read, and need no lock."""

    def covers(self, lease: Lease) -> bool:
        """What a store's queries select."""
        named = (lease.scope, lease.key) in self.keys
        under = any(lease.scope == scope and lease.key.startswith(prefix) for scope, prefix in self.prefixes)
        return (named or under) and lease.matters_until is not None and lease.matters_until >= self.since


class Applied(NamedTuple):
    answers: list[Answer]
    assignments: list[dispatch.Assignment]


def needs(books: Mapping[str, Book], commands: Sequence[c.Command]) -> Needs:
    keys: set[ScopedKey] = set()
    read_keys: set[ScopedKey] = set()
    since = FOREVER
    scopes = {run_id: book.run.scope for run_id, book in books.items()}
    for command in commands:
        if type(command) is c.Open:
            scopes.setdefault(command.run, command.scope)
        if (scope := scopes.get(command.run)) is None:
            continue
        if type(command) is c.Call or type(command) is c.Prepared:
            keys.update([(scope, key) for key in command.keys])
        elif type(command) is c.Looked:
            read_keys.update((scope, key) for key in command.keys)
            since = min(since, command.began_at)
        elif (type(command) is c.Select or type(command) is c.Preview) and (book := books.get(command.run)):
            for read in book.reads_of.get(command.branch, {}).values():
                read_keys.update((scope, key) for key in read.keys)
                since = min(since, read.began_at)
            staged = book.in_order(book.staged.get(command.branch, []))
            keys.update((scope, key) for call in staged for key in call.keys)
    for book in books.values():
        # A guess at which runs will reach their commit. One that is missed joins the queue, and is woken at once.
        head = book.first(book.winners_staged)
        if head and not head.leased and len(book.unresolved) <= len(commands):
            keys.update((book.run.scope, key) for call in book.in_order(book.winners_staged) for key in call.keys)
    patterns = {(scope, key) for scope, key in read_keys if key.endswith(WILDCARD)}
    return Needs(keys | (read_keys - patterns), since, {(scope, key[:-1]) for scope, key in patterns})


def apply(batch: Batch, commands: Sequence[c.Command], offer: dispatch.Offer | None = None) -> Applied:
    """Apply the commands in order, then fill a worker's offer from the batch's runs."""
    for book in batch.books.values():
        unreadable.recover(batch, book, by_worker=offer is not None)
        timers.enforce_deadlines(batch, book)
        if book.unreviewed:
            reconcile.advance(batch, book)
    answers = [_answer(batch, command) for command in commands]
    assignments = []
    for book in batch.books.values():
        if offer is not None and book.due:
            assignments += dispatch.claim(batch, book, offer)
            reconcile.advance(batch, book)
        timers.rearm(batch, book)
    return Applied(answers, assignments)


def _answer(batch: Batch, command: c.Command) -> Answer:
    batch.tick()
    book = batch.books.get(command.run)
    if book is None:
        if not isinstance(command, c.Open):
            return Refused.because(NotFound(f"There is no run {command.run}."))
        book = branches.open_run(batch, command)
    if type(command) in _SIGNS_OF_LIFE:
        timers.note_sign_of_life(batch, book)
    try:
        answer = _HANDLERS[type(command)](batch, book, redaction.without_secrets(book, command))
    except SpeculativeEffectViolation as refusal:
        answer = Refused.because(refusal)
    reconcile.advance(batch, book)
    return answer
