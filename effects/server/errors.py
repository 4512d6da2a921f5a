"""Answers to requests that reach no view."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.views import defaults

from effects.api.problems import problem


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if not isinstance(exception, DisallowedHost):
        return defaults.bad_request(request, exception)
    advice = "Quiesce does not answer to this host name. Put it in QUIESCE_PUBLIC_URL or QUIESCE_ALLOWED_HOSTS.\n"
    return HttpResponseBadRequest(advice, content_type="text/plain")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return problem(404, "The API has no such path. /api/v1/openapi.json lists them.")
    return defaults.page_not_found(request, exception)
