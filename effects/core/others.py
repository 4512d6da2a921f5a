"""What a check or an undo is shown of the run's other calls on its keys.

Ten thousand holds on one key would cost a hundred million copies if each undo got its own list. Each key has a log that
only grows instead, so its length at the claim is a snapshot, which a worker's thread can read later or not at all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from effects.core.rows import Effect
from effects.core.words import Fate, Outcome


class Other(NamedTuple):
    """Another of the run's calls on the same keys. Its payloads are unmasked JSON."""

    id: str
    branch: str
    tool: str
    args: str | None
    outcome: Outcome
    fate: Fate
    result: str | None
    undo_result: str | None
    secrets: set[str]

    @classmethod
    def of(cls, call: Effect, branch: str) -> "Other":
        args, result, undo_result = call.unmasked("args"), call.unmasked("result"), call.unmasked("undo_result")
        return cls(call.id, branch, call.tool, args, call.outcome, call.fate, result, undo_result, call.redacted())


class Log(NamedTuple):
    entries: list[tuple[int, Other | None]]  # By `seq`; the last for a call stands. None if it is not to be shown.
    behind: set[int]  # The calls, by `seq`, that have changed since their last entry.


class Others(Iterable[Other]):
    """The calls as they were when this was made, oldest first."""

    def __init__(self, logs: Iterable[Log], without: Effect) -> None:
        self._snapshots, self._without = [(log.entries, len(log.entries)) for log in logs], without.seq

    def __iter__(self) -> Iterator[Other]:
        latest = dict(entry for entries, length in self._snapshots for entry in entries[:length])
        yield from (other for seq in sorted(latest) if seq != self._without and (other := latest[seq]))
