"""Finding escalations. Each list is read from an index, and only one page of it is joined to anything."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast

from effects.core.errors import InvalidRequest
from effects.core.words import Action, Cause, EscalationStatus
from effects.models import Effect, Escalation, Run
from escalations.cases import queries as case_queries
from escalations.cases import story
from escalations.models.decisions import Claim
from escalations.paging import EXACT_TIME, Place, beyond
from escalations.runs import terms

NOBODY = "(nobody)"
PAGE = 20
BULK_ACTIONS = (Action.CHECK, Action.RETRY, Action.APPROVE, Action.REPORT)
SEARCHED_IN_PART = 200
"""How many of the newest cases a search reads through. Older ones are found by a whole key, name or value."""
_RUNS_A_TERM = 500
_COUNT_CAP = 1000

# Whether these may be acted on depends on something that only a look at each case can show, so never in bulk.
_NEED_A_LOOK = (Cause.RESTORED, Cause.RELIED_ON)
_CHANGE_THE_WORLD = {Action.APPROVE, Action.RETRY}


@dataclass(frozen=True)
class Filters:
    status: str = EscalationStatus.OPEN
    cause: str = ""
    tool: str = ""
    scope: str | None = None
    assignee: str = ""
    q: str = ""
    deep: bool = False
    """Search the text of every case, however long that takes."""

    @property
    def is_one_group(self) -> bool:
        return bool(self.cause and self.tool) and self.status == EscalationStatus.OPEN


@dataclass(frozen=True)
class Row:
    """A case, or the oldest of a group."""

    case: Escalation
    count: int
    opened_at: datetime
    held_up: str

    @property
    def cause(self) -> str:
        return story.CAUSES[self.case.cause]

    @property
    def bulk(self) -> list[Action]:
        offered = set(self.case.actions) - (set() if self.case.effect.proposal else {Action.APPROVE})
        offered -= _CHANGE_THE_WORLD if self.case.cause in _NEED_A_LOOK else set()
        return [action for action in BULK_ACTIONS if action in offered]


@dataclass(frozen=True)
class Page:
    cases: list[Escalation]
    after: str | None
    """Where the next page starts, if there is one."""


def matching(filters: Filters) -> QuerySet[Escalation]:
    found = Escalation.objects.filter(status=filters.status)
    if filters.cause:
        # The indexes have the cause as its urgency.
        found = found.filter(urgency=list(Cause).index(Cause(filters.cause)))
    if filters.tool:
        found = found.filter(tool=filters.tool)
    if filters.scope is not None:
        found = found.filter(scope=filters.scope)
    if filters.assignee == NOBODY:
        found = found.filter(claim__isnull=True)
    elif filters.assignee:
        found = found.filter(id__in=Claim.objects.filter(assignee=filters.assignee).values("escalation"))
    return _search(found, filters) if filters.q else found


def _search(found: QuerySet[Escalation], filters: Filters) -> QuerySet[Escalation]:
    runs = list(terms.having(filters.q).values_list("run_id", flat=True)[: _RUNS_A_TERM + 1])
    if filters.deep or len(runs) > _RUNS_A_TERM:
        return _mentioning(found, filters.q)
    newest = found.order_by("-opened_at", "-id").values("id")[:SEARCHED_IN_PART]
    in_part = _mentioning(Escalation.objects.filter(id__in=newest), filters.q)
    whole = Escalation.objects.filter(run__in=[*runs, filters.q.partition("-")[0]])
    return found.filter(id__in=list(in_part.values_list("id", flat=True).union(whole.values_list("id", flat=True))))


def _mentioning(cases: QuerySet[Escalation], text: str) -> QuerySet[Escalation]:
    """Subqueries, not joins, so that the database reads cases in order and stops when the page is full."""
    in_json = {json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    effect = Effect.objects.filter(id=OuterRef("effect")).alias(listed=Cast("keys", TextField()))
    run = Run.objects.filter(id=OuterRef("run")).alias(listed=Cast("labels", TextField()))
    return cases.filter(
        _contain(["id", "tool", "scope"], [text])
        | Exists(effect.filter(_contain(["args", "listed"], in_json)))
        | Exists(run.filter(_contain(["name", "key"], [text]) | _contain(["listed"], in_json)))
    )


def _contain(columns: list[str], spellings: Collection[str]) -> Q:
    return reduce(or_, (Q(**{f"{column}__icontains": each}) for column in columns for each in spellings))


def searched_in_part(filters: Filters) -> bool:
    """Whether a search left older cases unread."""
    return bool(filters.q) and not filters.deep and matching(replace(filters, q=""))[SEARCHED_IN_PART:].exists()


def count(filters: Filters) -> str:
    found = matching(filters)[: _COUNT_CAP + 1].count()
    return f"{found:,}" if found <= _COUNT_CAP else f"More than {_COUNT_CAP:,}"


def groups(filters: Filters, start: int) -> tuple[list[Row], int, bool]:
    """A page of rows, one for each cause and tool; how many cases there are in all; and whether more rows follow."""
    grouped = (
        matching(filters)
        .values_list("urgency", "tool")
        .annotate(size=Count("*"), oldest=Min("opened_at"), sample=Min("id"))
    )
    found: list[Any] = sorted(grouped, key=lambda group: (group[0], group[3]))
    shown = found[start : start + PAGE]
    samples = case_queries.cases().in_bulk([group[4] for group in shown])
    rows = _rows([(samples[sample], size, oldest) for _, _, size, oldest, sample in shown if sample in samples])
    return rows, sum(group[2] for group in found), len(found) > start + PAGE


def singly(cases: list[Escalation]) -> list[Row]:
    return _rows([(case, 1, case.opened_at) for case in cases])


def _rows(found: list[tuple[Escalation, int, datetime]]) -> list[Row]:
    waiting = case_queries.waiting_on({case.run_id for case, _, _ in found})
    return [Row(case, size, at, story.held_up(case, waiting[case.run_id])) for case, size, at in found]


def offering(found: QuerySet[Escalation], action: Action) -> QuerySet[Escalation]:
    found = found.alias(offered=Cast("actions", TextField())).filter(offered__contains=json.dumps(action))
    if action in _CHANGE_THE_WORLD:
        found = found.exclude(cause__in=_NEED_A_LOOK)
    return found.filter(effect__proposal__isnull=False) if action is Action.APPROVE else found


def page(found: QuerySet[Escalation], after: str, size: int, *, newest_first: bool = False) -> Page:
    try:
        found = beyond(found, Place.parse(after) if after else None, newest_first=newest_first)
    except ValueError:
        raise InvalidRequest("'after' must be a value that an earlier page gave.") from None
    order = ("-opened_at", "-id") if newest_first else ("opened_at", "id")
    places = [Place(*row) for row in found.order_by(*order).values_list(EXACT_TIME, "id")[: size + 1]]
    ids = [place.id for place in places[:size]]
    cases = case_queries.cases().in_bulk(ids)
    following = str(places[size - 1]) if len(places) > size else None
    return Page([cases[case_id] for case_id in ids if case_id in cases], following)
