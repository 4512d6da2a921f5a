"""Waking and running workers. The database owns pending work, so losing a job or a message only delays it."""

import math
import signal
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.db import close_old_connections

from effects.client.pump import Done, Pump, Retire, Task, Work

# The Redis may be an application's, with RQ queues of its own.
STEPS, WEBHOOKS = "quiesce", "quiesce-webhooks"

# `through_rq` is imported on first use, since RQ and Redis are a fifth of a command's start-up.


def wake(queue: str, *, reinforce: bool = False) -> None:
    """Say that there is work. With `reinforce`, ask for another worker even if one is at it. It never waits."""
    if settings.REDIS_URL:
        from effects.jobs import through_rq

        through_rq.wake(queue, reinforce)


def serve(
    queue: str, work: Work[Task, Done], poll_seconds: float = 0.25, unrecorded: Callable[[], object] = lambda: False
) -> None:
    """Do the work until SIGINT or SIGTERM, and then finish what is held. With no Redis, poll for it."""
    pump = Pump(work, close_old_connections, unrecorded)
    if settings.REDIS_URL:
        from effects.jobs import through_rq

        through_rq.serve(queue, pump)
        return
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, pump.stop)
    with suppress(Retire):
        pump.drain(math.inf, poll_seconds)
