"""One run's rows, with the indexes that keep each rule's cost independent of the run's size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from effects.core.errors import NotFound
from effects.core.rows import Branch, Compensation, Effect, Escalation, Lease, Member, Read, Run
from effects.core.words import LEFT_OVER, BranchStatus, EscalationStatus, Fate, Mode, Step

Ids = dict[str, None]
"""A set of effects, by id."""

_Place = tuple[Fate, bool, tuple[tuple[str, str], ...]]


def _keep_if(ids: Ids, effect_id: str, belongs: bool) -> None:
    if belongs:
        ids[effect_id] = None
    elif effect_id in ids:
        del ids[effect_id]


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

        # In the order in which the effects were recorded.
        self.on_key: defaultdict[str, Ids] = defaultdict(dict)
        self.chains: defaultdict[str, Ids] = defaultdict(dict)
        self.leased: defaultdict[str, Ids] = defaultdict(dict)
        self.exclusive: defaultdict[str, Ids] = defaultdict(dict)  # Those of `chains` and `leased` that do not commute.
        self.strays: defaultdict[str, Ids] = defaultdict(dict)  # By issuing branch: those that may yet be undone.
        self.staged: defaultdict[str, Ids] = defaultdict(dict)  # By branch.
        self.branch_on_key: defaultdict[tuple[str, str], Ids] = defaultdict(dict)
        self.same_calls: defaultdict[tuple[str, str], Ids] = defaultdict(dict)  # By branch and digest.

        # In no particular order.
        self.involving: defaultdict[str, Ids] = defaultdict(dict)  # By branch: issued or held.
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

        self.changed = False
        self.unsaved: dict[int, Member] = {}
        self.unreviewed: Ids = {}

    def absorb(self, rows: Iterable[Member]) -> None:
        """Take in stored rows, effects in order of `seq`."""
        for row in rows:
            self._index(row)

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
        self.effects[name] = effect
        correcting = effect.corrects is not None and fate is Fate.QUEUED
        _keep_if(self.unresolved, name, fate is Fate.STRAY or correcting or effect.dispute is not None)
        _keep_if(self.running, name, effect.running)
        _keep_if(self.due, name, effect.due_at is not None)
        _keep_if(self.busy, name, step is not None and not effect.stalled)
        _keep_if(self.proposing, name, step is Step.PROPOSE and not effect.running)
        before, place = self._places.get(name), (fate, effect.leased, tuple(effect.holders.items()))
        if place != before:
            self._places[name] = place
            if before is None or before[:2] != place[:2]:
                self._index_by_fate(effect)
            if before is None or before[2] != place[2]:
                self._index_by_branch(effect, dict(before[2]) if before else None)

    def _index_by_fate(self, effect: Effect) -> None:
        fate, leased, eager = effect.fate, effect.leased, effect.mode is Mode.EAGER
        # An effect that lands late comes back without a lease, and stays out of the chains.
        linked = eager and (leased or fate in LEFT_OVER)
        for key in effect.keys:
            self._keep_in_order(self.on_key[key], effect, True)
            self._keep_in_order(self.leased[key], effect, leased)
            self._keep_in_order(self.chains[key], effect, linked)
            self._keep_in_order(self.exclusive[key], effect, effect.traits.exclusive and (linked or leased))
        if eager:
            self._keep_in_order(self.strays[effect.branch_id], effect, leased and fate is Fate.STRAY)
        elif effect.mode is Mode.STAGED:
            self._keep_in_order(self.staged[effect.branch_id], effect, fate is Fate.QUEUED)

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
        self._keep_in_order(self.same_calls[branch_id, effect.digest], effect, involved)
        for key in effect.keys:
            self._keep_in_order(self.branch_on_key[branch_id, key], effect, involved)

    def _keep_in_order(self, ids: Ids, effect: Effect, belongs: bool) -> None:
        if not belongs:
            ids.pop(effect.id, None)
        elif effect.id not in ids:
            later = []
            while ids and self.effects[next(reversed(ids))].seq > effect.seq:
                later.append(ids.popitem())
            ids[effect.id] = None
            if later:
                ids.update(reversed(later))

    def effects_of(self, branch_id: str) -> list[Effect]:
        """What the branch has issued, staged or been given, oldest first."""
        return sorted(self.each(self.involving[branch_id]), key=attrgetter("seq"))

    def each(self, ids: Ids) -> list[Effect]:
        return [self.effects[name] for name in ids]

    def newest_first(self, ids: Ids) -> Iterator[Effect]:
        return map(self.effects.__getitem__, reversed(ids))

    def first(self, ids: Ids) -> Effect | None:
        return self.effects[next(iter(ids))] if ids else None

    def branch(self, branch_id: str) -> Branch:
        if branch_id not in self.branches:
            raise NotFound(f"Run {self.run.id} has no branch {branch_id}.")
        return self.branches[branch_id]

    def effect(self, effect_id: str) -> Effect:
        if effect_id not in self.effects:
            raise NotFound(f"Run {self.run.id} has no effect {effect_id}.")
        return self.effects[effect_id]

    @property
    def winners_staged(self) -> Ids:
        return self.staged[self.winner.id] if self.winner else {}
