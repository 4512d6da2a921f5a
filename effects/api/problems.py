"""Every error that the API gives has one shape."""

import logging
from http import HTTPStatus
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.db import Error as DatabaseError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Schema
from ninja.errors import AuthenticationError, HttpError, ValidationError

from effects.core import limits
from effects.core.errors import InvalidRequest, LedgerUnavailable, NotFound, SpeculativeEffectViolation

logger = logging.getLogger(__name__)

_STATUSES = {NotFound: 404, InvalidRequest: 422, LedgerUnavailable: 503}


class Problem(Schema):
    error: str
    message: str


def responses(success: Any, *statuses: int) -> dict[int, Any]:
    """An operation's `response=`: its success, the problems that any operation can have, and its own."""
    return {200: success} | dict.fromkeys((401, 403, *statuses, 503), Problem)


def problem(status: int, message: str, error: str = "") -> HttpResponse:
    body = {"error": error or HTTPStatus(status).name.title().replace("_", ""), "message": message}
    response = JsonResponse(body, status=status)
    if status in (429, 503):
        response["Retry-After"] = "1"
        response._has_been_logged = True  # type: ignore[attr-defined]
    return response


def _explain(request: HttpRequest, error: Any) -> HttpResponse:
    match error:
        case SpeculativeEffectViolation():
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)
            return problem(status, str(error), type(error).__name__)
        case ValidationError():
            faults = (f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors[:10])
            return problem(422, "; ".join(faults), InvalidRequest.__name__)
        case AuthenticationError():
            response = problem(401, "Send a token that is in use, as `Authorization: Bearer TOKEN`.")
            response["WWW-Authenticate"] = "Bearer"
            return response
        case RequestDataTooBig() | HttpError(__cause__=RequestDataTooBig()):
            return problem(413, f"A request can have at most {limits.REQUEST_BYTES:,} bytes.", InvalidRequest.__name__)
        case HttpError():
            return problem(error.status_code, str(error))
        case Http404():
            return problem(404, "There is no such thing.")
    logger.error("The database failed: %s", error)
    return problem(503, "The ledger's database cannot be used just now.", LedgerUnavailable.__name__)


def install(api: NinjaAPI) -> None:
    kinds = (SpeculativeEffectViolation, ValidationError, AuthenticationError, HttpError, RequestDataTooBig, Http404)
    for kind in (*kinds, DatabaseError):
        api.add_exception_handler(kind, _explain)
