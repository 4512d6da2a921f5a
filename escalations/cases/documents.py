"""An escalation as JSON: for the API, and for the record of what a person saw. Payloads are masked as stored."""

import json
from datetime import datetime
from typing import Any

from django.conf import settings
from django.urls import reverse
from pydantic import BaseModel, Field

from effects.core.notes import readable
from effects.core.words import Action, Cause, EscalationStatus, Fate, Finding, Outcome
from effects.models import Escalation
from escalations.cases import history, story
from escalations.models.decisions import Decision, Note


class EscalatedEffect(BaseModel):
    id: str
    branch: str
    tool: str
    version: int
    args: dict[str, Any]
    keys: list[str]
    issued_at: datetime | None
    settles_at: datetime | None = Field(description="Until then, an attempt with no known outcome may still land.")
    outcome: Outcome
    fate: Fate
    result: Any
    finding: Finding | None
    observed: Any
    error: str


class EscalationState(BaseModel):
    """All that a decision rests on."""

    id: str
    revision: int
    status: EscalationStatus
    cause: Cause
    summary: str
    winner: str | None
    effect: EscalatedEffect
    corrective: dict[str, Any] | None
    approvers: list[str] = Field(description="Who has approved this corrective so far.")
    actions: list[Action]


class EscalationOut(EscalationState):
    url: str
    run_id: str
    scope: str
    working: bool = Field(description="Something is under way that may settle it.")
    assignee: str | None
    opened_at: datetime
    resolved_at: datetime | None
    resolution: str


class DecisionOut(BaseModel):
    action: Action
    revision: int
    by: str
    at: datetime
    note: str
    corrective: dict[str, Any] | None
    saw: dict[str, Any]


class NoteOut(BaseModel):
    by: str
    at: datetime
    text: str


class EscalationInFull(EscalationOut):
    decisions: list[DecisionOut] = Field(description=f"The latest {history.ENTRIES_READ}, oldest first.")
    notes: list[NoteOut] = Field(description=f"The latest {history.ENTRIES_READ}, oldest first.")


def value(payload: str | None) -> Any:
    return json.loads(readable(payload))


def state(case: Escalation) -> EscalationState:
    effect = case.effect
    shown = {name: getattr(effect, name) for name in EscalatedEffect.model_fields if name != "branch"}
    shown |= {name: value(shown[name]) for name in ("args", "result", "observed")}
    return EscalationState.model_validate(
        {name: getattr(case, name) for name in ("id", "revision", "status", "cause", "approvers", "actions")}
        | {
            "summary": str(story.headline(case)),
            "winner": case.run.winner,
            "effect": shown | {"branch": vars(case)["branch_name"]},
            "corrective": value(effect.proposal),
        }
    )


def escalation(case: Escalation) -> EscalationOut:
    rest = EscalationOut.model_fields.keys() - EscalationState.model_fields.keys() - {"url"}
    url = settings.QUIESCE_PUBLIC_URL + reverse("escalation", args=[case.id])
    return EscalationOut(**dict(state(case)), **{name: getattr(case, name) for name in rest}, url=url)


def decision(record: Decision) -> DecisionOut:
    fields = {name: getattr(record, name) for name in DecisionOut.model_fields}
    return DecisionOut(**fields | {"corrective": value(record.corrective), "saw": value(record.saw)})


def note(record: Note) -> NoteOut:
    return NoteOut.model_validate(record, from_attributes=True)


def in_full(case: Escalation) -> EscalationInFull:
    return EscalationInFull(
        **dict(escalation(case)),
        decisions=[decision(record) for record in reversed(history.decisions(case))],
        notes=[note(record) for record in reversed(history.notes(case))],
    )
