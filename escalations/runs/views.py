"""The list of runs, a run, and one of its effects."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from effects import store
from effects.core.answers import Refused
from effects.core.commands import Stop
from effects.core.values import fingerprint
from effects.models import Escalation, Event, Run
from escalations.access import requires
from escalations.cases.story import OUTCOMES
from escalations.runs import history, picture, search, table
from escalations.runs.forms import RunFilters
from escalations.runs.states import TONES, effects_of
from escalations.runs.timeline import elapsed
from escalations.runs.waits import waits_of

ROWS = 50


@require_safe
@requires("viewer")
def runs(request: HttpRequest) -> HttpResponse:
    filters = RunFilters(request.GET)
    if not filters.is_valid():
        return render(request, "runs/list.html", {"filters": filters}, status=400)
    context = {"filters": filters, "found": search.find(**filters.cleaned_data), "filtered": filters.has_changed()}
    return render(request, "runs/list.html", context)


@require_safe
@requires("viewer")
def run(request: HttpRequest, run_id: str) -> HttpResponse:
    run = get_object_or_404(Run, id=run_id)
    waits = waits_of(run)
    seen = fingerprint(run.revision, repr(waits))
    polled = "HX-Request" in request.headers
    if polled and request.GET.get("seen") == seen:
        return HttpResponse(status=204)

    branches = list(run.branches.defer("withdrawn", "unconfirmed").order_by("index", "opened_at"))
    names = {branch.id: branch.name for branch in branches}
    branch, state = request.GET.get("branch", ""), request.GET.get("state", "")
    branch, state = branch if branch in names else "", state if state in TONES else ""
    page = Paginator(table.ids(run, branch, state), ROWS).get_page(request.GET.get("effects"))
    events = Paginator(Event.objects.filter(run=run).order_by("id"), ROWS).get_page(request.GET.get("history"))
    context = {
        "run": run,
        "took": run.ended_at and elapsed((run.ended_at - run.opened_at).total_seconds()),
        "labels": sorted(run.labels.items()),
        "waits": waits,
        "seen": seen,
        "poll_seconds": 2 + run.effects_used // 1000,
        "picture": picture.draw(run, branches),
        "branch": names.get(branch),
        "state": state,
        "page": page,
        "effects": table.rows(run, list(page), names),
        "events": events,
        "history": history.told(run, events),
    }
    return render(request, "runs/live.html" if polled else "runs/run.html", context)


@require_safe
@requires("viewer")
def effect(request: HttpRequest, run_id: str, effect_id: str) -> HttpResponse:
    run = get_object_or_404(Run, id=run_id)
    effect = get_object_or_404(effects_of(run).select_related("branch"), id=effect_id)
    events = Event.objects.filter(run=run, subject=effect.id).order_by("id")
    page = Paginator(events, ROWS).get_page(request.GET.get("history"))
    context = {
        "run": run,
        "effect": effect,
        "outcome": OUTCOMES[effect.outcome],
        "tone": TONES[effect.state],
        "holders": run.branches.filter(id__in=effect.holders).values_list("name", flat=True),
        "escalations": Escalation.objects.filter(run=run, effect=effect).order_by("opened_at"),
        "events": page,
        "history": history.told(run, page),
    }
    return render(request, "runs/effect.html", context)


@require_POST
@requires("operator")
def abort(request: HttpRequest, run_id: str) -> HttpResponse:
    run = get_object_or_404(Run, id=run_id)
    [answer] = store.submit([Stop(run.id, request.user.get_username())]).answers
    if isinstance(answer, Refused):
        messages.error(request, f"The run was not aborted. {answer.message}")
    else:
        messages.success(request, "The run will have no winner. What its branches did is being undone.")
    return redirect("run", run.id)
