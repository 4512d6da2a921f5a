"""The pages of one escalation."""

import json
from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.middleware import HtmxDetails

from effects.core.errors import InvalidRequest, NotFound, SpeculativeEffectViolation, StaleDecision
from effects.core.words import Action
from effects.models import Escalation, Tool
from escalations import correctives, decisions
from escalations.access import requires
from escalations.cases import history, queries
from escalations.cases.forms import ArgumentsForm, DecisionForm, Text
from escalations.cases.page import CasePage
from escalations.correctives import BadArgument, Catalogue, Draft
from escalations.decisions import Choice


def _case(case_id: str) -> Escalation:
    try:
        return queries.get(case_id)
    except NotFound as missing:
        raise Http404(str(missing)) from None


def _page(request: HttpRequest, case_id: str) -> CasePage:
    return CasePage(_case(case_id), request.user.get_username())


def _revision(request: HttpRequest) -> int | None:
    """The revision that the reader came from, or whose recommendation is on their screen."""
    try:
        return forms.IntegerField(required=False).clean(request.GET.get("revision"))  # type: ignore[no-any-return]
    except forms.ValidationError:
        return None


@require_safe
@requires("viewer")
def show(request: HttpRequest, case_id: str) -> HttpResponse:
    page = _page(request, case_id)
    if not HtmxDetails(request):
        return render(request, "cases/case.html", {"page": page, "form": DecisionForm()})
    if request.GET.get("version") == page.version:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    # A form on the screen stays bound to what its reader saw. The update only tells them that it is out of date.
    bound = _revision(request)
    context = {"page": page, "form": DecisionForm(), "bound": bound, "deeds": bound and page.deeds_since(bound)}
    return render(request, "cases/update.html", context)


@require_safe
@requires("operator")
def confirm(request: HttpRequest, case_id: str, action: str) -> HttpResponse:
    page = _page(request, case_id)
    if action not in page.options or action == Action.PROPOSE:
        messages.warning(request, "This case no longer offers that action.")
        return redirect("escalation", case_id)
    return _confirmation(request, page, Action(action), DecisionForm())


def _confirmation(
    request: HttpRequest, page: CasePage, action: Action, form: DecisionForm, status: int = HTTPStatus.OK
) -> HttpResponse:
    moved = _revision(request) not in (None, page.case.revision)
    context = {"page": page, "option": page.options.get(action), "form": form, "moved": moved}
    return render(request, "cases/confirm.html", context, status=status)


@require_POST
@requires("operator")
def decide(request: HttpRequest, case_id: str) -> HttpResponse:
    form = DecisionForm(request.POST)
    if form.errors.keys() - {"note"}:
        return HttpResponseBadRequest("A decision needs an action and a revision.", content_type="text/plain")
    action, skip = form.cleaned_data["action"], request.POST.getlist("skip")
    if "picks" in request.POST and not skip:
        form.add_error(None, "Pick the staged calls that this effect stands in for.")
    if not form.errors:
        try:
            return _decide(request, Choice(case_id, **form.cleaned_data, skip=skip))
        except SpeculativeEffectViolation as refusal:
            form.add_error(None, str(refusal))
    page = _page(request, case_id)
    if page.case.revision != form.cleaned_data["revision"]:
        return _stale(request, page, form)
    return _confirmation(request, page, action, form, HTTPStatus.UNPROCESSABLE_ENTITY)


def _decide(request: HttpRequest, choice: Choice) -> HttpResponse:
    decisions.decide(choice, by=request.user.get_username())
    # Not a success: what was asked for may yet fail.
    messages.info(request, f"You {history.DEEDS[choice.action]}.")
    return redirect("escalation", choice.escalation)


def _stale(request: HttpRequest, page: CasePage, form: DecisionForm, **context: Any) -> HttpResponse:
    context |= {
        "page": page,
        "note": request.POST.get("note", ""),
        "deeds": page.deeds_since(form.cleaned_data["revision"]),
        "changes": page.changes_since(request.POST.get("basis", "")),
    }
    return render(request, "cases/stale.html", context, status=HTTPStatus.CONFLICT)


