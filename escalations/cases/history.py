"""What has happened to an escalation's effect, with what people did and said, newest first."""

import json
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from django.db.models import Q

from effects.core.rows import Proposal
from effects.core.words import Action, Finding, Outcome
from effects.models import Effect, Escalation, Event
from escalations import correctives
from escalations.cases.story import CAUSES
from escalations.models.decisions import Decision, Note

ENTRIES_READ = 50

DEEDS = {
    Action.CHECK: "asked for a check",
    Action.RETRY: "asked for a retry",
    Action.PROPOSE: "proposed a corrective",
    Action.APPROVE: "approved the corrective",
    Action.REJECT: "rejected the corrective",
    Action.HAPPENED: "recorded that it happened",
    Action.NEVER_HAPPENED: "recorded that it never happened",
    Action.FIXED: "recorded that it was fixed by hand",
    Action.SKIP: "chose to skip a staged call",
    Action.KEEP: "kept it for the winner",
    Action.COMMIT: "let the winner commit despite it",
    Action.REPORT: "reported it",
}
ENDED = {
    Outcome.ISSUED_OK: "succeeded",
    Outcome.ISSUED_ERR: "was turned down by the far side",
    Outcome.ISSUED_UNKNOWN: "ended with no clear answer",
    Outcome.NOT_ISSUED: "was not sent",
}
_FINDINGS = {
    Finding.PRESENT: "A check found {call}'s effect in place",
    Finding.ABSENT: "A check found no trace of {call}",
    Finding.CHANGED: "A check found it changed",
    None: "A check could not tell",
}
_EVENTS = {
    "effect.staged": "{call} was staged",
    "effect.issued": "{call} was issued",
    "effect.shared": "Branch {branch} shared {call}",
    "effect.reported": "{call} {outcome}",
    "effect.checked": "",
    "undo.started": "A worker began to check and undo it",
    "undo.reported": "The undo {outcome}",
    "undo.refused": "The far side refused the undo",
    "attempt.lost": "An attempt was given up for dead",
    "escalation.opened": "Escalated: {cause}",
    "escalation.resolved": "Resolved",
    "run.selected": "Branch {winner} won",
    "run.aborting": "The run was left with no winner",
    "run.restored": "The ledger was restored from a backup",
}


@dataclass
class Entry:
    at: datetime
    text: str
    detail: str = ""
    by: str = ""
    decision: Decision | None = None
    times: int = 1

    @property
    def corrective(self) -> Proposal | None:
        return correctives.read(self.decision.corrective) if self.decision else None


def decisions(case: Escalation) -> list[Decision]:
    return list(case.decisions.order_by("-revision")[:ENTRIES_READ])


def notes(case: Escalation) -> list[Note]:
    return list(case.notes.order_by("-at")[:ENTRIES_READ])


def entries(case: Escalation, decided: list[Decision]) -> list[Entry]:
    answers = Effect.objects.filter(run=case.run_id, corrects=case.effect_id).values("id")
    relevant = Q(subject=case.effect_id) | Q(subject__in=answers) | Q(type__startswith="run.")
    events = Event.objects.filter(relevant, run=case.run_id, type__in=_EVENTS).order_by("-at", "-id")[:ENTRIES_READ]
    everything = [
        *_without_repeats([_entry(case, event) for event in events]),
        *(Entry(made.at, DEEDS[Action(made.action)], made.note, made.by, made) for made in decided),
        *(Entry(note.at, "left a note", note.text, note.by) for note in notes(case)),
    ]
    return sorted(everything, key=lambda entry: entry.at, reverse=True)


def _entry(case: Escalation, event: Event) -> Entry:
    data: dict[str, Any] = json.loads(event.data) or {}
    wording = _EVENTS[event.type] or _FINDINGS[data["finding"]]
    text = wording.format(
        call="the call" if event.subject == case.effect_id else "the corrective",
        winner=case.run.winner,
        branch=data.get("branch"),
        outcome=ENDED.get(data.get("outcome", ""), "") + (", and said so late" if data.get("late") else ""),
        cause=CAUSES.get(data.get("cause", ""), "").lower(),
    )
    detail = "" if event.type.startswith("escalation.") else data.get("error") or data.get("reason") or ""
    if event.type == "effect.staged" and detail:
        text, detail = f"{text}, because {detail}", ""
    return Entry(event.at, text[0].upper() + text[1:], detail)


def _without_repeats(found: list[Entry]) -> list[Entry]:
    """An outage is one line, however many attempts it took."""
    starts = _EVENTS["undo.started"]
    told = (entry for index, entry in enumerate(found) if entry.text != starts or index == 0)
    runs = (list(same) for _, same in groupby(told, key=lambda entry: (entry.text, entry.detail)))
    return [Entry(same[0].at, same[0].text, same[0].detail, times=len(same)) for same in runs]
