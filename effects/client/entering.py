"""Opening a run. Under a key, that means finding which of the key's runs applies: see `effects.core.run_keys`."""

import asyncio
import logging
import math
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from effects.client import context
from effects.client.channel import Channel
from effects.client.flows import Flow, Pause
from effects.core.answers import Described, Next, Pending
from effects.core.commands import Abort, Open
from effects.core.errors import InvalidRequest
from effects.core.values import KEYED_RUN_PREFIX
from effects.core.wire import Watch

if TYPE_CHECKING:
    from effects.client.run import Run

logger = logging.getLogger(__name__)

WARN_AFTER_SECONDS = 15
"""A run can wait for ever, for a tool that no worker has for instance, so a long wait says once where to look."""


class _Caller(NamedTuple):
    thread: tuple[int, int]
    task: int


_entered_from: "WeakKeyDictionary[Run, _Caller]" = WeakKeyDictionary()


def open_run(channel: Channel, first: Open, blocking: bool) -> Flow[Described]:
    yield from _refuse_inside_a_branch(first)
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
                    _refuse_to_wait_for_itself(channel, opening, blocking)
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


def _refuse_inside_a_branch(opening: Open) -> Flow[None]:
    """A task that a winner started may go on after the commit, when nothing can be taken back."""
    if (outer := context.current_branch()) is None:
        return
    ending = yield outer.channel.ask(Watch(outer.run.id))
    if not (isinstance(ending, Described) and ending.winner_committed and ending.winner == outer.name):
        raise InvalidRequest(
            f"The run {opening.name} was not opened: it is inside branch {outer.name} of another run, and would commit "
            "even if that branch lost. Let the sub-agent call its tools in this branch, make its alternatives branches "
            "of the outer run, or open this run from code that was not started inside the branch."
        )


def _caller() -> _Caller:
    task = None
    with suppress(RuntimeError):
        task = asyncio.current_task()
    return _Caller((os.getpid(), threading.get_ident()), id(task))


def _refuse_to_wait_for_itself(channel: Channel, opening: Open, blocking: bool) -> None:
    caller = _caller()
    for reference in _entered_from.keyrefs():
        run = reference()
        holder = run and (run.id, run.ledger.url) == (opening.run, channel.transport.url) and _entered_from.get(run)
        if holder and holder.thread == caller.thread and (blocking or holder.task == caller.task):
            raise InvalidRequest(
                f"The run under the key {opening.key!r} is still open on this very thread, so waiting for it would "
                "never end. In a task, enter with `async with`. To join that run, use `ledger.get(run_id)`."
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
