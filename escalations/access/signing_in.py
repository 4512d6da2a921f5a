"""The pages that lead in."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from . import links

LOOPBACK = ("127.0.0.1:", "localhost:", "[::1]:")

sign_in = LoginView.as_view(template_name="access/sign_in.html")


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST spends the link, since chat and mail programs fetch what they preview."""
    user = links.spend(secret) if request.method == "POST" else links.owner(secret)
    if user is None:
        return render(request, "access/link_spent.html", status=410)
    if request.method != "POST":
        # Some mail scanners run scripts, but none can reach this machine's loopback.
        return render(request, "access/link.html", {"owner": user, "at_once": request.get_host().startswith(LOOPBACK)})
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    return redirect(settings.LOGIN_REDIRECT_URL)
