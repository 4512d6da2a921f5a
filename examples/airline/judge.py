"""Compares what the service holds with what the winning trial wrote. It never asks the ledger."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

from .trials import REVERSIBLE, Call, Task

Holdings = dict[str, list[Call]]


@dataclass(frozen=True)
class Verdict:
    wrong: int
    """Writes that stand and are not the winner's, second copies of the winner's included."""
    missing: int
    """The winner's writes that do not stand."""
    spoiled: int
    """Reservations whose final content is not what the winner left."""
    exact: bool
    """Each record has the winner's writes, in the winner's order, and no others."""


def judge(task: Task, held: Holdings) -> Verdict:
    wanted: Holdings = defaultdict(list)
    for call in task.winner.calls if task.winner else ():
        if not call.reads and not call.failed:
            wanted[call.record].append(call)
    stand, should_stand = _writes(held), _writes(wanted)
    return Verdict(
        wrong=(stand - should_stand).total(),
        missing=(should_stand - stand).total(),
        spoiled=len({name for name, _ in _reservations(held) ^ _reservations(wanted)}),
        exact=held == wanted,
    )


def _writes(holdings: Holdings) -> Counter[str]:
    return Counter(json.dumps(call.model_dump(), sort_keys=True) for calls in holdings.values() for call in calls)


def _reservations(holdings: Holdings) -> set[tuple[str, str]]:
    return {(name, calls[-1].result) for name, calls in holdings.items() if calls[-1].tool in REVERSIBLE}
