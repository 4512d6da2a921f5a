"""The overview, and the brakes that it offers."""

import logging
from datetime import timedelta

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from effects import jobs
from effects.core import limits
from effects.models import ToolControl
from effects.store import uptime
from effects.store.connecting import taking_turns
from escalations.access import requires
from escalations.overview import charts, present, tallies
from escalations.overview.workforce import Workforce

logger = logging.getLogger(__name__)

REFUSALS_LISTED = 8
_NOTICEABLE_LAG = timedelta(minutes=1)


class ControlForm(forms.Form):
    """Changes one thing, so that an old page cannot undo what someone else has set."""

    tool = forms.CharField(max_length=limits.NAME_CHARS, strip=False)
    change = forms.ChoiceField(choices=[(word, word) for word in ("pause", "resume", "cap")])
    cap = forms.IntegerField(required=False, min_value=1, max_value=limits.EFFECTS)


@require_safe
@requires("viewer")
def overview(request: HttpRequest) -> HttpResponse:
    tallies.reader.refresh()
    period = charts.PERIODS.get(request.GET.get("period", ""), charts.PERIODS["day"])
    queue, workforce, unread_since = present.queue(), Workforce.now(), tallies.reader.unread_since()
    trends, tools = charts.trends(period, queue.oldest), workforce.tools()
    refusals = sorted(trends.total.refusals_by_tool.items(), key=lambda entry: -entry[1])[:REFUSALS_LISTED]
    context = {
        "periods": charts.PERIODS.items(),
        "period": period,
        "charts": trends.charts,
        "idle": not trends.total.runs,
        "counted_until": unread_since if unread_since and uptime.now() - unread_since > _NOTICEABLE_LAG else None,
        "queue": queue,
        "under_way": sum(present.runs_under_way().values()),
        "refusals": [(*name.split(" ", 1), count) for name, count in refusals],
        "keys": present.contended_keys(trends.since),
        "workers": [(worker, sorted(worker.tools.items())) for worker in workforce.workers],
        "everything": workforce.everything,
        "tools": tools,
        "paused": [tool.name for tool in tools if tool.control.paused],
        "unserved": [tool for tool in tools if tool.unserved],
    }
    return render(request, "overview/overview.html", context)


@require_POST
@requires("operator")
def control(request: HttpRequest) -> HttpResponse:
    form = ControlForm(request.POST)
    if form.is_valid():
        messages.success(request, _change(request.user.get_username(), **form.cleaned_data))
    for field, errors in form.errors.items():
        messages.error(request, f"Nothing was changed, because the {field} is not valid. {errors[0]}")
    return redirect(reverse("overview"))


def _change(by: str, tool: str, change: str, cap: int | None) -> str:
    values = {"cap": cap} if change == "cap" else {"paused": change == "pause"}
    with taking_turns():  # A brake is wanted most when the ledger is busiest.
        ToolControl.objects.update_or_create(name=tool, defaults=values)
    logger.info("%r set %r for the tool %r", by, values, tool)
    jobs.wake(jobs.STEPS)
    name = "every tool" if tool == ToolControl.EVERY_TOOL else tool
    if change == "cap":
        return f"Capped {name} at {cap:,} in flight." if cap else f"Lifted the cap on {name}."
    return f"Paused {name}. Steps in flight will finish." if change == "pause" else f"Resumed {name}."
