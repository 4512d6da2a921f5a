"""Reading one escalation and what surrounds it. Every list is bounded."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from django.db import connection
from django.db.models import Count, F, Q, QuerySet, TextField
from django.db.models.functions import Cast

from effects.core.errors import NotFound
from effects.core.values import branch_id, storable
from effects.core.words import BranchStatus, EscalationStatus, Fate, Mode
from effects.models import Effect, Escalation, Tool
from escalations import correctives

CALLS_SHOWN = 50
_WAITERS_READ = 1000

# `matters_until` lets the join use the index on keys.
_WAITERS = """
    SELECT held.run_id, run.id, run.name, waiter.key
    FROM effects_lease held CROSS JOIN effects_lease waiter CROSS JOIN effects_run run
    WHERE held.run_id IN ({runs}) AND held.status = 'held'
    AND waiter.key = held.key AND waiter.scope = held.scope AND waiter.matters_until >= held.matters_until
    AND waiter.status = 'awaited' AND waiter.run_id <> held.run_id AND run.id = waiter.run_id
    LIMIT {limit}
"""


@dataclass
class Waiting:
    """What cannot go on until a run does."""

    staged: int = 0
    runs: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Each waiting run's name and the key that it waits for, by its id."""


def cases(scope: str | None = None) -> QuerySet[Escalation]:
    """With their effect and run in the same query, so that all three are of one moment."""
    visible = Escalation.objects.all() if scope is None else Escalation.objects.filter(scope=scope)
    return visible.select_related("effect", "run").annotate(
        assignee=F("claim__assignee"), branch_name=F("effect__branch__name")
    )


def get(case_id: str, scope: str | None = None) -> Escalation:
    case_id = storable(case_id)
    try:
        return cases(scope).get(id=case_id)
    except Escalation.DoesNotExist:
        raise NotFound(f"There is no escalation {case_id}.") from None


def is_open(case: Escalation) -> bool:
    return case.status == EscalationStatus.OPEN


def tools_involved(case: Escalation) -> list[str]:
    proposal = correctives.read(case.effect.proposal)
    return [case.tool, proposal.tool] if proposal else [case.tool]


def tool_names() -> list[str]:
    return list(Tool.objects.order_by("name").values_list("name", flat=True).distinct())


def waiting_on(run_ids: Collection[str]) -> dict[str, Waiting]:
    waiting: dict[str, Waiting] = defaultdict(Waiting)
    if not run_ids:
        return waiting
    staged = Effect.objects.filter(run__in=run_ids, mode=Mode.STAGED, fate=Fate.QUEUED, branch__status=BranchStatus.WON)
    for run_id, count in staged.values_list("run").annotate(Count("id")):
        waiting[run_id].staged = count
    with connection.cursor() as cursor:
        cursor.execute(_WAITERS.format(runs=", ".join(["%s"] * len(run_ids)), limit=_WAITERS_READ), list(run_ids))
        for holder, waiter, name, key in cursor.fetchall():
            waiting[holder].runs[waiter] = name, key
    return waiting


def _winners(case: Escalation) -> QuerySet[Effect]:
    winner = branch_id(case.run_id, case.run.winner or "")
    asked_for = Q(branch=winner, mode=Mode.STAGED) | Q(holders__has_key=winner)
    calls = Effect.objects.filter(asked_for, run=case.run_id).exclude(fate=Fate.WITHDRAWN)
    return calls.only("tool", "args", "keys", "fate", "outcome", "traits").order_by("seq")


def winners_calls_on_same_keys(case: Escalation) -> list[Effect]:
    # SQLite keeps JSON with escapes, and PostgreSQL without.
    spellings = {json.dumps(key, ensure_ascii=escaped) for key in case.effect.keys for escaped in (True, False)}
    mentions = reduce(or_, (Q(listed__contains=spelling) for spelling in spellings), Q())
    calls = _winners(case).alias(listed=Cast("keys", TextField())).filter(mentions).exclude(id=case.effect_id)
    return [call for call in calls[:CALLS_SHOWN] if set(call.keys) & set(case.effect.keys)]


def winners_unsettled_calls(case: Escalation) -> list[Effect]:
    """Those still to be issued, and those that would be undone if the request failed."""
    return list(_winners(case).filter(fate__in=(Fate.QUEUED, Fate.STANDING))[: CALLS_SHOWN + 1])


def winners_kept_calls(case: Escalation) -> list[Effect]:
    return list(_winners(case).filter(fate=Fate.KEPT)[:CALLS_SHOWN]) if case.run.committed_at else []


def corrective_under_way(case: Escalation) -> Effect | None:
    return Effect.objects.filter(id=case.effect.corrective_id or "").first()


def case_of_corrective(case: Escalation) -> str | None:
    """A corrective that is in doubt has an escalation of its own, which this one waits for."""
    own = Escalation.objects.filter(run=case.run_id, effect=case.effect.corrective_id, status=EscalationStatus.OPEN)
    return own.values_list("id", flat=True).first() if case.effect.corrective_id else None
