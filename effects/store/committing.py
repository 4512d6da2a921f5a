"""One transaction: lock runs, then keys; apply the core; save."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from django.conf import settings
from django.db import transaction

from effects.core import machine
from effects.core.answers import Refused
from effects.core.batch import Batch
from effects.core.commands import Command, Open
from effects.core.dispatch import Offer
from effects.core.errors import InvalidRequest, NotFound
from effects.core.leases import FOREVER
from effects.core.points import reached
from effects.core.rows import Run
from effects.store import books, clock, controls, uptime
from effects.store.database import Database
from effects.store.tables import Rows

_NO_KEYS = machine.Needs(set(), FOREVER, set())


class Committed(NamedTuple):
    applied: machine.Applied
    batch: Batch
    saved: Rows


def commit(
    database: Database, commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Collection[str]
) -> Committed:
    """The offer is filled from the runs that the commands name, and from those in `due` that nobody has locked."""
    named = dict.fromkeys(command.run for command in commands)
    if_free = [run_id for run_id in due if run_id not in named]
    taken = books.take([*named, *if_free], scope)
    # If every run is known, keys are locked in the same round trip. Locking only some of them would risk deadlock.
    foreseen = machine.needs(taken, commands) if len(taken) == len(named) + len(if_free) else _NO_KEYS
    with database.batch():
        runs, reading = database.lock(list(named), if_free, foreseen)
        refusals = {} if scope is None else _outside(scope, commands, runs)
        allowed = [command for place, command in enumerate(commands) if place not in refusals]
        open_books = books.load(database, [run for run in runs if scope in (None, run.scope)], taken)
        needs = machine.needs(open_books, allowed)
        if needs != foreseen:
            _, reading = database.lock((), (), needs)
        listed = database.leases_under(needs.prefixes, needs.since) if needs.prefixes else []
        time = clock.time_of(database, reading)
        batch = Batch(
            open_books,
            now=time.now,
            downtime=uptime.downtime(time),
            heartbeat_timeout=settings.QUIESCE_HEARTBEAT_TIMEOUT,
            keys=needs.keys,
            leases=[*reading.leases, *listed],
        )
        applied = machine.apply(batch, allowed, offer and controls.left_of(offer, ()))  # A copy, for a second try.
        if saved := books.changes(batch):
            database.save(saved)
            reached("store.before_commit")
    transaction.on_commit(lambda: books.keep(open_books.values()))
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
