"""The web process. It never imports a tools module."""

import os
from collections.abc import Iterable
from io import BytesIO
from typing import cast
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import resolve

from effects.core import limits, wire
from effects.server.tuning import importing, spare_the_collector

os.environ["DJANGO_SETTINGS_MODULE"] = "effects.server.settings"
with importing():
    _django = get_wsgi_application()
    _commands = convert_exception_to_response(resolve(wire.PATH).func)  # It imports every view, before any call waits.
    from effects import sweeper  # It needs the models that Django has just loaded.


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Every tool call waits for `wire.PATH`, which needs none of the middleware and signals that pages do."""
    if not environ.get("CONTENT_LENGTH") and environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
        _measure_body(environ)
    if environ["PATH_INFO"] != wire.PATH:
        return _django(environ, start_response)
    response = cast(HttpResponse, _commands(WSGIRequest(environ)))
    start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
    return [response.content]


def _measure_body(environ: WSGIEnvironment) -> None:
    """Django takes a chunked body for an empty one. Reading stops just past the limit, which Django then enforces."""
    body = BytesIO()
    while body.tell() <= limits.REQUEST_BYTES and (piece := environ["wsgi.input"].read(64 * 1024)):
        body.write(piece)
    environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(body.tell()), body
    body.seek(0)


spare_the_collector()
sweeper.start()
