"""A person's own page."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from escalations.models.access import Person

from .roles import requires
from .signing_in import LINK_SPENT_AT, may_reset_password


@requires("viewer")
@require_http_methods(["GET", "HEAD", "POST"])
def account(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, Person)
    if user.identity:
        return render(request, "access/account.html")
    knows_one = user.has_usable_password() and not may_reset_password(request)
    form = (PasswordChangeForm if knows_one else SetPasswordForm)(user, request.POST or None)
    form.fields["new_password1"].help_text = "At least 12 characters. A few unrelated words will do."
    form.fields["new_password2"].help_text = ""
    form.fields["new_password2"].label = "New password again"
    if not form.is_valid():
        return render(request, "access/account.html", {"form": form}, status=422 if form.is_bound else 200)
    form.save(commit=False).save(update_fields=["password"])  # An admin may have changed the rest meanwhile.
    update_session_auth_hash(request, user)
    request.session.pop(LINK_SPENT_AT, None)
    messages.success(request, "Your password is set, and your other sessions are signed out.")
    return redirect("account")
