"""A run's events, each as a sentence."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from effects.models import Branch, Effect, Event, Run
from escalations.cases.history import DEEDS, ENDED
from escalations.cases.story import CAUSES
from escalations.runs.timeline import elapsed

_NAME_CHARS = 48


class Entry(NamedTuple):
    at: datetime
    after: str
    """The time since the run opened."""
    type: str
    effect_id: str | None
    text: str


def told(run: Run, events: Iterable[Event]) -> list[Entry]:
    events = list(events)
    branches = dict(Branch.objects.filter(run=run).values_list("id", "name"))
    effects = Effect.objects.only("tool", "branch", "keys").in_bulk({event.subject for event in events})
    entries = []
    for event in events:
        effect = effects.get(event.subject)
        subject = _named(effect, branches) if effect else branches.get(event.subject)
        data = json.loads(event.data)
        text = _sentence(event.type, subject, data) + (", late" if data.get("late") else "")
        detail = data.get("error") or data.get("note") or data.get("reason")
        after = elapsed((event.at - run.opened_at).total_seconds())
        entries.append(
            Entry(event.at, after, event.type, effect.id if effect else None, f"{text}: {detail}" if detail else text)
        )
    return entries


def _named(effect: Effect, branches: dict[str, str]) -> str:
    key = f" on {_short(effect.keys[0])}" if effect.keys else ""
    return f"{_short(effect.tool)}{key} (branch {_short(branches.get(effect.branch_id, ''))})"


def _short(name: str) -> str:
    return name if len(name) <= _NAME_CHARS else f"{name[: _NAME_CHARS - 1]}…"


def _sentence(kind: str, subject: str | None, data: dict[str, Any]) -> str:
    match kind:
        case "run.opened":
            return "The run opened"
        case "run.selected":
            return f"Branch {subject} was selected"
        case "run.aborting":
            return "The run began to abort"
        case "run.waiting":
            keys = data["keys"]
            return f"The winner began to wait for {', '.join(keys[:5])}{' and more' * (len(keys) > 5)}"
        case "run.restored":
            return "The ledger was restored from a backup"
        case "run.partial_effects":
            return f"Version {data['version']} of the report was written"
        case "run.finished":
            return f"The run ended {data['status']}"
        case "budget.refused":
            return f"Branch {subject} was refused {data['tool']}, as {data['budget']} was used up"
        case "effect.issued":
            return f"{subject} was issued by {data['by']}"
        case "effect.staged":
            return f"{subject} was staged"
        case "effect.shared":
            return f"Branch {data['branch']} shared {subject}"
        case "effect.reported":
            return f"{subject} {ENDED[data['outcome']]}"
        case "effect.checked":
            return f"A check found {subject} {data['finding']}" if data["finding"] else f"A check of {subject} failed"
        case "attempt.lost":
            return f"The {data['step']} step for {subject} was lost"
        case "undo.started":
            return f"{data['by']} began to check and undo {subject}"
        case "undo.reported":
            return f"The undo of {subject} {ENDED[data['outcome']]}"
        case "undo.refused":
            return f"The undo of {subject} was refused"
        case "escalation.opened":
            return f"{subject} was escalated ({CAUSES[data['cause']].lower()})"
        case "escalation.decided":
            return f"{data['by']} {DEEDS[data['action']]}, for {subject}"
        case "escalation.resolved":
            return f"The escalation of {subject} closed as {data['resolution']}"
    return f"{kind} {subject or ''}".rstrip()
