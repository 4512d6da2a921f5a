"""The list of reports, and each as a page and as JSON."""

import msgspec
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.forms import IntegerField
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from effects.core.reports import PartialEffectsReport
from effects.models import Run
from escalations.access import requires
from escalations.reports import queries

PAGE = 25
ROWS_A_PAGE = 200


@requires("viewer")
@require_safe
def index(request: HttpRequest) -> HttpResponse:
    before = _number(request, "before")
    rows = list(queries.latest(before).values_list("id", "data")[: PAGE + 1])
    reports = [msgspec.json.decode(data, type=queries.Summary) for _, data in rows]
    older = rows[PAGE - 1][0] if len(rows) > PAGE else None
    return render(request, "reports/list.html", {"reports": reports[:PAGE], "older": older, "before": before})


@requires("viewer")
@require_safe
def page(request: HttpRequest, run_id: str) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    versions = list(queries.versions(run_id).values_list("at", flat=True))
    if not versions:
        return render(request, "reports/none.html", {"run": run}, status=404)
    report = msgspec.json.decode(_text(request, run_id), type=PartialEffectsReport)
    lists = {name: getattr(report, name) for name in ("leftovers", "winner_did_not_get", "winner_got")}
    lists["decisions"] = queries.decisions(run_id, report.version)
    shown = Paginator(max(lists.values(), key=len), ROWS_A_PAGE).get_page(request.GET.get("page"))
    window = slice((shown.number - 1) * ROWS_A_PAGE, shown.number * ROWS_A_PAGE)
    context = {
        "run": run,
        "report": report,
        "versions": versions,
        "labels": sorted(report.labels.items()),
        "page": shown,
        **{name: rows[window] for name, rows in lists.items()},
    }
    return render(request, "reports/report.html", context)


@requires("viewer")
@require_safe
def as_json(request: HttpRequest, run_id: str) -> HttpResponse:
    return HttpResponse(_text(request, run_id), content_type="application/json")


@require_safe
def schema(request: HttpRequest) -> JsonResponse:
    """Public, so that a receiver's build can fetch it."""
    return JsonResponse(queries.schema(), content_type="application/schema+json", json_dumps_params={"indent": 2})


def _text(request: HttpRequest, run_id: str) -> str:
    if (found := queries.text(run_id, _number(request, "version"))) is None:
        raise Http404("There is no such report.")
    return found


def _number(request: HttpRequest, name: str) -> int | None:
    try:
        number: int | None = IntegerField(required=False, min_value=1, max_value=2**62).clean(request.GET.get(name))
    except ValidationError:
        raise Http404(f"{name} must be a positive whole number.") from None
    return number
