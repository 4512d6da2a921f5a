"""The airline's tools, declared to Quiesce. Each takes the recorded call, whose result the service then applies."""

import os
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import urllib3

from effects import (
    Absent,
    Changed,
    Effect,
    NotApplied,
    PreconditionFailed,
    Present,
    Tool,
    current_effect,
    effect,
    read_only,
)

from .service import URL_VARIABLE, Revision
from .trials import IRREVERSIBLE, REVERSIBLE, Call

# The service is on this machine, so no request lingers on its way there.
SETTLE = 2


@read_only(key="{record}")
def get_reservation_details(task: int, record: str) -> Any:
    return _request("GET", task, record)


def send(task: int, record: str, call: Call, reference: str = "", query: str = "") -> Any:
    """The bare request, as an agent without Quiesce makes it."""
    return _request("POST", task, record, query, json={"call": call.model_dump(), "reference": reference})


def _write(task: int, record: str, call: Call) -> Revision:
    revision: Revision = send(task, record, call, reference=current_effect().id)
    return revision


def _ask_first(e: Effect) -> None:
    """A staged call that the airline would refuse is refused now, as it was in its trial, and not at the commit."""
    send(**e.args, query="?dry-run")


def _check(e: Effect) -> Present | Absent | Changed:
    revisions = _request("GET", e.args["task"], e.args["record"])
    ours = next((revision for revision in revisions if revision["reference"] == e.id), None)
    if ours is None:
        return Absent()
    built_on = ours is not revisions[-1] and e.args["call"].tool in REVERSIBLE
    return Changed(revisions[-1]) if built_on else Present(ours)


def _revert(e: Effect) -> None:
    _request("DELETE", e.args["task"], e.args["record"], headers={"If-Match": str(e.observed["version"])})


def _request(method: str, task: int, record: str, query: str = "", **options: Any) -> Any:
    url = f"{os.environ[URL_VARIABLE]}/{task}/{quote(record, safe='')}{query}"
    response = urllib3.request(method, url, retries=False, timeout=60, **options)
    match response.status:
        case HTTPStatus.OK | HTTPStatus.CREATED:
            return response.json()
        case HTTPStatus.UNPROCESSABLE_ENTITY:
            raise NotApplied(response.json())
        case HTTPStatus.PRECONDITION_FAILED:
            raise PreconditionFailed(response.json())
    raise RuntimeError(f"The airline answered {response.status} to {method} {url}")


def _declare(name: str) -> Tool[..., Revision]:
    # A trial that sent the same certificate twice is replayed as it was.
    tool = effect(name=name, key="{record}", settle=SETTLE, repeatable=name in IRREVERSIBLE)(_write)
    tool.validate(_ask_first)
    tool.check(_check)
    if name in REVERSIBLE:
        tool.undo(_revert)
    return tool


WRITES = {name: _declare(name) for name in REVERSIBLE + IRREVERSIBLE}
