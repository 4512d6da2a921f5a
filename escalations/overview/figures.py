"""What is counted for a span of time."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field

MINUTE, HOUR, DAY, ALL_TIME = 60, 3600, 86_400, 0
KEPT_FOR = {MINUTE: 2 * HOUR, HOUR: 2 * DAY, DAY: 60 * DAY}
UNDO_BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
"""Seconds. `Figures.undo_latency` counts undos by the first bound that they met, or as "+Inf"."""


class Figures(Struct, omit_defaults=True):
    """Keys of several words are joined by spaces, with the tool's name last."""

    endings: dict[str, int] = field(default_factory=dict)
    effects: int = 0
    """Of the runs that ended."""
    undos: dict[str, int] = field(default_factory=dict)
    """Attempts, as done, refused or failed."""
    refusals: int = 0
    opened: int = 0
    resolved: int = 0
    resolving_seconds: float = 0
    longest_open_since: float | None = None
    """When the oldest of the resolved escalations had opened."""
    refusals_by_tool: dict[str, int] = field(default_factory=dict)
    """By budget and tool."""

    # Only for all time.
    effects_by_tool: dict[str, int] = field(default_factory=dict)
    """By outcome, fate and tool."""
    undo_latency: dict[str, int] = field(default_factory=dict)
    undo_seconds: float = 0

    @classmethod
    def parse(cls, text: str) -> "Figures":
        return msgspec.json.decode(text, type=cls)

    @classmethod
    def sum(cls, spans: Iterable["Figures"]) -> "Figures":
        total = cls()
        for span in spans:
            total.add(span)
        return total

    def add(self, other: "Figures") -> None:
        for name in self.__struct_fields__:
            mine, theirs = getattr(self, name), getattr(other, name)
            if not theirs:
                continue
            if isinstance(theirs, dict):
                for key, count in theirs.items():
                    mine[key] = mine.get(key, 0) + count
            elif name == "longest_open_since":
                self.longest_open_since = min(mine or theirs, theirs)
            else:
                setattr(self, name, mine + theirs)

    @property
    def runs(self) -> int:
        return sum(self.endings.values())

    @property
    def effects_a_run(self) -> float | None:
        return self.effects / self.runs if self.runs else None

    @property
    def undo_success(self) -> float | None:
        return self.undos.get("done", 0) / sum(self.undos.values()) if self.undos else None

    @property
    def time_to_resolve(self) -> float | None:
        return self.resolving_seconds / self.resolved if self.resolved else None
