"""One run's rows, with the indexes that keep each rule's cost independent of the run's size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from effects.core.errors import NotFound
from effects.core.rows import Branch, Compensation, Effect, Escalation, Lease, Member, Read, Run
from effects.core.words import LEFT_OVER, BranchStatus, EscalationStatus, Fate, Mode, Step

Ids = dict[str, None]
"""An ordered set. Effects enter each one in the order they were recorded, unless its comment says otherwise."""


def _keep_if(ids: Ids, effect_id: str, belongs: bool) -> None:
    if belongs:
        ids[effect_id] = None
    elif effect_id in ids:
        del ids[effect_id]


class Book:
    """Change a row, then `save` it: that keeps the indexes true and tells the store what to write."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.branches: dict[str, Branch] = {}
        self.effects: dict[str, Effect] = {}
        self.compensations: dict[str, Compensation] = {}
        self.leases: dict[str, Lease] = {}
        self.escalations: dict[str, Escalation] = {}
        self.reads: defaultdict[str, dict[str, Read]] = defaultdict(dict)

        self.on_key: defaultdict[str, Ids] = defaultdict(dict)
        self.chains: defaultdict[str, Ids] = defaultdict(dict)
        self.leased: defaultdict[str, Ids] = defaultdict(dict)
        self.involving: defaultdict[str, Ids] = defaultdict(dict)  # By branch: issued or held.
        self.branch_on_key: defaultdict[tuple[str, str], Ids] = defaultdict(dict)
        self.provisional: defaultdict[str, Ids] = defaultdict(dict)  # By issuing branch: may yet be undone.
        self.staged: defaultdict[str, Ids] = defaultdict(dict)  # By branch.
        self.by_call: dict[str, str] = {}
        self.by_origin: dict[tuple[str, str, str], str] = {}
        self.open_escalations: dict[str, Escalation] = {}  # By effect.

        # In no particular order.
        self.unresolved: Ids = {}  # What must be settled before a staged call goes out.
        self.running: Ids = {}
        self.due: Ids = {}
        self.busy: Ids = {}
        self.proposing: Ids = {}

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
        self._index(row)
        if type(row) is Effect:
            self.unreviewed[row.id] = None

    def mark_saved(self) -> None:
        if self.changed:
            self.run.revision += 1
            self.changed, self.unsaved = False, {}

    def _index(self, row: Member) -> None:
        match row:
            case Effect():
                self._index_effect(row)
            case Branch():
                self.branches[row.id] = row
            case Lease():
                self.leases[row.key] = row
            case Compensation():
                self.compensations[row.effect_id] = row
            case Read():
                self.reads[row.branch_id][row.id] = row
            case Escalation():
                self.escalations[row.id] = row
                current = self.open_escalations.get(row.effect_id)
                if row.status is EscalationStatus.OPEN:
                    self.open_escalations[row.effect_id] = row
                elif current and current.id == row.id:
                    del self.open_escalations[row.effect_id]

    def _index_effect(self, effect: Effect) -> None:
        name, fate = effect.id, effect.fate
        self.effects[name] = effect
        # An effect that lands late comes back without a lease, and stays out of the chains.
        provisional = effect.mode is Mode.EAGER and effect.leased
        linked = provisional or (effect.mode is Mode.EAGER and fate in LEFT_OVER)
        for key in effect.keys:
            self.on_key[key][name] = None
            _keep_if(self.leased[key], name, effect.leased)
            _keep_if(self.chains[key], name, linked)
        if effect.mode is not Mode.CORRECTIVE:
            for branch_id in (effect.branch_id, *effect.holders):
                if name not in self.involving[branch_id]:
                    self.involving[branch_id][name] = None
                    for key in effect.keys:
                        self.branch_on_key[branch_id, key][name] = None
        for call_id in effect.holders.values():
            self.by_call[call_id] = name
        for branch_id, origin in effect.origins.items():
            self.by_origin[branch_id, origin, effect.digest] = name
        queued = fate is Fate.QUEUED
        _keep_if(self.provisional[effect.branch_id], name, provisional)
        _keep_if(self.staged[effect.branch_id], name, queued and effect.mode is Mode.STAGED)
        correcting = queued and effect.mode is Mode.CORRECTIVE
        _keep_if(self.unresolved, name, fate is Fate.STRAY or correcting or effect.dispute is not None)
        _keep_if(self.running, name, effect.running)
        _keep_if(self.due, name, effect.due_at is not None)
        _keep_if(self.busy, name, effect.step is not None and not effect.stalled)
        _keep_if(self.proposing, name, effect.step is Step.PROPOSE and not effect.running)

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
    def winner(self) -> Branch | None:
        """The selected branch, unless a report has since failed the request."""
        if self.run.winner is None:
            return None
        return next((branch for branch in self.branches.values() if branch.status is BranchStatus.WON), None)

    @property
    def winners_staged(self) -> Ids:
        winner = self.winner
        return self.staged[winner.id] if winner else {}
