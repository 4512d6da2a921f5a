"""`GET /runs/{id}`."""

import json
from datetime import datetime
from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Field, Router, Schema
from pydantic import BeforeValidator

from effects.api import problems
from effects.api.auth import Bearer, token_of
from effects.core.errors import NotFound
from effects.core.notes import readable
from effects.core.values import storable
from effects.core.words import BranchStatus, Cause, EscalationStatus, Fate, Loss, Mode, Outcome, Status
from effects.models import Run

router = Router(tags=["runs"])

Stored = Annotated[
    Any, BeforeValidator(lambda text: json.loads(readable(text))), Field(description="Any JSON, masked.")
]


class BranchOfRun(Schema):
    id: str
    name: str
    status: BranchStatus
    loss: Loss | None


class EffectOfRun(Schema):
    id: str
    branch: str
    tool: str
    version: int
    args: Stored
    keys: list[str]
    mode: Mode
    outcome: Outcome
    fate: Fate
    result: Stored
    error: str
    issued_at: datetime | None
    held_by: list[str] = Field(description="The branches that were given its result.")


class EscalationOfRun(Schema):
    id: str
    effect: str
    cause: Cause
    status: EscalationStatus
    revision: int
    corrective: Stored


class RunInFull(Schema):
    id: str
    name: str
    key: str | None
    scope: str
    labels: dict[str, str]
    status: Status
    reason: str
    winner: str | None
    winner_committed: bool
    opened_at: datetime
    ended_at: datetime | None
    branches: list[BranchOfRun]
    effects: list[EffectOfRun]
    escalations: list[EscalationOfRun]


@router.get("/runs/{run_id}", auth=Bearer(), response=problems.responses(RunInFull, 404))
def get_run(request: HttpRequest, run_id: str) -> dict[str, Any]:
    """A run with its branches, effects and escalations."""
    scope, run_id = token_of(request).scope, storable(run_id)
    run = Run.objects.filter(id=run_id).first()
    if run is None or scope not in (None, run.scope):
        raise NotFound(f"There is no run {run_id}.")
    # Read from the leaves up, so that whatever a row refers to has been written by the time it is looked for.
    cases = list(run.escalations.order_by("opened_at").values("id", "effect", "cause", "status", "revision"))
    columns = EffectOfRun.model_fields.keys() - {"held_by"}
    effects = list(run.effects.order_by("seq").values(*columns, "holders", "proposal"))
    branches = list(run.branches.order_by("index", "opened_at").values(*BranchOfRun.model_fields))
    names = {branch["id"]: branch["name"] for branch in branches}
    proposals = {effect["id"]: effect["proposal"] for effect in effects}
    return vars(run) | {
        "branches": branches,
        "effects": [
            effect | {"branch": names[effect["branch"]], "held_by": sorted(names[name] for name in effect["holders"])}
            for effect in effects
        ],
        "escalations": [case | {"corrective": proposals[case["effect"]]} for case in cases],
    }
