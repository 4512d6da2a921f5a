"""One transaction: lock runs, then keys, then the clock; apply the core; save."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from math import inf

from django.conf import settings
from django.db import connection, transaction

from effects.core import machine
from effects.core.answers import Refused
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Command, Open
from effects.core.dispatch import Offer
from effects.core.errors import InvalidRequest, NotFound
from effects.core.leases import FOREVER
from effects.core.points import reached
from effects.core.rows import Run
from effects.store import books, clock, controls, idle_runs, splitting, uptime
from effects.store.database import Database
from effects.store.splitting import Committed

_NO_KEYS = machine.Needs(set(), FOREVER, set())

_loading_much = threading.Lock()


class _WrongGuess(Exception):
    """What was assumed before the runs were read does not hold, so the transaction starts again."""


class _TooLarge(Exception):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        """Each run's whole size, since it may have left the cache by the time of its part."""
        self.sizes = sizes


def commit(
    database: Database, commands: Sequence[Command], scope: str | None, offer: Offer | None, due: Collection[str]
) -> Committed:
    """The offer is filled from the runs that the commands name, and from those in `due` that nobody has locked.

    Runs that are too large to load together take several transactions, and some of `due` may be left for the next call.
    """
    try:
        return _commit(database, commands, scope, offer, due, splitting.LOAD_BYTES)
    except _TooLarge as error:
        parts = splitting.split(commands, due, error.sizes)
    nested, done = connection.in_atomic_block, []
    with ExitStack() as stack:
        if nested and len(parts) > 1:
            # The parts' locks add up, so they are taken first, and in order.
            stack.enter_context(transaction.atomic())
            database.lock_with_all_keys({command.run for command in commands})
        for part in parts:
            with nullcontext() if nested else _loading_much:  # Whoever has it may be waiting for the outer locks.
                # Steps are claimed last, since a failure after that would lose them.
                last = part is parts[-1]
                own = [commands[place] for place in part.places]
                committed = _commit(database, own, scope, offer if last else None, part.due, inf, last or not nested)
                done.append(splitting.without_payloads(committed))
                del committed
    return splitting.join(parts, done)


def _commit(
    database: Database,
    commands: Sequence[Command],
    scope: str | None,
    offer: Offer | None,
    due: Collection[str],
    most_bytes: float,
    cache: bool = True,
) -> Committed:
    taken = books.take([*(command.run for command in commands), *due], scope)
    try:
        try:
            committed, whole = _transact(database, commands, scope, offer, due, most_bytes, taken, guess=True)
        except _WrongGuess:
            committed, whole = _transact(database, commands, scope, offer, due, most_bytes, taken, guess=False)
    except _TooLarge:
        if not connection.in_atomic_block:
            books.keep(taken.values())
        raise
    if cache:
        transaction.on_commit(lambda: books.keep(whole))
    return committed


def _transact(
    database: Database,
    commands: Sequence[Command],
    scope: str | None,
    offer: Offer | None,
    due: Collection[str],
    most_bytes: float,
    taken: dict[str, Book],
    guess: bool,
) -> tuple[Committed, list[Book]]:
    """It also returns the books that have all their rows."""
    named = dict.fromkeys(command.run for command in commands)
    if_free = [run_id for run_id in due if run_id not in named]
    # If every run is cached, its keys are locked in the same round trip.
    all_cached = guess and len(taken) == len(named) + len(if_free)
    foreseen = machine.needs(taken, commands) if all_cached else _NO_KEYS
    with database.batch():
        runs, reading = database.lock(list(named), if_free, foreseen)
        refusals = {} if scope is None else _outside(scope, commands, runs)
        allowed = [command for place, command in enumerate(commands) if place not in refusals]
        runs = [run for run in runs if scope in (None, run.scope)]
        idle: dict[str, float] = {}
        if guess and offer is None and (uncached := [run for run in runs if run.id not in taken]):
            idle = idle_runs.find(database, uncached, allowed, reading)
        if since := books.behind([run for run in runs if run.id not in idle], taken):
            if most_bytes < inf and sum(books.bytes_to_load(database, runs, since).values()) > most_bytes:
                sizes = books.bytes_to_load(database, runs, dict.fromkeys([run.id for run in runs], -1))
                raise _TooLarge({run.id: sizes.get(run.id, 0) for run in runs})
            books.load(database, runs, taken, since)
        open_books = {run.id: Book(run) if run.id in idle else taken[run.id] for run in runs}
        needs = foreseen if all_cached and not since and not refusals else machine.needs(open_books, allowed)
        if needs.keys and not (needs.keys <= foreseen.keys and needs.since >= foreseen.since):
            if foreseen.keys:
                raise _WrongGuess  # Waiting for more keys while it holds some could deadlock.
            _, reading = database.lock((), (), needs)
        listed = database.leases_under(needs.prefixes, needs.since) if needs.prefixes else []
        time = clock.time_of(database, reading)
        if idle and time.now > min(idle.values()):
            raise _WrongGuess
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
    for place, refusal in refusals.items():
        applied.answers.insert(place, refusal)
    return Committed(applied, batch, saved), [book for run_id, book in open_books.items() if run_id not in idle]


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
