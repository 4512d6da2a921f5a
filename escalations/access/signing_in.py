"""The pages that lead in: by password and by one-time link."""

import logging
import time
from typing import cast

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from escalations.models.access import Person

from . import links

logger = logging.getLogger(__name__)

# Django gives a session without a backend no user, and only this one can look users up.
BACKEND = "escalations.access.backend.PersonBackend"
LINK_SPENT_AT = "link_spent_at"
RESET_SECONDS = 15 * 60


def enter(request: HttpRequest, user: Person, way: str) -> None:
    auth.login(request, user, backend=BACKEND)  # type: ignore[arg-type]  # The stubs admit only AUTH_USER_MODEL.
    request.session.clear_expired()
    logger.info("%s signed in by %s", user.username, way)


def may_reset_password(request: HttpRequest) -> bool:
    """A link stands in for a forgotten password, but not for as long as the session that it opened."""
    return bool(time.time() < request.session.get(LINK_SPENT_AT, 0) + RESET_SECONDS)


class PasswordForm(AuthenticationForm):
    error_messages = {"invalid_login": "That name and password do not match. Both are case-sensitive."}


class SignIn(LoginView):
    template_name = "access/sign_in.html"
    form_class = PasswordForm

    def get_context_data(self, **context: object) -> dict[str, object]:
        return super().get_context_data(oidc=bool(settings.QUIESCE_OIDC_ISSUER), **context)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        enter(self.request, cast(Person, form.get_user()), "password")
        return HttpResponseRedirect(self.get_success_url())


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST spends the link, since chat and mail programs fetch what they preview."""
    user = links.spend(secret) if request.method == "POST" else links.owner(secret)
    if user is None:
        return render(request, "access/link_spent.html", status=410)
    if request.method != "POST":
        # Some mail scanners run scripts too, but none of them can reach loopback.
        return render(request, "access/link.html", {"owner": user, "at_once": settings.QUIESCE_ON_LOOPBACK})
    enter(request, user, "one-time link")
    request.session[LINK_SPENT_AT] = time.time()
    return redirect(settings.LOGIN_REDIRECT_URL)
