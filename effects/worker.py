"""The process that runs checks, undos, staged calls and correctives."""

import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from inspect import cleandoc

import msgspec
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.utils import timezone

from effects import jobs, models, store
from effects.client import registry
from effects.client.pump import Retire
from effects.client.shift import BEATS_PER_TIMEOUT, Claim, Finished, Shift
from effects.core.values import storable
from effects.loading import load_tools

logger = logging.getLogger(__name__)

THREADS = 128
POLL_SECONDS = 0.02
DRAIN_AFTER_SECONDS = 60
"""How long a worker with a hung call goes on claiming, in the hope of a lull in which to be replaced."""


class Steps:
    threads = THREADS

    def __init__(self, shift: Shift) -> None:
        self._shift = shift
        self._hung_since: float | None = None

    def exchange(self, finished: list[Finished], free: int) -> list[Claim]:
        # Outcomes that are not yet stored would be lost with the process, so it stays and works until they are.
        hung = [] if self._shift.unrecorded else [claim for claim in self._shift.held if claim.hung]
        self._hung_since = (self._hung_since or time.monotonic()) if hung else None
        idle = len(hung) == len(self._shift.held)
        if self._hung_since and (idle or time.monotonic() - self._hung_since > DRAIN_AFTER_SECONDS):
            free = 0
        claims = self._shift.exchange(finished, free)
        if hung and idle and self._shift.held and not self._shift.unrecorded:
            # Python cannot stop a thread, so only a new process gets it back.
            logger.error("%s has hung past its timeout, so this worker is being replaced.", hung[0].work.tool)
            raise Retire
        return claims

    def perform(self, task: Claim) -> Finished:
        return self._shift.perform(task)


def run(tools_module: str) -> None:
    tools = load_tools(tools_module)
    shift = Shift(
        f"{socket.gethostname()[:100]}:{os.getpid()}",
        tools,
        lambda commands, offer: store.submit(commands, offer=offer),
        settings.QUIESCE_HEARTBEAT_TIMEOUT,
    )
    _describe(tools)
    with _present(shift):
        jobs.serve(jobs.STEPS, Steps(shift), POLL_SECONDS, unrecorded=lambda: shift.unrecorded)


def _describe(tools: registry.Tools) -> None:
    described = [
        models.Tool(
            name=name,
            version=tool.version,
            description=storable(cleandoc(tool.__doc__ or "")),
            parameters=json.dumps(tool.parameters),
            signature=tool.declaration,
            redact=sorted(tool.options.redact),
            traits=msgspec.to_builtins(tool.traits),
            approvers=tool.options.approvers,
        )
        for name, tool in sorted(tools.items())
    ]
    changing = ["description", "parameters", "signature", "redact", "traits", "approvers"]
    models.Tool.objects.bulk_create(
        described, update_conflicts=True, unique_fields=["name", "version"], update_fields=changing
    )


@contextmanager
def _present(shift: Shift) -> Iterator[None]:
    """Show this worker and its tools on the overview for as long as the block lasts."""
    row = models.Worker(name=shift.name, tools=shift.versions, signatures=shift.signatures)
    leaving = threading.Event()

    def stay() -> None:
        while not leaving.wait(settings.QUIESCE_HEARTBEAT_TIMEOUT / BEATS_PER_TIMEOUT):
            close_old_connections()
            with suppress(DatabaseError):
                row.heard_at = timezone.now()
                row.save()

    models.Worker.objects.filter(heard_at__lt=timezone.now() - timedelta(days=1)).delete()
    row.save()
    threading.Thread(target=stay, name="quiesce-presence", daemon=True).start()
    try:
        yield
    finally:
        leaving.set()
        with suppress(DatabaseError):
            models.Worker.objects.filter(name=shift.name).delete()
