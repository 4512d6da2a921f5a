"""Deleting runs that ended long ago and that nothing can still need."""

import time
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import Case, Exists, Min, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Cast

from effects.core.points import reached
from effects.core.values import KEYED_RUN_PREFIX, series_of
from effects.core.words import EscalationStatus, Outcome, Status, UndoStatus
from effects.models import Branch, Compensation, Effect, Escalation, Event, Lease, Read, Run
from effects.store import uptime
from effects.store.connecting import taking_turns
from escalations.models.decisions import Claim, Decision, Note
from escalations.models.webhooks import Delivery, Endpoint
from escalations.runs import terms

UNREPORTED = "a call whose caller never reported its outcome"
SAME_KEY = "another run under its key that is kept"
RUNS_AT_ONCE = 100
EFFECTS_AT_ONCE = 1000


class Pruned(NamedTuple):
    runs: int
    kept: Counter[str]
    """Runs that were old enough, by what they still have."""


def prune(older_than: timedelta, *, unreported: bool = False, dry_run: bool = False) -> Pruned:
    """With `unreported`, a caller that has been silent for so long is trusted to stay silent."""
    now = uptime.database_time()
    cutoff = now - older_than.total_seconds()
    holds = _holds(now)
    if unreported:
        del holds[UNREPORTED]
    hold = Case(*(When(condition, then=Value(reason)) for reason, condition in holds.items()), default=Value(""))
    old = Run.objects.filter(ended_at__lt=cutoff, opened_at__lt=cutoff).exclude(retried_at__gte=cutoff)
    removed, kept = 0, Counter[str]()
    after = ""
    while ids := _next_batch(old.filter(id__gt=after)):
        with taking_turns():
            began = time.monotonic()
            ids = sorted({*ids, *_under_the_same_keys(ids)})
            after = ids[-1]
            # The store locks a run before it writes any of its rows, so what is judged under this lock stays true.
            locked = list(old.filter(id__in=ids).select_for_update().order_by("id").values_list("id", flat=True))
            Endpoint.objects.locked()
            verdicts = dict(Run.objects.filter(id__in=locked).values_list("id", hold))
            # A run that outlived an earlier one of its key could not be found, and its request would be done again.
            needed = {series_of(run) for run in _under_the_same_keys(locked) if verdicts.get(run) != ""}
            verdicts |= {run: SAME_KEY for run in locked if not verdicts[run] and series_of(run) in needed}
            settled = [run for run, reason in verdicts.items() if not reason]
            if not dry_run:
                _erase(settled)
            reached("prune.before_commit")
        reached("prune.after_commit")
        removed += len(settled)
        kept.update(filter(None, verdicts.values()))
        if connection.vendor == "sqlite":
            time.sleep(time.monotonic() - began)  # It has one writer at a time, and agents must get their turns.
    if not dry_run:
        terms.forget_pruned()
        _erase_tests_and_alerts(cutoff)
    return Pruned(removed, kept)


def _holds(now: float) -> dict[str, Exists | Q]:
    """What keeps an ended run."""
    run = OuterRef("pk")
    effects = Effect.objects.filter(run=run)
    in_window = Q(outcome=Outcome.ISSUED_UNKNOWN, settles_at__gt=now)
    # A read is judged by what stood on its key since it began, and none begins before its run opens.
    first_open = Run.objects.filter(status=Status.OPEN).aggregate(at=Min("opened_at"))["at"]
    earliest_read = min(first_open.timestamp(), now) if first_open else now
    undelivered = Delivery.objects.undelivered().filter(event=OuterRef("pk"))
    return {
        "an open case": Exists(Escalation.objects.filter(run=run, status=EscalationStatus.OPEN)),
        "a call that may still land": Exists(effects.filter(Q(step__isnull=False) | in_window)),
        UNREPORTED: Exists(effects.alias(attempts=Cast("unreported", TextField())).exclude(attempts="[]"))
        | Exists(Compensation.objects.filter(run=run, status=UndoStatus.IN_DOUBT)),
        "a lease that an open run's reads may need": Exists(
            Lease.objects.filter(run=run, matters_until__gte=earliest_read)
        ),
        "an undelivered webhook": Exists(Event.objects.filter(Q(unannounced=True) | Exists(undelivered), run=run)),
    }


def _under_the_same_keys(runs: list[str]) -> list[str]:
    series = {series_of(run) for run in runs if run.startswith(KEYED_RUN_PREFIX)}
    in_series = (Q(id__range=(start, f"{start}z")) for start in series)
    return list(Run.objects.filter(Q(*in_series, _connector=Q.OR)).values_list("id", flat=True)) if series else []


def _next_batch(runs: QuerySet[Run]) -> list[str]:
    ids, effects = [], 0
    for run, size in runs.order_by("id").values_list("id", "effects_used")[:RUNS_AT_ONCE]:
        ids.append(run)
        if (effects := effects + size) >= EFFECTS_AT_ONCE:
            break
    return ids


def _erase(runs: list[str]) -> None:
    cases = Escalation.objects.filter(run__in=runs)
    for about_a_case in (Decision, Note, Claim):
        about_a_case._base_manager.filter(escalation__in=cases).delete()  # The one place where a decision may go.
    Delivery.objects.filter(event__in=Event.objects.filter(run__in=runs)).erase()
    for member in (Event, Escalation, Read, Lease, Compensation, Effect, Branch):
        member.objects.filter(run__in=runs).delete()
    Run.objects.filter(id__in=runs).delete()


def _erase_tests_and_alerts(cutoff: float) -> None:
    done = [Delivery.Status.DELIVERED, Delivery.Status.DISCARDED]
    with transaction.atomic():
        Endpoint.objects.locked()
        Delivery.objects.filter(event=None, status__in=done, created_at__lt=cutoff).erase()
