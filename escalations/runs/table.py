"""The table of a run's effects."""

from typing import Any

from django.db.models import Case, F, Q, QuerySet, When
from django.db.models.functions import Length
from django.db.models.lookups import LessThan

from effects.models import Run
from escalations.cases.story import OUTCOMES
from escalations.runs.states import TONES, effects_of

_COLUMNS = ("id", "branch", "holders", "tool", "keys", "mode", "outcome", "state", "error")
_ARGUMENT_CHARS = 20_000  # Larger arguments are shown on their effect's own page.


def ids(run: Run, branch_id: str, state: str) -> QuerySet[Any]:
    """As in the picture, a branch's effects include those that it shared."""
    wanted = Q(state=state) if state else Q()
    if branch_id:
        wanted &= Q(branch=branch_id)
        if state in ("", "shared"):
            wanted |= Q(holders__has_key=branch_id) & ~Q(branch=branch_id)
    return effects_of(run).filter(wanted).values_list("id", flat=True)


def rows(run: Run, effect_ids: list[str], branch_names: dict[str, str]) -> list[dict[str, Any]]:
    short_args = Case(When(LessThan(Length("args"), _ARGUMENT_CHARS), then=F("args")))
    return [
        {
            **row,
            "branch": branch_names.get(row["branch"]),
            "sharers": sorted(branch_names.get(name, "") for name in row["holders"] if name != row["branch"]),
            "outcome": OUTCOMES[row["outcome"]],
            "tone": TONES[row["state"]],
        }
        for row in effects_of(run).filter(id__in=effect_ids).values(*_COLUMNS, short_args=short_args)
    ]
