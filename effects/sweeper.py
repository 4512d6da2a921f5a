"""A thread in each web process that acts on the passing of time, and finds work that no worker was told of."""

import logging
import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.db import close_old_connections
from django.utils.module_loading import import_string

from effects import jobs, store
from effects.api.batching import batcher
from effects.core.commands import Sweep
from effects.models import Effect, Lease, Run
from effects.store import uptime
from effects.store.connecting import using

logger = logging.getLogger(__name__)

RUNS_AT_ONCE = 200


def start() -> None:
    """Each chore has its own thread, so that a slow one cannot make a timer late."""
    extras = [import_string(path) for path in settings.QUIESCE_SWEEPS]
    for chores in ([sweep], extras):
        threading.Thread(target=_repeat, args=[chores], name="quiesce-sweeper", daemon=True).start()


def sweep() -> None:
    # While requests are held up, so are heartbeats, and that time must not count against their runs.
    listening = batcher.busy_for() < 2 * uptime.tick_seconds()
    now = using(uptime.tick) if listening else uptime.database_time()
    due = Run.objects.filter(due_at__lte=now).order_by("due_at").values_list("id", flat=True)
    store.submit([Sweep(run_id) for run_id in due[:RUNS_AT_ONCE]])
    if Effect.objects.filter(step__isnull=False, due_at__lte=now).exists():
        jobs.wake(jobs.STEPS, reinforce=True)
    if awaited := set(Lease.objects.filter(queued_at__isnull=False).values_list("scope", "key")):
        store.wake_waiters(awaited)


def _repeat(chores: list[Callable[[], None]]) -> None:
    failing = set()
    while True:
        for chore in chores:
            try:
                chore()
                failing.discard(chore)
            except Exception:
                if chore not in failing:
                    logger.exception("The sweeper failed, and will keep trying.")
                failing.add(chore)
                close_old_connections()
        time.sleep(uptime.tick_seconds())