@require_http_methods(["GET", "HEAD", "POST"])
@requires("operator")
def corrective(request: HttpRequest, case_id: str) -> HttpResponse:
    page, names = _page(request, case_id), queries.tool_names()
    name = request.GET.get("tool") or (page.proposal.tool if page.proposal else "")
    tool = Catalogue.of([name]).find(name, None, page.proposal) if name in names else None
    posted = request.POST if request.method == "POST" and tool else None
    form = DecisionForm(posted)
    arguments = ArgumentsForm(posted, tool, correctives.inherited(page.effect, tool)) if tool else None
    if posted is not None and tool and arguments is not None:
        if form.errors.keys() - {"note"}:
            return HttpResponseBadRequest("A decision needs an action and a revision.", content_type="text/plain")
        if response := _submit_corrective(request, page, tool, form, arguments):
            return response
        arguments.ask_for_secrets_again()
    elif Action.PROPOSE not in page.options:
        messages.warning(request, "This case takes no corrective as it stands.")
        return redirect("escalation", case_id)
    approvals = tool and max(tool.approvers, Catalogue.of([page.effect.tool]).approvals(page.effect))
    context = {"page": page, "names": names, "tool": tool, "arguments": arguments, "form": form, "approvals": approvals}
    status = HTTPStatus.OK if posted is None else HTTPStatus.UNPROCESSABLE_ENTITY
    return render(request, "cases/corrective.html", context, status=status)


def _submit_corrective(
    request: HttpRequest, page: CasePage, tool: Tool, form: DecisionForm, arguments: ArgumentsForm
) -> HttpResponse | None:
    """None if the forms now hold errors to show."""
    if page.case.revision != form.cleaned_data["revision"]:
        return _stale(request, page, form, arguments=arguments)
    if arguments.errors or form.errors:
        return None
    draft = Draft(tool=tool.name, version=tool.version, args=arguments.arguments())
    try:
        return _decide(request, Choice(page.case.id, **form.cleaned_data, corrective=draft))
    except StaleDecision:
        return _stale(request, _page(request, page.case.id), form, arguments=arguments)
    except BadArgument as error:
        arguments.refuse(error)
    except SpeculativeEffectViolation as refusal:
        form.add_error(None, str(refusal))
    return None


@require_safe
@requires("viewer")
def decision(request: HttpRequest, case_id: str, revision: int) -> HttpResponse:
    page = _page(request, case_id)
    made = get_object_or_404(page.case.decisions, revision=revision)
    context = {
        "page": page,
        "decision": made,
        "deed": history.DEEDS[Action(made.action)],
        "saw": json.loads(made.saw),
        "corrective": correctives.read(made.corrective),
    }
    return render(request, "cases/decision.html", context)


@require_POST
@requires("operator")
def note(request: HttpRequest, case_id: str) -> HttpResponse:
    text = Text().to_python(request.POST.get("text"))
    try:
        decisions.add_note(_case(case_id), text, by=request.user.get_username())
    except InvalidRequest as error:
        context = {"page": _page(request, case_id), "form": DecisionForm(), "text": text, "note_error": error}
        return render(request, "cases/case.html", context, status=HTTPStatus.UNPROCESSABLE_ENTITY)
    return _back(request, case_id)


@require_POST
@requires("operator")
def claim(request: HttpRequest, case_id: str) -> HttpResponse:
    case, name = _case(case_id), request.user.get_username()
    previous = request.POST.get("from", "").replace("\0", "")
    if previous == name:
        decisions.release(case, by=name)
    elif (assignee := decisions.claim(case, by=name, taking_over_from=previous)) != name and not HtmxDetails(request):
        messages.warning(request, f"{assignee} claimed this case first.")
    return _back(request, case_id)


def _back(request: HttpRequest, case_id: str) -> HttpResponse:
    """With htmx, the page refreshes its live parts, and whatever else was typed on it stays."""
    if HtmxDetails(request):
        return HttpResponse(status=HTTPStatus.NO_CONTENT, headers={"HX-Trigger": "refresh"})
    return redirect("escalation", case_id)
