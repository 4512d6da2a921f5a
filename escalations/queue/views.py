"""The queue, and deciding many of its cases at once."""

from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.middleware import HtmxDetails

from effects.core.errors import InvalidRequest
from effects.core.values import fingerprint
from effects.core.words import Action, EscalationStatus
from escalations import correctives, decisions
from escalations.access import requires
from escalations.cases.queries import tool_names
from escalations.cases.story import CAUSES, counted
from escalations.models.access import Person, PersonRole
from escalations.queue import queries
from escalations.queue.forms import BulkForm, FilterForm
from escalations.queue.queries import BULK_ACTIONS, Filters

_PEOPLE_LISTED = 200
_BULK_CONSEQUENCES = {
    Action.CHECK: "A worker looks at the world again for each. Nothing is changed.",
    Action.RETRY: "Each undo or staged call is tried again, after the usual check. A case closes only if that works.",
    Action.APPROVE: "Each corrective below runs exactly as shown, once it has all the approvals that it needs.",
    Action.REPORT: "Each effect stays and is reported. A winner yet to commit is undone, and its request fails.",
}


@require_safe
@requires("viewer")
def show(request: HttpRequest) -> HttpResponse:
    form = FilterForm(request.GET)
    if not form.is_valid():
        return _bad_filters(request, "; ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items()))
    filters = form.filters()
    try:
        context = _results(filters, form.cleaned_data["after"], form.cleaned_data["start"] or 0)
    except InvalidRequest as error:
        return _bad_filters(request, str(error))
    context["query"] = query = request.GET.copy()
    version = query.pop("version", None)
    if HtmxDetails(request):
        if version == [context["version"]]:
            return HttpResponse(status=HTTPStatus.NO_CONTENT)
        return render(request, "queue/results.html", context)
    operators = Person.objects.filter(is_active=True).exclude(role=PersonRole.VIEWER).order_by("username")
    people = operators.values_list("username", flat=True)[:_PEOPLE_LISTED]
    context |= {
        "tools": sorted({*tool_names(), filters.tool} - {""}),
        "people": sorted({*people, filters.assignee} - {"", queries.NOBODY, request.user.get_username()}),
        "causes": CAUSES.items(),
        "nobody": queries.NOBODY,
    }
    return render(request, "queue/queue.html", context)


def _bad_filters(request: HttpRequest, problem: str) -> HttpResponse:
    return render(request, "queue/bad_filters.html", {"problem": problem}, status=HTTPStatus.BAD_REQUEST)


def _results(filters: Filters, after: str, start: int) -> dict[str, Any]:
    resolved = filters.status == EscalationStatus.RESOLVED
    context: dict[str, Any] = {
        "filters": filters,
        "resolved": resolved,
        "after": None,
        "start": None,
    }
    if filters.is_one_group or filters.q or resolved:
        page = queries.page(queries.matching(filters), after, queries.PAGE, newest_first=resolved)
        rows = queries.singly(page.cases if resolved else sorted(page.cases, key=lambda case: case.urgency))
        total = queries.count(filters) if filters.is_one_group else ""
        context |= {"after": page.after, "in_part": queries.searched_in_part(filters) and queries.SEARCHED_IN_PART}
    else:
        rows, cases, more = queries.groups(filters, start)
        total = f"{cases:,}"
        context["start"] = start + queries.PAGE if more else None
    shown = [(r.case.id, r.case.revision, r.case.working, vars(r.case)["assignee"], r.count, r.held_up) for r in rows]
    context["bulk"] = [action for action in BULK_ACTIONS if any(action in row.bulk for row in rows)]
    filtered = filters != Filters(status=filters.status)
    return context | {"rows": rows, "total": total, "filtered": filtered, "version": fingerprint(shown, total)}


@require_http_methods(["GET", "HEAD", "POST"])
@requires("operator")
def bulk(request: HttpRequest, action: str) -> HttpResponse:
    """Lists each case with the call that it stands for, so that each decision is bound to what was shown."""
    if action not in BULK_ACTIONS:
        raise Http404("There is no such bulk action.")
    chosen, where = Action(action), FilterForm(request.GET)
    if not where.is_valid():
        return _bad_filters(request, "The filters are not valid.")
    form = BulkForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return _decide_each(request, chosen, form)
    try:
        found = queries.offering(queries.matching(where.filters()), chosen)
        page = queries.page(found, where.cleaned_data["after"], decisions.BULK_LIMIT)
    except InvalidRequest as error:
        return _bad_filters(request, str(error))
    context = {
        "action": chosen,
        "consequence": _BULK_CONSEQUENCES[chosen],
        "cases": [(case, correctives.read(case.effect.proposal)) for case in page.cases],
        "after": page.after,
        "form": form,
    }
    status = HTTPStatus.UNPROCESSABLE_ENTITY if form.is_bound else HTTPStatus.OK
    return render(request, "queue/bulk.html", context, status=status)


def _decide_each(request: HttpRequest, action: Action, form: BulkForm) -> HttpResponse:
    choices = form.choices(action)
    refusals = decisions.decide_each(choices, by=request.user.get_username())
    refused = [(choice.escalation, refusal) for choice, refusal in zip(choices, refusals, strict=True) if refusal]
    done = len(choices) - len(refused)
    onward = reverse("queue")
    if after := request.POST.get("after"):
        query = request.GET.copy()
        query["after"] = after
        onward = f"{request.path}?{query.urlencode()}"
    if refused:
        context = {"action": action, "done": done, "refused": refused, "onward": onward, "more": bool(after)}
        return render(request, "queue/bulk_refused.html", context, status=HTTPStatus.CONFLICT)
    messages.info(request, f"Your decision to {action} is recorded for {counted(done, 'case')}.")
    return redirect(onward)
