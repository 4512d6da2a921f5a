"""One transaction: lock runs, then keys; apply the core; save."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.db import transaction

from effects.core import machine
from effects.core.answers import Refused
from effects.core.batch import Batch
from effects.core.commands import Command, Open
from effects.core.dispatch import Offer
from effects.core.errors import InvalidRequest, NotFound
from effects.core.points import reached
from effects.core.rows import Run
from effects.store import books, controls, uptime
from effects.store.database import Database
from effects.store.tables import Rows


class Committed(NamedTuple):
    applied: machine.Applied
    batch: Batch
    saved: Rows


def commit(
    database: Database, commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Collection[str]
) -> Committed:
    """The offer is filled from the runs that the commands name, and from those in `due` that nobody has locked."""
    with database.transaction():
        if offer:
            offer = controls.narrow(offer, commands) if controls.exist(database) else msgspec.structs.replace(offer)
        named = dict.fromkeys(command.run for command in commands)
        runs = database.lock_runs(list(named)) if named else []
        if wanted := [run_id for run_id in due if run_id not in named]:
            runs += database.lock_runs(wanted, skip_locked=True)
        refusals = {} if scope is None else _outside(scope, commands, runs)
        allowed = [command for place, command in enumerate(commands) if place not in refusals]
        open_books = books.load(database, [run for run in runs if scope in (None, run.scope)])

        keys, since = machine.needs(open_books, allowed)
        if keys:
            database.lock_keys(keys)
        reading = uptime.noted(database.read(keys, since))
        batch = Batch(
            open_books,
            now=reading.now,
            downtime=uptime.downtime(reading),
            heartbeat_timeout=settings.QUIESCE_HEARTBEAT_TIMEOUT,
            keys=keys,
            leases=reading.leases,
        )
        applied = machine.apply(batch, allowed, offer)
        if saved := books.changes(batch):
            database.save(saved)
            reached("store.before_commit")
        transaction.on_commit(lambda: books.keep(open_books.values()))
    if saved:
        reached("store.after_commit")
    for place, refusal in refusals.items():
        applied.answers.insert(place, refusal)
    return Committed(applied, batch, saved)


def _outside(scope: str, commands: Sequence[Command], runs: Sequence[Run]) -> dict[int, Refused]:
    """Refusals, by place, for commands that reach past the scope. Another scope's run looks like none at all."""
    foreign = {run.id for run in runs if run.scope != scope}
    refusals = {}
    for place, command in enumerate(commands):
        if isinstance(command, Open) and command.scope != scope:
            refusals[place] = Refused.because(InvalidRequest(f"This token can only open runs with scope={scope!r}."))
        elif command.run in foreign:
            refusals[place] = Refused.because(NotFound(f"There is no run {command.run}."))
    return refusals
