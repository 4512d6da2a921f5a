"""One run's rows, with the indexes that keep each rule's cost independent of the run's size."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from effects.core.errors import NotFound
from effects.core.others import Log
from effects.core.rows import Branch, Compensation, Effect, Escalation, Lease, Member, Read, Run
from effects.core.secret_index import SecretIndex
from effects.core.words import BranchStatus, EscalationStatus, Fate, Mode, Step

Ids = dict[str, None]
"""A set of effects, by id."""
Line = list[int]
"""Effects in the order in which they were recorded, by `seq`."""

_Place = tuple[Fate, bool, tuple[tuple[str, str], ...], int]


def _keep_if(ids: Ids, effect_id: str, belongs: bool) -> None:
    if belongs:
        ids[effect_id] = None
    elif effect_id in ids:
        del ids[effect_id]


def _keep_in_line(line: Line, seq: int, belongs: bool) -> None:
    place = bisect_left(line, seq)
    if place < len(line) and line[place] == seq:
        if not belongs:
            del line[place]
    elif belongs:
        line.insert(place, seq)


class Book:
    """Change a row, then `save` it: that keeps the indexes true and tells the store what to write.

    Every index depends on the rows alone, so a book that was kept in memory equals one that was loaded.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.branches: dict[str, Branch] = {}
        self.effects: dict[str, Effect] = {}
        self.compensations: dict[str, Compensation] = {}
        self.leases: dict[str, Lease] = {}
        self.escalations: dict[str, Escalation] = {}
        self.reads: dict[str, Read] = {}

        self.by_seq: dict[int, Effect] = {}
        self.on_key: defaultdict[str, Line] = defaultdict(list)
        self.chains: defaultdict[str, Line] = defaultdict(list)
        self.leased: defaultdict[str, Line] = defaultdict(list)
        self.exclusive: defaultdict[str, Line] = defaultdict(list)  # Of `chains` and `leased`: what does not commute.
        self.strays_on_key: defaultdict[str, Line] = defaultdict(list)  # Those that may yet be undone.
        self.strays: defaultdict[str, Line] = defaultdict(list)  # The same, by issuing branch.
        self.staged: defaultdict[str, Line] = defaultdict(list)  # By branch.
        self.branch_on_key: defaultdict[tuple[str, str], Line] = defaultdict(list)
        self.same_calls: defaultdict[tuple[str, str], Line] = defaultdict(list)  # By branch and digest.

        self.involving: defaultdict[str, Ids] = defaultdict(dict)  # By branch: issued or held.
        self.unanswered: defaultdict[str, Ids] = defaultdict(dict)  # By branch: links that it asked for, and lacks.
        self.unresolved: Ids = {}  # What must be settled before a staged call goes out.
        self.running: Ids = {}
        self.due: Ids = {}
        self.busy: Ids = {}
        self.proposing: Ids = {}

        self.winner: Branch | None = None  # The selected branch, unless a report has since failed the request.
        self.by_call: dict[str, str] = {}
        self.reads_of: defaultdict[str, dict[str, Read]] = defaultdict(dict)  # By branch.
        self.open_escalations: dict[str, Escalation] = {}  # By effect.
        self._places: dict[str, _Place] = {}
        self.logs: dict[str, Log] = {}  # By key. Not an index but a cache, filled as steps are claimed.
        self.secrets = SecretIndex()  # The run's redacted values, also a cache. Read it through `redaction.known`.
        self.unread_secrets: Ids = {}

        self.changed = False
        self.unsaved: dict[int, Member] = {}
        self.unreviewed: Ids = {}

    def absorb(self, rows: Iterable[Member]) -> None:
        """Take in stored rows, effects in order of `seq`."""
        for row in rows:
            self._index(row)
            if type(row) is Effect and row.secrets:
                self.unread_secrets[row.id] = None

    def save(self, row: Member) -> None:
        self.changed = True
        row.written = self.run.revision + 1
        self.unsaved[id(row)] = row
        if type(row) is Effect:
            self.unreviewed[row.id] = None
        self._index(row)

    def mark_saved(self) -> None:
        if self.changed:
            self.run.revision += 1
            self.changed, self.unsaved = False, {}

    def _index(self, row: Member) -> None:
        if type(row) is Effect:
            self._index_effect(row)
        elif type(row) is Lease:
            self.leases[row.key] = row
        elif type(row) is Compensation:
            self.compensations[row.effect_id] = row
        elif type(row) is Branch:
            self.branches[row.id] = row
            if row.name == self.run.winner:
                self.winner = row if row.status is BranchStatus.WON else None
        elif type(row) is Read:
            self.reads[row.id] = self.reads_of[row.branch_id][row.id] = row
        elif type(row) is Escalation:
            self.escalations[row.id] = row
            current = self.open_escalations.get(row.effect_id)
            if row.status is EscalationStatus.OPEN:
                self.open_escalations[row.effect_id] = row
            elif current and current.id == row.id:
                del self.open_escalations[row.effect_id]

    def _index_effect(self, effect: Effect) -> None:
        name, fate, step = effect.id, effect.fate, effect.step
        self.effects[name] = self.by_seq[effect.seq] = effect
        if self.logs:
            for key in effect.keys:
                if log := self.logs.get(key):
                    log.behind.add(effect.seq)
        correcting = effect.corrects is not None and fate is Fate.QUEUED
        _keep_if(self.unresolved, name, fate is Fate.STRAY or correcting or effect.dispute is not None)
        _keep_if(self.running, name, effect.running)
        _keep_if(self.due, name, effect.due_at is not None)
        _keep_if(self.busy, name, step is not None and not effect.stalled)
        _keep_if(self.proposing, name, step is Step.PROPOSE and not effect.running)
        before, place = self._places.get(name), (fate, effect.leased, tuple(effect.holders.items()), len(effect.askers))
        if place != before:
            self._places[name] = place
            if effect.mode is Mode.EAGER:
                for asker in (effect.branch_id, *effect.askers):
                    _keep_if(self.unanswered[asker], name, effect.leased and asker not in effect.holders)
            if before is None or before[:2] != place[:2]:
                self._index_by_fate(effect)
            if before is None or before[2] != place[2]:
                self._index_by_branch(effect, dict(before[2]) if before else None)

    def _index_by_fate(self, effect: Effect) -> None:
        seq, leased, linked = effect.seq, effect.leased, effect.is_link
        stray = linked and leased and effect.fate is Fate.STRAY
        for key in effect.keys:
            _keep_in_line(self.on_key[key], seq, True)
            _keep_in_line(self.leased[key], seq, leased)
            _keep_in_line(self.chains[key], seq, linked)
            _keep_in_line(self.exclusive[key], seq, effect.traits.exclusive and (linked or leased))
            _keep_in_line(self.strays_on_key[key], seq, stray)
        if effect.mode is Mode.EAGER:
            _keep_in_line(self.strays[effect.branch_id], seq, stray)
        elif effect.mode is Mode.STAGED:
            _keep_in_line(self.staged[effect.branch_id], seq, effect.fate is Fate.QUEUED)

    def _index_by_branch(self, effect: Effect, held_before: dict[str, str] | None) -> None:
        if held_before is None and effect.corrects is None:
            self._involve(effect.branch_id, effect, True)
        for branch_id, call_id in (held_before or {}).items() - effect.holders.items():
            del self.by_call[call_id]
            if branch_id != effect.branch_id:
                self._involve(branch_id, effect, False)
        for branch_id, call_id in effect.holders.items() - (held_before or {}).items():
            self.by_call[call_id] = effect.id
            if branch_id != effect.branch_id:
                self._involve(branch_id, effect, True)

    def _involve(self, branch_id: str, effect: Effect, involved: bool) -> None:
        _keep_if(self.involving[branch_id], effect.id, involved)
        _keep_in_line(self.same_calls[branch_id, effect.digest], effect.seq, involved)
        for key in effect.keys:
            _keep_in_line(self.branch_on_key[branch_id, key], effect.seq, involved)

    def effects_of(self, branch_id: str) -> list[Effect]:
        """What the branch has issued, staged or been given, oldest first."""
        return sorted(self.each(self.involving[branch_id]), key=attrgetter("seq"))

    def each(self, ids: Ids) -> list[Effect]:
        return [self.effects[name] for name in ids]

    def in_order(self, line: Line) -> list[Effect]:
        return [self.by_seq[seq] for seq in line]

    def oldest_first(self, line: Line, after: int) -> Iterator[Effect]:
        for place in range(bisect_right(line, after), len(line)):
            yield self.by_seq[line[place]]

    def newest_first(self, line: Line, before: int | None = None) -> Iterator[Effect]:
        for place in reversed(range(len(line) if before is None else bisect_left(line, before))):
            yield self.by_seq[line[place]]

    def first(self, line: Line) -> Effect | None:
        return self.by_seq[line[0]] if line else None

    def branch(self, branch_id: str) -> Branch:
        if branch_id not in self.branches:
            raise NotFound(f"Run {self.run.id} has no branch {branch_id}.")
        return self.branches[branch_id]

    def effect(self, effect_id: str) -> Effect:
        if effect_id not in self.effects:
            raise NotFound(f"Run {self.run.id} has no effect {effect_id}.")
        return self.effects[effect_id]

    @property
    def winners_staged(self) -> Line:
        return self.staged[self.winner.id] if self.winner else []
