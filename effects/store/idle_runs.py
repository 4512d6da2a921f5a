"""Open runs that a batch only keeps alive. That changes nothing but the run's own row, so they need not be loaded."""

from collections.abc import Sequence
from math import inf

from effects.core.commands import Command, Heartbeat, Sweep
from effects.core.rows import Run
from effects.store import clock, failures
from effects.store.books import FEW_EFFECTS
from effects.store.database import Database, Reading

_BATCH_LASTS = 1.0  # More than the instants that a batch's commands add to its time.


def find(database: Database, runs: Sequence[Run], commands: Sequence[Command], reading: Reading) -> dict[str, float]:
    """Each such run, with the latest time that its batch may have: after that, one of its timers could fire."""
    busy = {each.run for each in commands if not (type(each) is Sweep or (type(each) is Heartbeat and not each.calls))}
    swept = {each.run for each in commands if type(each) is Sweep}
    idle = {run.id: run for run in runs if run.decided_at is None and run.id not in busy}
    soon = max(reading.database_time, clock.recent() or 0) + 2 * _BATCH_LASTS
    first_timer = {run.id: run.due_at or 0 for run in idle.values() if run.id not in swept}

    # `due_at` may be too early. Where no other row has a timer, the run's own tell the truth.
    large = {run.id for run in idle.values() if run.effects_used > FEW_EFFECTS and first_timer.get(run.id, 0) <= soon}
    if large := large.difference(failures.suspects(large)):  # A sweep finds out whether those load again.
        downtime = reading.clock.downtime if reading.clock else 0
        for run in map(idle.__getitem__, large.difference(database.with_work(large))):
            first_timer[run.id] = min(run.silent_at, run.deadline or inf) + downtime
    return {run_id: moment - _BATCH_LASTS for run_id, moment in first_timer.items() if moment > soon}
