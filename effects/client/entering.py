"""Opening a run. Under a key, that means finding which of the key's runs applies: see `effects.core.run_keys`."""

import asyncio
import logging
import math
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from effects.client.channel import Channel
from effects.client.flows import Flow, Pause
from effects.core.answers import Described, Next, Pending
from effects.core.commands import Abort, Open
from effects.core.errors import InvalidRequest
from effects.core.values import KEYED_RUN_PREFIX

if TYPE_CHECKING:
    from effects.client.run import Run

logger = logging.getLogger(__name__)

WARN_AFTER_SECONDS = 15
"""A run can wait for ever, for a tool that no worker has for instance, so a long wait says once where to look."""

_entered_from: "WeakKeyDictionary[Run, object]" = WeakKeyDictionary()


def open_run(channel: Channel, first: Open) -> Flow[Described]:
    opening, waited = first, False
    began = time.monotonic()
    warn_at = began + WARN_AFTER_SECONDS
    while True:
        match (yield from _ask(channel, opening)):
            case Described() as described:
                return described
            case Next(run):
                # During a wait, a late outcome may have reopened an earlier run of the key.
                opening, waited = first if waited else replace(first, run=run), False
            case Pending(status):
                if not waited:
                    _refuse_to_wait_for_itself(channel, opening)
                if time.monotonic() >= warn_at:
                    page = f"{channel.transport.url}/runs/{opening.run}/"
                    logger.warning("Still waiting for another run under the same key. It is %s. See %s", status, page)
                    warn_at = math.inf
                waited = True
                yield Pause.after(began)


def note_entered(run: "Run") -> None:
    if run.id.startswith(KEYED_RUN_PREFIX) and not run.decided:
        _entered_from[run] = _caller()


def note_left(run: "Run") -> None:
    _entered_from.pop(run, None)


def _caller() -> object:
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            return os.getpid(), id(task)
    return os.getpid(), threading.get_ident()


def _refuse_to_wait_for_itself(channel: Channel, opening: Open) -> None:
    for reference in _entered_from.keyrefs():
        run = reference()
        if run and (run.id, run.ledger.url, _entered_from.get(run)) == (opening.run, channel.transport.url, _caller()):
            raise InvalidRequest(
                f"The run under the key {opening.key!r} is still open in this very block, so waiting for it would "
                "never end. Use that run, or `ledger.get(run_id)`."
            )


def _ask(channel: Channel, opening: Open) -> Flow[object]:
    reply = channel.ask(opening)
    try:
        return (yield reply)
    except BaseException:
        if opening.entrant and reply.may_have_acted:
            # If this opened a run, the next entrant should not have to wait for it to fall silent.
            channel.ask(Abort(opening.run, "its client gave up while opening it", opening.entrant), kept=True)
        raise
