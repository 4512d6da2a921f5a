"""A model of the SQL store: only rows that were saved survive, as copies, under the tables' constraints."""

from collections import defaultdict
from itertools import chain

from msgspec import msgpack

from effects.core import machine
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.leases import FOREVER
from effects.core.rows import Branch, Compensation, Effect, Escalation, Lease, Read, Run
from effects.core.words import BranchStatus, EscalationStatus, LeaseStatus, Outcome

TABLES = {
    Branch: ("branches", "id"),
    Effect: ("effects", "id"),
    Compensation: ("compensations", "effect_id"),
    Lease: ("leases", "key"),
    Read: ("reads", "id"),
    Escalation: ("escalations", "id"),
}
_ENCODE = msgpack.Encoder().encode
_DECODE = {kind: msgpack.Decoder(kind).decode for kind in (Run, *TABLES)}


class Violation(AssertionError):
    def __init__(self, rule, run, message):
        super().__init__(f"{rule}: {message}")
        self.rule, self.run = rule, run


def copy_of(row):
    return _DECODE[type(row)](_ENCODE(row))


class Saved:
    """One run as the database has it."""

    def __init__(self):
        self.run = None
        self.branches, self.effects, self.compensations = {}, {}, {}
        self.leases, self.reads, self.escalations = {}, {}, {}

    def load(self, cached=None):
        """A book of the whole run, or a cached one brought up to date."""
        since = cached.run.revision if cached else -1
        book = cached or Book(None)
        book.run = copy_of(self.run)
        rows = chain.from_iterable(getattr(self, table).values() for table, _ in TABLES.values())
        book.absorb(copy_of(row) for row in rows if row.written > since)
        return book


class Store:
    def __init__(self, heartbeat_timeout):
        self.heartbeat_timeout = heartbeat_timeout
        self.now = self.downtime = 0.0
        self.saved = {}
        self.moves = set()  # Each change of a run's status, as (from, to).
        self.leases = defaultdict(dict)
        self.books = {}  # What the web process in use has cached,
        self.elsewhere = {}  # and what the other one has.

    def submit(self, commands, now, offer=None):
        """Returns the batch, and what the core made of it."""
        now = max(now, self.now)
        named = {command.run for command in commands}
        books = {run: book for run, book in self.books.items() if run in named or (offer and self.has_work(run, now))}
        needs = machine.needs(books, commands)
        keys, leases = needs.keys, [row for rows in self.leases.values() for row in rows.values() if needs.covers(row)]
        batch = Batch(
            books, now=now, downtime=self.downtime, heartbeat_timeout=self.heartbeat_timeout, keys=keys, leases=leases
        )
        applied = machine.apply(batch, commands, offer)
        self.now = batch.now
        self.books.update(books)
        taken = [lease for book in books.values() for lease in self._save(book)]
        for lease in taken:
            self._check_taken(lease, keys)
        return batch, applied

    def live_leases(self):
        return [row for rows in self.leases.values() for row in rows.values() if row.matters_until == FOREVER]

    def has_work(self, run, now):
        return any(row.due_at is not None and row.due_at <= now for row in self.saved[run].effects.values())

    def switch_process(self, run, cold):
        """Go on in another web process, which loads the run whole or catches up with it."""
        live, cached = self.books[run], self.elsewhere.get(run)
        loaded = self.saved[run].load(None if cold else cached)
        for name, index in vars(live).items():
            if name not in ("logs", "secrets") and _contents(name, index) != _contents(name, getattr(loaded, name)):
                raise Violation("store", run, f"the index `{name}` differs after a reload")
        self.books[run], self.elsewhere[run] = loaded, live

    def _save(self, book):
        """Returns the leases that were newly taken."""
        run = book.run.id
        saved = self.saved.get(run) or self.saved.setdefault(run, Saved())
        rows, changed, taken = book.unsaved.values(), book.changed, []
        book.mark_saved()
        if changed:
            if saved.run and saved.run.status is not book.run.status:
                self.moves.add((saved.run.status, book.run.status))
            saved.run = copy_of(book.run)
            for row in map(copy_of, rows):
                table, primary_key = TABLES[type(row)]
                getattr(saved, table)[getattr(row, primary_key)] = row
                if type(row) is Lease:
                    before = self.leases[row.scope, row.key].get(run)
                    self.leases[row.scope, row.key][run] = row
                    if row.status is LeaseStatus.HELD and not (before and before.status is LeaseStatus.HELD):
                        taken.append(row)
                if broken := _broken_constraint(saved, row):
                    raise Violation("store", run, f"the constraint {broken} is broken")
        for table, rows in vars(saved).items():
            if getattr(book, table) != rows:
                raise Violation("store", run, f"a change to `{table}` was not saved")
        return taken

    def _check_taken(self, lease, locked):
        if (lease.scope, lease.key) not in locked:
            raise Violation("store", lease.run_id, f"{lease.key} was leased without its lock")
        held = [other for other in self.leases[lease.scope, lease.key].values() if other.status is LeaseStatus.HELD]
        if len(held) > 1 and any(other.exclusive for other in held):
            raise Violation("store", lease.run_id, "the constraint one_exclusive_lease_a_key is broken")


def _broken_constraint(saved, row):
    """The constraints of `effects.models.ledger`, by name."""
    run = saved.run
    if run.effects_used > run.max_effects:
        return "run_within_budget"
    if run.committed_at is not None and run.winner is None:
        return "run_commits_a_winner"
    match row:
        case Effect(running=True) if row.step is None or row.due_at is not None:
            return "one_attempt_in_flight"
        case Effect(attempt=0, decided_by="") if row.outcome is not Outcome.NOT_ISSUED:
            return "issued_by_an_attempt"
        case Branch(status=BranchStatus.WON):
            if any(other.status is row.status and other is not row for other in saved.branches.values()):
                return "one_winner_a_run"
        case Escalation(status=EscalationStatus.OPEN):
            same = (other for other in saved.escalations.values() if other.effect_id == row.effect_id)
            if any(other.status is row.status and other is not row for other in same):
                return "one_open_case_an_effect"
    return None


def _contents(name, index):
    if not isinstance(index, defaultdict):
        return index
    ordered = name not in ("involving", "reads_of", "unanswered")
    return {key: list(ids) if ordered else set(ids) for key, ids in index.items() if ids}
