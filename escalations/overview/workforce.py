"""Who can run a tool's steps, what holds them back, and what is waiting for them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from effects.core.dispatch import Offer
from effects.models import Tool, ToolControl, Worker
from effects.store import uptime
from escalations.overview.following import rows

# Hops from tool to tool along the index `effect_work`, so that its cost does not grow with the backlog.
_OLDEST_DUE = """
    WITH RECURSIVE busy (tool) AS (
        SELECT min(tool) FROM effects_effect WHERE step IS NOT NULL
        UNION ALL
        SELECT (SELECT min(tool) FROM effects_effect WHERE step IS NOT NULL AND tool > busy.tool)
        FROM busy WHERE tool IS NOT NULL
    )
    SELECT tool, version, signature, run_id, due_at FROM effects_effect WHERE id IN (
        SELECT (
            SELECT id FROM effects_effect WHERE step IS NOT NULL AND tool = busy.tool AND due_at <= %s
            ORDER BY due_at LIMIT 1
        ) FROM busy
    )
"""


class Backlog(NamedTuple):
    """A tool's step that has been due for longest."""

    version: int
    signature: str
    run_id: str
    since: datetime


class ToolState(NamedTuple):
    name: str
    versions: list[int]
    """Those that a live worker has."""
    control: ToolControl
    backlog: Backlog | None
    unserved: str | None
    """Why no live worker can take its backlog."""


@dataclass
class Workforce:
    workers: list[Worker]
    controls: dict[str, ToolControl]

    @classmethod
    def now(cls) -> "Workforce":
        return cls(list(Worker.objects.live().order_by("name")), ToolControl.objects.in_bulk())

    @cached_property
    def versions(self) -> defaultdict[str, set[int]]:
        versions = defaultdict(set)
        for worker in self.workers:
            for tool, accepted in worker.tools.items():
                versions[tool].update(accepted)
        return versions

    @cached_property
    def _offers(self) -> list[Offer]:
        return [
            Offer(worker.name, worker.tools, 0, signatures={tool: tuple(s) for tool, s in worker.signatures.items()})
            for worker in self.workers
        ]

    def clashes(self) -> list[list[str]]:
        """The signatures of each tool that live workers declare differently under one name and version."""
        declared = defaultdict(set)
        for offer in self._offers:
            for tool, (version, signature) in offer.signatures.items():
                declared[tool, version].add(signature)
        return [sorted(signatures) for _, signatures in sorted(declared.items()) if len(signatures) > 1]

    @property
    def everything(self) -> ToolControl:
        return self.control(ToolControl.EVERY_TOOL)

    def control(self, tool: str) -> ToolControl:
        return self.controls.get(tool) or ToolControl(name=tool)

    def cap(self, tool: str) -> int | None:
        return min(filter(None, (self.control(tool).cap, self.everything.cap)), default=None)

    def obstacle(self, tool: str, version: int, signature: str) -> str | None:
        if self.everything.paused:
            return "every tool is paused"
        if self.control(tool).paused:
            return "the tool is paused"
        return self._unserved(tool, version, signature)

    def _unserved(self, tool: str, version: int, signature: str) -> str | None:
        if version not in self.versions[tool]:
            return f"no live worker has version {version} of it"
        if any(offer.handles(tool, version, signature) for offer in self._offers):
            return None
        others = " and ".join(sorted({offer.signature(tool, version) for offer in self._offers} - {""}))
        return f"its caller declared {signature}, but live workers have {others}"

    def tools(self) -> list[ToolState]:
        backlogs = {
            tool: Backlog(version, signature, run_id, datetime.fromtimestamp(due_at, UTC))
            for tool, version, signature, run_id, due_at in rows(_OLDEST_DUE, [uptime.database_time()])
        }
        names = {*Tool.objects.values_list("name", flat=True), *self.versions, *self.controls, *backlogs}
        unserved = {tool: self._unserved(tool, due.version, due.signature) for tool, due in backlogs.items()}
        return [
            ToolState(name, sorted(self.versions[name]), self.control(name), backlogs.get(name), unserved.get(name))
            for name in sorted(names - {ToolControl.EVERY_TOOL})
        ]
