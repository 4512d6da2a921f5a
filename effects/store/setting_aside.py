"""Taking a run that cannot be loaded out of the others' way. Any column may be at fault, so it reads very few."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import F, Q

from effects import jobs
from effects.core import reports, unreadable
from effects.core.values import storable
from effects.core.words import UNSETTLED, Cause, EscalationStatus, LeaseStatus
from effects.models import Effect, Escalation, Event, Lease, Run
from effects.store import clock
from effects.store.database import Database


def set_aside(database: Database, run_id: str, pause: float, reason: str | None) -> None:
    """Defer whatever is due, and leave the queues for keys. With a `reason`, open an escalation too.

    The keys that the run holds stay held, since its effects may be in the world.
    """
    with database.transaction():
        run = Run.objects.filter(id=run_id, ended_at=None)
        found = run.select_for_update(no_key=True).values_list("revision", "scope").first()
        if found is None:
            return
        written, now = found[0] + 1, clock.read(database).now
        retry_at = now + pause
        run.update(revision=written, waiting=False)
        run.filter(Q(due_at=None) | Q(due_at__lte=now)).update(due_at=retry_at)
        Effect.objects.filter(run=run_id, due_at__lt=retry_at).update(due_at=retry_at, written=written)
        queued = Lease.objects.filter(run=run_id, queued_at__isnull=False)
        queued.filter(status=LeaseStatus.AWAITED).update(status=LeaseStatus.RELEASED, matters_until=F("undone_until"))
        queued.update(queued_at=None, written=written)
        if reason is not None:
            _escalate(run_id, found[1], written, now, reason)


def _escalate(run_id: str, scope: str, written: int, now: float, reason: str) -> None:
    cases = Escalation.objects.filter(run=run_id)
    open_cases = cases.filter(status=EscalationStatus.OPEN)
    if open_cases.filter(cause=Cause.UNREADABLE).exists():
        return
    effects = Effect.objects.filter(run=run_id).order_by("seq")
    unsettled = effects.filter(Q(fate__in=UNSETTLED) | Q(dispute__isnull=False))
    choices = (unsettled.exclude(id__in=open_cases.values("effect")), unsettled, effects)
    columns = ("id", "branch__name", "tool", "args", "keys", "issued_at", "outcome", "fate", "error")
    effect = next(filter(None, (choice.values(*columns).first() for choice in choices)), None)
    if effect is None:
        return  # It has nothing in the world.

    error = unreadable.error_with_reason(effect["error"], storable(reason))
    effects.filter(id=effect["id"]).update(error=error, written=written)
    state: dict[str, Any] = {"cause": Cause.UNREADABLE, "urgency": list(Cause).index(Cause.UNREADABLE)}
    state |= {"working": False, "basis": "", "actions": [], "approvers": [], "written": written}
    if open_cases.filter(effect=effect["id"]).update(revision=F("revision") + 1, **state):
        return  # An effect has one open escalation at most, and this one has been announced.
    case = Escalation.objects.create(
        id=f"{run_id}-e{cases.count() + 1}",
        run_id=run_id,
        effect_id=effect["id"],
        scope=scope,
        tool=effect["tool"],
        status=EscalationStatus.OPEN,
        revision=1,
        opened_at=datetime.fromtimestamp(now, UTC),
        **state,
    )
    _announce(case, dict(effect), error)


def _announce(case: Escalation, effect: dict[str, Any], error: str) -> None:
    try:
        args = msgspec.json.decode(effect["args"], type=msgspec.Raw)
    except msgspec.DecodeError:
        args = msgspec.Raw("{}")
    effect |= {"args": args, "branch": effect["branch__name"]}
    call = reports.Call(*(effect[field] for field in reports.Call.__struct_fields__))
    notice = reports.EscalationNotice(
        case.id, case.run_id, case.scope, Cause.UNREADABLE, "", error, call, msgspec.Raw("null")
    )
    data = msgspec.json.encode(notice).decode()
    Event.objects.create(
        run_id=case.run_id, type="escalation.opened", at=case.opened_at, subject=call.id, data=data, unannounced=True
    )
    transaction.on_commit(lambda: jobs.wake(jobs.WEBHOOKS), robust=True)
