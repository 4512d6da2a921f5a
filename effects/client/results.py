"""What a run came to, and what selecting a branch would come to."""

import json
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from effects.client.errors import NotCommitted
from effects.client.outcomes import describe
from effects.core.answers import Described, EffectView, Previewed
from effects.core.words import Fate, Outcome, Status

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Recorded:
    """An effect as the ledger shows it: `args` and `result` are plain JSON, with redacted values masked."""

    id: str
    branch: str
    tool: str
    args: dict[str, Any]
    keys: list[str]
    outcome: Outcome
    fate: Fate
    result: Any
    error: str


def _recorded(views: list[EffectView]) -> list[Recorded]:
    return [
        Recorded(
            view.id,
            view.branch,
            view.tool,
            json.loads(bytes(view.args)),
            view.keys,
            view.outcome,
            view.fate,
            json.loads(bytes(view.result)),
            view.error,
        )
        for view in views
    ]


@dataclass(slots=True)
class Result(Generic[T]):
    run_id: str
    status: Status
    reason: str
    winner: str | None
    winner_committed: bool
    leftovers: list[Recorded]
    """What the run has left in the world that it should not have, or that still waits for a person."""
    staged: list[Recorded]
    """The winner's staged calls, with their results once issued."""
    url: str
    preferred: str | None = None
    """From `race`: the branch that would have won, if the ledger refused to select it."""
    passed_over: str = ""
    """Why it was refused."""
    errors: dict[str, BaseException] = field(default_factory=dict)
    """From `race`: why each branch failed or could not be selected, by name."""
    returned: tuple[T] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, run: Described, ledger_url: str) -> "Result[Any]":
        leftovers, staged, url = _recorded(run.leftovers), _recorded(run.staged), f"{ledger_url}/runs/{run.run}/"
        ending = run.status, run.reason, run.winner, run.winner_committed
        return cls(run.run, *ending, leftovers, staged, url, run.preferred, run.passed_over)

    @property
    def value(self) -> T:
        """What the winner of a `race` returned. Raises unless it committed, so nobody acts on a plan that did not."""
        if not self.winner_committed:
            cause = next(iter(self.errors.values()), None) if self.winner is None else None
            reasons = self.reason + (f"; the first failed with {describe(cause)}" if cause else "")
            why = f": {reasons.rstrip('.')}" if reasons else ""
            raise NotCommitted(f"The run is {self.status}, so it has no value{why}. See {self.url}") from cause
        if self.returned is None:
            raise NotCommitted("Values are not stored, so only the `race` call that picked the winner has one.")
        return self.returned[0]


@dataclass(frozen=True, slots=True)
class Preview:
    keep: list[Recorded]
    undo: list[Recorded]
    issue: list[Recorded]
    escalate: list[Recorded]
    stale: list[str]
    """The keys whose reads would make the ledger refuse this branch."""

    @classmethod
    def of(cls, answer: Previewed) -> "Preview":
        groups = (answer.keep, answer.undo, answer.issue, answer.escalate)
        keep, undo, issue, escalate = map(_recorded, groups)
        return cls(keep, undo, issue, escalate, answer.stale)
