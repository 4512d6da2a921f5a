"""What an unfinished run is waiting for: its client, a person, a key or a worker."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Min, OuterRef, Subquery
from django.urls import reverse

from effects.core.leases import FOREVER
from effects.core.words import EscalationStatus, LeaseStatus, Step
from effects.models import Effect, Escalation, Lease, Run
from effects.store import uptime
from escalations.cases.story import CAUSES, counted
from escalations.overview.workforce import Workforce

LISTED = 10
_STEPS = {
    Step.ISSUE: "call",
    Step.CHECK: "check",
    Step.UNDO: "undo",
    Step.PROPOSE: "proposal",
    Step.PREPARE: "corrective",
}


@dataclass(frozen=True)
class Wait:
    on: str
    """client, person, key, worker, tool, retry or call."""
    text: str
    at: datetime | None = None
    """Since when, or for a retry, until when."""
    path: str = ""
    """The page where it can be dealt with."""
    blocked: bool = False
    """It will not pass by itself."""


def waits_of(run: Run) -> list[Wait]:
    if run.ended_at is not None:
        return []
    waits = [*_for_people(run), *_for_keys(run), *_for_steps(run)]
    if run.decided_at is None:
        waits.append(Wait("client", "Its client has not selected a winner yet.", run.opened_at))
    return sorted(waits, key=lambda wait: not wait.blocked)


def _for_people(run: Run) -> Iterator[Wait]:
    cases = Escalation.objects.filter(run=run).only("status", "tool", "cause", "urgency", "opened_at")
    waiting = sorted((c for c in cases if c.status == EscalationStatus.OPEN), key=lambda c: (c.urgency, c.opened_at))
    for case in waiting[:LISTED]:
        text = f"A person must decide about {case.tool} ({CAUSES[case.cause].lower()})."
        yield Wait("person", text, case.opened_at, reverse("escalation", args=[case.id]), blocked=True)
    if rest := waiting[LISTED:]:
        yield Wait("person", f"{len(rest):,} more escalations.", None, f"{reverse('queue')}?q={run.id}", blocked=True)


def _for_keys(run: Run) -> Iterator[Wait]:
    others = Lease.objects.filter(key=OuterRef("key"), scope=run.scope, matters_until__gte=FOREVER).exclude(run=run)
    holder = others.filter(status=LeaseStatus.HELD).order_by("matters_until")
    ahead = others.filter(queued_at__lt=OuterRef("queued_at")).order_by("queued_at")
    awaited = Lease.objects.filter(run=run, status=LeaseStatus.AWAITED).annotate(
        holder=Subquery(holder.values("run")[:1]), ahead=Subquery(ahead.values("run")[:1])
    )
    busy = [lease for lease in awaited if lease.holder or lease.ahead]
    for lease in busy[:LISTED]:
        why = f"is held by run {lease.holder}" if lease.holder else f"goes first to run {lease.ahead}"
        path = reverse("run", args=[lease.holder or lease.ahead])
        yield Wait("key", f"The key {lease.key} {why}.", lease.queued_at, path)
    if rest := busy[LISTED:]:
        yield Wait("key", f"{len(rest):,} more keys.")
    if run.waiting and not busy:
        yield Wait("key", "Its keys have come free, and it is about to take them.")


def _for_steps(run: Run) -> Iterator[Wait]:
    workforce, tools = Workforce.now(), f"{reverse('overview')}#tools"
    steps = (
        Effect.objects.filter(run=run)
        .values("tool", "version", "signature", "step", "running")
        .annotate(count=Count("*"), due=Min("due_at"), started=Min("started_at"), where=Min("actor"))
        .order_by("tool", "version", "step", "running")
    )
    for group in steps:
        if group["step"] is None:
            continue
        tool, count, due = group["tool"], group["count"], group["due"]
        work = f"{counted(count, _STEPS[Step(group['step'])])} of {tool}"
        if group["running"]:
            where = f" on {group['where']}" if count == 1 else ""
            yield Wait("call", f"{work} in flight{where}.", group["started"])
        elif obstacle := workforce.obstacle(tool, group["version"], group["signature"]):
            yield Wait("tool", f"{work} cannot start: {obstacle}.", due, tools, blocked=True)
        elif due > uptime.now():
            yield Wait("retry", f"{work} will be tried again.", due)
        else:
            cap = workforce.cap(tool)
            yield Wait("worker", f"{work} due{f', {cap:,} at a time at most' if cap else ''}.", due)
