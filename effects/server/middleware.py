"""The outermost middleware."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from django.http import HttpRequest, HttpResponseBase, UnreadablePostError
from django.urls import resolve

View = Callable[[HttpRequest], HttpResponseBase]

# Load balancers probe by address, over plain HTTP.
DIRECT_PATHS = frozenset({"/healthz", "/healthz/web"})
DISCARDED_BYTES = 64 * 1024


def shortcut(get_response: View) -> View:
    """Hand `DIRECT_PATHS` straight to their views. It goes first in MIDDLEWARE."""

    @cache
    def view_at(path: str) -> View:
        return resolve(path).func

    def middleware(request: HttpRequest) -> HttpResponseBase:
        path = request.path_info
        return view_at(path)(request) if path in DIRECT_PATHS else get_response(request)

    return middleware


def finish_reading(get_response: View) -> View:
    """granian hangs up, unannounced, when a body goes unread, which would fail the sender's next request."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        with suppress(UnreadablePostError):
            request.read(DISCARDED_BYTES)
        return response

    return middleware
