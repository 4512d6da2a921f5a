"""Finding reports."""

from datetime import datetime
from functools import cache
from typing import Any

import msgspec
from django.db.models import Exists, OuterRef, QuerySet, Subquery

from effects.core.reports import Ending, PartialEffectsReport
from effects.models import Escalation, Event

_REPORTS = Event.objects.filter(type="run.partial_effects")


class LeftoverSummary(msgspec.Struct):
    tool: str
    decided_by: str


class Summary(Ending):
    """As much of a report as a list shows."""

    version: int
    written_at: datetime
    leftovers: list[LeftoverSummary]

    @property
    def tools(self) -> list[str]:
        return sorted({leftover.tool for leftover in self.leftovers})

    @property
    def deciders(self) -> list[str]:
        return sorted({leftover.decided_by for leftover in self.leftovers} - {""})


def latest(before: int | None = None) -> QuerySet[Event]:
    """The last version of each run's report, newest first, from the one after the event `before`."""
    later = _REPORTS.filter(run=OuterRef("run"), id__gt=OuterRef("id"))
    found = _REPORTS.exclude(Exists(later)).order_by("-at", "-id")
    if before is None:
        return found
    at = Subquery(_REPORTS.filter(id=before).values("at"))
    return found.filter(at__lte=at).exclude(at=at, id__gte=before)


def versions(run_id: str) -> QuerySet[Event]:
    """Version 1 first."""
    return _REPORTS.filter(run=run_id).order_by("id")


def text(run_id: str, version: int | None = None) -> str | None:
    """One version's JSON, byte for byte as it was announced. By default, the last."""
    found = versions(run_id).values_list("data", flat=True)
    if version is None:
        return found.last()
    return found[version - 1] if 1 <= version <= found.count() else None


def decisions(run_id: str, version: int) -> list[dict[str, Any]]:
    """What people had decided by the time that version was written."""
    written = versions(run_id).values_list("id", flat=True)[version - 1]
    decided = Event.objects.filter(run=run_id, type="escalation.decided", id__lt=written).order_by("id")
    tools = dict(Escalation.objects.filter(run=run_id).values_list("effect", "tool"))
    rows = decided.values_list("at", "subject", "data")
    return [{"at": at, "tool": tools.get(effect), **msgspec.json.decode(data)} for at, effect, data in rows]


@cache
def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(PartialEffectsReport)}
