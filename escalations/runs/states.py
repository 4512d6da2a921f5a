"""The one word for where an effect stands, as the picture, the table and the command line say it."""

from typing import Any

from django.db.models import Case, F, Q, QuerySet, TextField, Value, When

from effects.core.words import UNSETTLED, Fate, Mode, Outcome, Step
from effects.models import Effect, Run

TONES = {
    "unknown": "warn",
    "stray": "bad",
    "left over": "bad",
    "failed": "bad",
    "skipped": "warn",
    "in flight": "info",
    "undoing": "info",
    "standing": "info",
    "staged": "info",
    "queued": "info",
    "corrected": "info",
    "kept": "good",
    "shared": "info",
    "undone": "plain",
    "fixed": "plain",
    "absent": "plain",
    "dropped": "plain",
    "withdrawn": "plain",
}
"""Every state, most in need of attention first."""

_in_doubt = Q(outcome=Outcome.ISSUED_UNKNOWN, fate__in=UNSETTLED)
_STATE = Case(
    When(_in_doubt & Q(running=True, step=Step.ISSUE, overdue=False), then=Value("in flight")),
    When(_in_doubt, then=Value("unknown")),
    When(fate=Fate.STRAY, running=True, step=Step.UNDO, then=Value("undoing")),
    When(fate=Fate.QUEUED, mode=Mode.STAGED, then=Value("staged")),
    When(fate=Fate.LEFTOVER, then=Value("left over")),
    default=F("fate"),
    output_field=TextField(),
)


def effects_of(run: Run) -> QuerySet[Any]:
    """In the order they were recorded, each with its `state`."""
    return Effect.objects.filter(run=run).annotate(state=_STATE).defer("secrets").order_by("seq")
