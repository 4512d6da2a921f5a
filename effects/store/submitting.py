"""Submitting a batch, and telling whoever its changes concern."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from django.core.exceptions import ImproperlyConfigured
from django.db import InterfaceError, OperationalError, transaction

from effects import jobs
from effects.core import leases
from effects.core.answers import Answer, Refused
from effects.core.batch import Batch, ScopedKey
from effects.core.commands import Command, Sweep
from effects.core.dispatch import Assignment, Offer
from effects.core.errors import LedgerUnavailable
from effects.core.machine import Applied
from effects.core.points import reached
from effects.core.words import LeaseStatus
from effects.store import committing, controls
from effects.store.connecting import taking_turns, using
from effects.store.database import Conflict, Database
from effects.store.tables import EFFECTS, LEASES, Rows

logger = logging.getLogger(__name__)

_OUTAGES = (Conflict, InterfaceError, OperationalError, OSError)


def submit(commands: Sequence[Command], *, scope: str | None = None, offer: Offer | None = None) -> Applied:
    """Apply the commands in order, in one transaction, and then claim due steps for the offer.

    With a `scope`, other scopes' runs do not exist. If the database fails, this raises and the commands may be resent.
    """
    if offer and using(controls.exist):
        with taking_turns():
            return _submit(commands, scope, controls.narrow(offer, commands))
    return _submit(commands, scope, offer)


def _submit(commands: Sequence[Command], scope: str | None, offer: Offer | None) -> Applied:
    due = using(partial(_due, offer=offer)) if offer and offer.free > 0 else []
    if not commands and not due:
        return Applied([], [])
    try:
        return _commit(commands, scope, offer, due)
    except _OUTAGES:
        raise
    except Exception:
        return _run_by_run(commands, scope, offer, due)


def wake_waiters(keys: Collection[ScopedKey]) -> None:
    """Move on the runs that are first in line for these keys, where nothing holds them back."""
    waiters = leases.first_in_line(using(lambda database: database.read(keys, leases.FOREVER).leases))
    submit([Sweep(run_id) for run_id in waiters])


def _due(database: Database, offer: Offer) -> list[str]:
    return list(dict.fromkeys(database.due(offer.listed(), offer.free)))


def _commit(commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Collection[str]) -> Applied:
    applied, batch, saved = using(lambda database: committing.commit(database, commands, scope, offer, due))
    if saved:
        transaction.on_commit(lambda: _announce(batch, saved), robust=True)
    return applied


def _run_by_run(commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Sequence[str]) -> Applied:
    """One run that cannot be processed must not stop the others."""
    places: defaultdict[str, list[int]] = defaultdict(list, {run_id: [] for run_id in due})
    for place, command in enumerate(commands):
        places[command.run].append(place)
    answers: dict[int, Answer] = {}
    assignments: list[Assignment] = []
    for run_id, own in places.items():
        rest = offer and controls.left_of(offer, assignments)
        try:
            applied = _commit([commands[place] for place in own], scope, rest, [run_id])
        except _OUTAGES:
            raise
        except Exception as error:
            logger.exception("Run %s cannot be processed.", run_id)
            why = error if isinstance(error, ImproperlyConfigured) else "Its log has the cause."
            refusal = Refused.because(LedgerUnavailable(f"The ledger failed on run {run_id}. {why}"))
            applied = Applied([refusal] * len(own), [])
        answers.update(zip(own, applied.answers, strict=True))
        assignments += applied.assignments
    return Applied([answers[place] for place in range(len(commands))], assignments)


def _announce(batch: Batch, saved: Rows) -> None:
    """All of this is only for speed: the sweeper finds whatever a crash here leaves behind."""
    reached("store.after_commit")
    if any(effect.due_at is not None and effect.due_at <= batch.now for effect in saved.get(EFFECTS, ())):
        jobs.wake(jobs.STEPS)
    if any(event.unannounced and event.type != "run.finished" for event in batch.events):
        jobs.wake(jobs.WEBHOOKS)
    if batch.queues_moved and using(_anyone_waits):
        wake_waiters({(lease.scope, lease.key) for lease in saved[LEASES] if lease.status is not LeaseStatus.HELD})


def _anyone_waits(database: Database) -> bool:
    return bool(database.query("SELECT 1 FROM effects_lease WHERE queued_at IS NOT NULL LIMIT 1"))
