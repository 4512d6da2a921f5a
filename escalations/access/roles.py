"""Who may see a page."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from escalations.models.access import Person, PersonRole

RoleName = Literal["viewer", "operator", "admin"]
Visitor = AbstractBaseUser | AnonymousUser
View = TypeVar("View", bound=Callable[..., HttpResponseBase])


def role_of(user: Visitor) -> str | None:
    """None for someone who is signed out or removed."""
    return user.role if isinstance(user, Person) and user.is_active else None


def has_role(user: Visitor, least: RoleName) -> bool:
    return role_of(user) in PersonRole.values[PersonRole.values.index(least) :]


def requires(least: RoleName) -> Callable[[View], View]:
    """Keep a view to people with at least this role. Others are sent to sign in, or get 403."""

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _ask_to_sign_in(request)
            if not has_role(request.user, least):
                return render(request, "access/forbidden.html", {"needed": least}, status=403)
            response = view(request, *args, **kwargs)
            add_never_cache_headers(response)
            return response

        return cast(View, guarded)

    return decorate


def _ask_to_sign_in(request: HttpRequest) -> HttpResponseBase:
    """Signing in leads back to the page that was open, never to a fragment or to where a form posts."""
    if htmx := HtmxDetails(request):
        return HttpResponseClientRedirect(redirect_to_login(htmx.current_url_abs_path or "/").url)
    if request.method in ("GET", "HEAD"):
        return redirect_to_login(request.get_full_path())
    return redirect_to_login(request.headers.get("Referer", "/"))


def abilities(request: HttpRequest) -> dict[str, Any]:
    """A context processor, so that pages offer only what their reader may do."""
    user = getattr(request, "user", AnonymousUser())
    return {"role": role_of(user), "can_operate": has_role(user, "operator"), "can_admin": has_role(user, "admin")}
