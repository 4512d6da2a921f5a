"""A way around the middleware that pages need."""

from collections.abc import Callable
from functools import cache

from django.http import HttpRequest, HttpResponseBase
from django.urls import resolve

View = Callable[[HttpRequest], HttpResponseBase]

# Load balancers probe by address, over plain HTTP.
DIRECT_PATHS = frozenset({"/healthz", "/healthz/web"})


def shortcut(get_response: View) -> View:
    """Hand `DIRECT_PATHS` straight to their views. It goes first in MIDDLEWARE."""

    @cache
    def view_at(path: str) -> View:
        return resolve(path).func

    def middleware(request: HttpRequest) -> HttpResponseBase:
        path = request.path_info
        return view_at(path)(request) if path in DIRECT_PATHS else get_response(request)

    return middleware
