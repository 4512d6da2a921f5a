"""Sign-in through an OpenID Connect provider. Authlib checks the state, the nonce and the ID token."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from . import identities
from .signing_in import SignIn, enter

logger = logging.getLogger(__name__)

NEXT = "oidc_next"
TIMEOUT_SECONDS = 5


@functools.cache
def _provider(issuer: str) -> Any:
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=settings.QUIESCE_OIDC_CLIENT_ID,
        client_secret=settings.QUIESCE_OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={
            "scope": settings.QUIESCE_OIDC_SCOPES,
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )


def _with_provider(step: Callable[[HttpRequest, Any], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Whatever goes wrong leads back to the sign-in page, with the reason."""

    @never_cache
    @require_GET
    def view(request: HttpRequest) -> HttpResponse:
        if not settings.QUIESCE_OIDC_ISSUER:
            raise Http404
        from authlib.common.errors import AuthlibBaseError
        from joserfc.errors import JoseError
        from requests import RequestException

        try:
            return step(request, _provider(settings.QUIESCE_OIDC_ISSUER))
        except ValidationError as refusal:
            reason = refusal.messages[0]
            logger.warning("Single sign-on was refused: %r", reason)
        except (AuthlibBaseError, JoseError, RequestException) as error:
            # Anyone can write the `error` of a callback's address, so its words go only to the log.
            reason = "Single sign-on did not complete. Try again; if it goes on, the server's log has the cause."
            logger.warning("Single sign-on failed: %r", error)
        messages.error(request, reason)
        return redirect("sign-in")

    return view


@_with_provider
def begin(request: HttpRequest, provider: Any) -> HttpResponse:
    request.session[NEXT] = SignIn(request=request).get_success_url()
    response: HttpResponse = provider.authorize_redirect(request, settings.QUIESCE_PUBLIC_URL + reverse("oidc-return"))
    return response


@_with_provider
def finish(request: HttpRequest, provider: Any) -> HttpResponse:
    token = provider.authorize_access_token(request)
    if "userinfo" not in token:
        raise ValidationError("The provider sent no ID token. QUIESCE_OIDC_SCOPES must include openid.")
    claims = dict(token["userinfo"])
    # Providers may keep the address and the groups out of the ID token.
    if "userinfo_endpoint" in provider.server_metadata:
        claims = {**provider.userinfo(token=token), **claims}
    user = identities.person_for(claims)
    next_page = request.session.pop(NEXT, settings.LOGIN_REDIRECT_URL)
    enter(request, user, "single sign-on")
    return HttpResponseRedirect(next_page)
