"""`POST /commands`: everything that a client says. `docs/protocol.md` describes it."""

from collections.abc import Callable
from typing import Any

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from ninja import Router

from effects import store
from effects.api import problems
from effects.api.auth import QuickBearer, token_of
from effects.api.batching import batcher
from effects.core import limits, wire
from effects.core.answers import Answer, Refused
from effects.core.commands import Abort, Call, Command, Confirm, Fork, Heartbeat, Looked, Prune, Report, Withdraw
from effects.core.errors import InvalidRequest, LedgerUnavailable
from effects.core.values import storable
from effects.models import Role
from effects.store import secrets, uptime


def _envelope_of(commands: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(
        msgspec.defstruct("Envelope", [("commands", commands), ("retries", bool, False)])
    ).decode


router = Router(tags=["agents"])
_open_envelope = _envelope_of(list[msgspec.Raw])
# A list is counted only once it is built, and 16 MB of tiny items take 500 MB. An array-like struct skips the rest.
_PLACES = [(f"_{place}", msgspec.Raw, None) for place in range(limits.BATCH_COMMANDS + 1)]
_open_large_envelope = _envelope_of(msgspec.defstruct("Head", _PLACES, array_like=True))
(_REQUEST, _RESPONSE), _components = msgspec.json.schema_components(
    [wire.Request, wire.Response], ref_template="#/components/schemas/wire.{name}"
)
SCHEMAS = {f"wire.{name}": schema for name, schema in _components.items()}
_MUST_ARRIVE = (Report, Confirm, Withdraw, Looked, Fork, Prune, Abort, Heartbeat)


@router.post(
    "/commands",
    auth=QuickBearer(Role.AGENT),
    response=problems.responses(Any, 413, 422, 429),
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/json": {"schema": _REQUEST}}},
        "responses": {200: {"content": {"application/json": {"schema": _RESPONSE}}}},
    },
)
def send_commands(request: HttpRequest) -> HttpResponse:
    """Apply commands in order. Each has its own answer, one refusal leaves the rest alone, and any may be resent."""
    scope, (decoded, retries) = token_of(request).scope, _decode(request.body)
    writes = [_guarded(item) for item in decoded if type(item) not in (Refused, wire.Watch)]
    written = iter(batcher.submit(writes, scope) if writes else ())
    watched = store.watch(runs, scope) if (runs := {item.run for item in decoded if type(item) is wire.Watch}) else {}
    answers: list[Any] = [
        item if isinstance(item, Answer) else watched[item.run] if type(item) is wire.Watch else next(written)
        for item in decoded
    ]
    if not retries:
        answers = _without_retries(decoded, answers)
    body = msgspec.json.encode(wire.Response(answers, uptime.database_time(), settings.QUIESCE_HEARTBEAT_TIMEOUT))
    return HttpResponse(body, content_type="application/json", headers={"Content-Length": len(body)})


def _decode(body: bytes) -> tuple[list[Command | Refused], bool]:
    try:
        if len(body) < limits.PAYLOAD_BYTES:
            envelope = _open_envelope(body)
            texts = envelope.commands
        else:
            envelope = _open_large_envelope(body)
            texts = list(filter(None, msgspec.structs.astuple(envelope.commands)))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(storable(f'The body must be {{"commands": [...]}}: {error}')) from None
    if len(texts) > limits.BATCH_COMMANDS:
        raise InvalidRequest(f"A request can have at most {limits.BATCH_COMMANDS:,} commands.")
    return [wire.decode_command(text) for text in texts], envelope.retries


def _without_retries(commands: list[Command | Refused], answers: list[Any]) -> list[Any]:
    """Such a client drops a command that is refused, and sends a whole request again after a 503.

    That holds up its other runs, so a command that may be dropped is refused if any other was applied.
    """
    failed = [place for place, answer in enumerate(answers) if type(answer) is wire.Retry]
    if failed and (len(failed) == len(answers) or any(isinstance(commands[place], _MUST_ARRIVE) for place in failed)):
        raise LedgerUnavailable(answers[failed[0]].message)
    return [Refused(each.error, each.message) if type(each) is wire.Retry else each for each in answers]


def _guarded(command: Any) -> Command:
    if type(command) is Call and command.args.unmasked is not None:
        command.digest = secrets.keyed(command.digest)
    guarded: Command = command
    return guarded
