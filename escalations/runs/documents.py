"""A run as plain data, for the command line. Redacted values are masked."""

from typing import Any

from django.conf import settings
from django.urls import reverse
from msgspec import Raw

from effects.core.notes import readable
from effects.models import Run
from escalations.runs import history
from escalations.runs.states import effects_of
from escalations.runs.waits import waits_of

_RUN = ("id", "name", "key", "scope", "labels", "status", "reason", "winner", "winner_committed", "effects_used")
_EFFECT = ("id", "tool", "version", "keys", "mode", "state", "outcome", "fate", "error", "issued_at", "resolved_at")
_ESCALATION = ("id", "effect_id", "cause", "status", "revision", "opened_at", "resolved_at")


def summary(run: Run) -> dict[str, Any]:
    columns = {name: getattr(run, name) for name in (*_RUN, "opened_at", "ended_at")}
    return {**columns, "url": _url(reverse("run", args=[run.id]))}


def whole(run: Run, with_history: bool) -> dict[str, Any]:
    branches = list(run.branches.order_by("index", "opened_at").values("id", "name", "status", "loss"))
    names = {branch["id"]: branch["name"] for branch in branches}
    effects = [
        row | {"branch": names.get(row["branch"])} | {part: Raw(readable(row[part])) for part in ("args", "result")}
        for row in effects_of(run).values(*_EFFECT, "branch", "args", "result")
    ]
    document = summary(run) | {
        "preferred": run.preferred,
        "passed_over": run.passed_over,
        "waits": [{"on": wait.on, "text": wait.text, "at": wait.at, "url": _url(wait.path)} for wait in waits_of(run)],
        "branches": branches,
        "effects": effects,
        "escalations": list(run.escalations.order_by("opened_at").values(*_ESCALATION)),
    }
    if with_history:
        document["history"] = [entry._asdict() for entry in history.told(run, run.events.order_by("id"))]
    return document


def _url(path: str) -> str | None:
    return settings.QUIESCE_PUBLIC_URL + path if path else None
