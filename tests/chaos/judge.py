"""Holds the ledger's endings against the service's log, and against what each branch was planned to do."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.service import THIRD_PARTY


class Ending(NamedTuple):
    """What the ledger says of a request. Its status is "never stored" if it has no run."""

    status: str
    winner: str | None = None
    winner_committed: bool = False
    leftovers: frozenset[str] = frozenset()


class Violation(NamedTuple):
    kind: str
    request: int
    detail: str


NEVER_STORED = Ending("never stored")
CLEAN = ("committed", "aborted", NEVER_STORED.status)
FINAL = (*CLEAN, "corrected", "partial")


def judge(plans, endings, log, told):
    """`endings` and `told` are by request."""
    entries = defaultdict(list)
    for entry in log:
        entries[entry.request].append(entry)
    return [
        Violation(kind, plan.request, detail)
        for plan in plans
        for kind, detail in _faults(plan, endings[plan.request], entries[plan.request], told.get(plan.request))
    ]


def _faults(plan, ending, entries, told):
    yield from _wrong_changes(entries)
    if ending.status not in FINAL:
        yield "stuck", f"it is {ending.status}"
        return
    if told and ending.winner != told:
        yield "forgotten selection", f"the agent was told that {told} won, and the ledger says {ending.winner}"
    if ending.status not in CLEAN and not plan.may_need_a_person:
        yield "needless report", f"it ended {ending.status}, though all of it could be checked and undone"

    undone = {entry.removed for entry in entries}
    applied = {entry.effect: entry.call for entry in entries if entry.op == "apply"}
    unlisted = Counter(call for effect, call in applied.items() if effect not in undone | ending.leftovers)
    wanted = Counter(step.call for step in plan.branches[ending.winner]) if ending.winner_committed else Counter()
    for call in unlisted - wanted:
        yield "doubled" if call in wanted else "orphan", f"{call} stands, and the run is {ending.status}"
    if ending.status == "committed":
        for call in wanted - unlisted:
            yield "winner's change missing", f"{call} does not stand"
        yield from _out_of_order(entries)


def _wrong_changes(entries):
    for (op, effect), times in Counter((entry.op, entry.effect) for entry in entries).items():
        if times > 1:
            yield "doubled", f"{op} {effect} arrived {times} times"
    for entry in entries:
        if entry.op == "undo" and entry.removed != entry.effect:
            kind = "third party's change undone" if entry.removed == THIRD_PARTY else "another change undone"
            yield kind, f"the undo of {entry.effect} removed {entry.removed}"


def _out_of_order(entries):
    notified = False
    for entry in entries:
        if notified and entry.op == "undo":
            yield "winner before losers", f"{entry.call} was undone after the winner's staged call"
        notified |= entry.call[0] == "notify"
