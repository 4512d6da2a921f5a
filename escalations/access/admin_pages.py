"""The people and tokens pages. A new secret is shown in the answer to its POST, and so is never stored."""

import logging

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from effects.models import Role, Token
from escalations.models.access import Person, PersonRole

from . import people
from .links import sign_in_link
from .roles import requires

logger = logging.getLogger(__name__)


class PersonForm(forms.Form):
    name = forms.CharField(max_length=150, label="Name or email address")
    role = forms.ChoiceField(choices=PersonRole.choices, initial=PersonRole.OPERATOR)


class TokenForm(forms.Form):
    name = forms.CharField(max_length=128, widget=forms.TextInput({"placeholder": "orders-agent"}))
    role = forms.ChoiceField(choices=Role.choices)
    scope = forms.CharField(
        max_length=128, required=False, empty_value=None, widget=forms.TextInput({"placeholder": "All scopes"})
    )


@requires("admin")
@require_http_methods(["GET", "HEAD", "POST"])
def people_page(request: HttpRequest) -> HttpResponse:
    form = PersonForm(request.POST or None)
    if form.is_valid():
        try:
            user = people.add(**form.cleaned_data)
        except ValidationError as error:
            form.add_error("name", error)
        else:
            logger.info("%s added %s as %s", request.user, user, user.role)
            return _render_people(request, PersonForm(), link_for=user)
    return _render_people(request, form)


@requires("admin")
@require_POST
def new_link(request: HttpRequest, user_id: int) -> HttpResponse:
    user = get_object_or_404(people.everyone(), pk=user_id)
    logger.info("%s made a one-time link for %s", request.user, user)
    return _render_people(request, PersonForm(), link_for=user)


@requires("admin")
@require_POST
def change_role(request: HttpRequest, user_id: int) -> HttpResponse:
    try:
        people.set_role(user := _someone_else(request, user_id), request.POST.get("role", ""))
    except ValidationError as error:
        messages.error(request, error.messages[0])
    else:
        logger.info("%s made %s %s", request.user, user, user.role)
        messages.success(request, f"{user} now has the {user.role} role.")
    return redirect("people")


@requires("admin")
@require_POST
def remove_person(request: HttpRequest, user_id: int) -> HttpResponse:
    try:
        people.remove(user := _someone_else(request, user_id))
    except ValidationError as error:
        messages.error(request, error.messages[0])
    else:
        logger.info("%s removed %s", request.user, user)
        messages.success(request, f"{user} is removed and signed out. Their decisions stay on record.")
    return redirect("people")


def _someone_else(request: HttpRequest, user_id: int) -> Person:
    if user_id == request.user.pk:
        raise ValidationError("Ask another admin to change or remove you, so that one is always left.")
    return get_object_or_404(people.everyone(), pk=user_id)


def _render_people(request: HttpRequest, form: PersonForm, link_for: Person | None = None) -> HttpResponse:
    context = {
        "form": form,
        "link_for": link_for,
        "link": link_for and sign_in_link(link_for),
        "people": people.everyone(),
        "roles": PersonRole.choices,
    }
    return render(request, "access/people.html", context, status=422 if form.errors else 200)


@requires("admin")
@require_http_methods(["GET", "HEAD", "POST"])
def tokens_page(request: HttpRequest) -> HttpResponse:
    from effects import tokens

    form, made = TokenForm(request.POST or None), None
    if form.is_valid():
        try:
            made = {**form.cleaned_data, "secret": tokens.create(**form.cleaned_data)}
        except ValidationError as error:
            form.add_error("name", error.messages)
        else:
            logger.info("%s made the %s token %r", request.user, made["role"], made["name"])
            form = TokenForm()
    listed = Token.objects.order_by(F("revoked_at").desc(nulls_first=True), "name")
    context = {"form": form, "made": made, "tokens": listed}
    return render(request, "access/tokens.html", context, status=422 if form.errors else 200)


@requires("admin")
@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    from effects import tokens

    token = get_object_or_404(Token, pk=token_id)
    if token.revoked_at is None:  # Otherwise its name may now be another token's.
        tokens.revoke(token.name)
        logger.info("%s revoked the token %r", request.user, token.name)
    messages.success(request, f"{token.name} is revoked.")
    return redirect("tokens")
