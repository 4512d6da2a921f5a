"""Submitting a batch, and telling whoever its changes concern."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from effects import jobs
from effects.core import leases
from effects.core.answers import Answer
from effects.core.batch import Batch, ScopedKey
from effects.core.commands import Command, Describe, Heartbeat, Sweep
from effects.core.dispatch import Assignment, Offer
from effects.core.errors import LedgerUnavailable
from effects.core.machine import Applied
from effects.core.points import reached
from effects.core.wire import Retry
from effects.core.words import LeaseStatus
from effects.models import Lease
from effects.store import committing, controls, failures
from effects.store.connecting import require_writable, taking_turns, using
from effects.store.database import Database
from effects.store.setting_aside import set_aside
from effects.store.tables import EFFECTS, LEASES, Rows

logger = logging.getLogger(__name__)


def submit(commands: Sequence[Command], *, scope: str | None = None, offer: Offer | None = None) -> Applied:
    """Apply the commands in order, in one transaction, and then claim due steps for the offer.

    With a `scope`, other scopes' runs do not exist. If the database fails, this raises and the commands may be resent.
    If only one run fails, all its commands are answered `Retry`, and the other runs go on without it.
    """
    if offer and using(controls.exist):
        with taking_turns():
            return _submit(commands, scope, controls.narrow(offer, commands))
    return _submit(commands, scope, offer)


def _submit(commands: Sequence[Command], scope: str | None, offer: Offer | None) -> Applied:
    due = using(partial(_due, offer=offer)) if offer and offer.free > 0 else []
    return _apply(commands, scope, offer, due)


def _apply(commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Sequence[str]) -> Applied:
    if not commands and not due:
        return Applied([], [])
    runs = {*due, *(command.run for command in commands)}
    apart = failures.suspects(runs)
    if not apart:
        try:
            return _commit(commands, scope, offer, due)
        except Exception:
            using(require_writable)
            apart = runs
    return _in_parts(commands, scope, offer, due, apart)


def wake_waiters(keys: Collection[ScopedKey]) -> None:
    """Move on the runs that are first in line for these keys, where nothing holds them back."""
    try:
        waiters = leases.first_in_line(using(lambda database: database.read(keys, leases.FOREVER).leases))
    except msgspec.ValidationError:  # A lease is damaged. Trying every waiter finds those that it concerns.
        waiters = list(Lease.objects.filter(queued_at__isnull=False).values_list("run", flat=True).distinct())
    submit([Sweep(run_id) for run_id in waiters])


def _due(database: Database, offer: Offer) -> list[str]:
    return list(dict.fromkeys(database.due(offer.listed(), offer.free)))


def _commit(commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Collection[str]) -> Applied:
    applied, batch, saved = using(lambda database: committing.commit(database, commands, scope, offer, due))
    if saved:
        transaction.on_commit(lambda: _announce(batch, saved), robust=True)
    return applied


def _in_parts(
    commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Sequence[str], apart: Collection[str]
) -> Applied:
    """The runs that are not `apart` share a transaction, and then each of the others has its own."""
    places: defaultdict[str, list[int]] = defaultdict(list, {run_id: [] for run_id in due if run_id in apart})
    shared: list[int] = []
    for place, command in enumerate(commands):
        (places[command.run] if command.run in apart else shared).append(place)
    answers: dict[int, Answer] = {}
    assignments: list[Assignment] = []

    def take(own: list[int], applied: Applied) -> None:
        answers.update(zip(own, applied.answers, strict=True))
        assignments.extend(applied.assignments)

    shared_due = [run_id for run_id in due if run_id not in apart]
    take(shared, _apply([commands[place] for place in shared], scope, offer, shared_due))
    try:
        for run_id, own in places.items():
            rest = offer and controls.left_of(offer, assignments)
            take(own, _alone(run_id, [commands[place] for place in own], scope, rest, run_id in due))
    except Exception:
        if not assignments:  # These are on record as begun, so their worker must get them.
            raise
    outage = Retry(LedgerUnavailable.__name__, "The ledger's database cannot be used just now.")
    return Applied([answers.get(place, outage) for place in range(len(commands))], assignments)


def _alone(run_id: str, commands: Sequence[Command], scope: str | None, offer: Offer | None, due: bool) -> Applied:
    """It raises only if the whole database is at fault."""
    asked = any(type(command) is not Sweep for command in commands)
    if asked and not due and (streak := failures.pausing(run_id, scope)):
        return _failed(run_id, commands, streak.reason)
    try:
        applied = _commit(commands, scope, offer, [run_id])
    except Exception as error:
        using(require_writable)
        if failures.note_failure(run_id):
            logger.exception("Run %s cannot be processed, and will be tried again.", run_id)
        # Any other message might quote a redacted value.
        reason = str(error) if isinstance(error, ImproperlyConfigured) else f"{type(error).__name__}: see its log."
        if not (asked and _loads(run_id, scope)):
            _set_aside(run_id, scope, reason)
        return _failed(run_id, commands, reason)
    if not commands or any(type(command) is not Heartbeat for command in commands):  # One may not load its run.
        failures.end_streak(run_id)
    return applied


def _failed(run_id: str, commands: Sequence[Command], reason: str) -> Applied:
    retry = Retry(LedgerUnavailable.__name__, f"The ledger failed on run {run_id}. {reason}")
    return Applied([retry] * len(commands), [])


def _loads(run_id: str, scope: str | None) -> bool:
    """If it does, a command was at fault, which is no reason to defer the run's steps."""
    with suppress(Exception):
        _commit([Describe(run_id)], scope, None, ())
        return True
    return False


def _set_aside(run_id: str, scope: str | None, reason: str) -> None:
    streak = failures.note_unreadable(run_id, scope, reason)
    try:
        using(lambda database: set_aside(database, run_id, streak.pause, reason if streak.lasting else None))
    except Exception:
        if streak.count.bit_count() == 1:  # Less and less often.
            logger.exception("Run %s cannot be set aside.", run_id)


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
