"""Fill the configured database with a month of traffic: `python -m benchmarks.fill EFFECTS ESCALATIONS`.

A few runs are played through the real core, and then cloned in SQL, each clone with its own id, keys and times.
"""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from django.apps import apps
from django.db import connection, transaction

from effects.core import commands as c
from effects.core.answers import Granted, Refused, Staged
from effects.core.dispatch import Assignment, Offer
from effects.core.memory import MemoryStore
from effects.core.rows import Traits
from effects.core.values import Payload, branch_id, fingerprint, new_id, new_run_id
from effects.core.words import Action, Finding, Outcome, Step
from effects.server.data import DEFAULT_FOLDER, start_django

SPAN = 30 * 86_400
TABLES = ("Run", "Branch", "Effect", "Compensation", "Lease", "Escalation", "Event")
_CLONES_A_STATEMENT = 10_000
_SERIAL = "zzserialzz"  # In a played run's keys and arguments. Each clone has its own number there.
_TOOLS = {
    "reserve_slot": Traits(reversible=True, checkable=True, settle=1),
    "hold_stock": Traits(reversible=True, checkable=True, exclusive=False, settle=1),
    "send_notification": Traits(checkable=True, idempotent=True, settle=1),
    "issue_refund": Traits(checkable=True, proposes=True, eager=True, settle=1),
    "text_courier": Traits(eager=True, settle=1),
}


def _payload(**fields: object) -> Payload:
    return Payload(json.dumps(fields, separators=(",", ":")))


class Play:
    """One run, with the agent's and the worker's parts both played here."""

    def __init__(self, name: str, **options: Any) -> None:
        self.store, self.id, self.now = MemoryStore(), new_run_id(), time.time()
        self.send(c.Open(self.id, name, **options))
        self.book = self.store.books[self.id]

    def send(self, command: c.Command) -> Any:
        self.now += 0.02
        return self.store.submit([command], self.now).answers[0]

    def call(self, branch: str, tool: str, key: str, outcome: Outcome = Outcome.ISSUED_OK, **args: object) -> None:
        caller, call = self.send(c.Fork(self.id, branch)).branch, new_id(self.id)
        digest = fingerprint(tool, args)
        answer = self.send(c.Call(self.id, caller, call, tool, 1, _TOOLS[tool], [key], digest, _payload(**args)))
        self.now += 0.2
        if isinstance(answer, Granted):
            ok = outcome is Outcome.ISSUED_OK
            self.send(c.Report(self.id, call, outcome, _payload(**args) if ok else None, "" if ok else "Timed out"))
        elif not isinstance(answer, Refused):
            self.send(c.Confirm(self.id, caller, call if isinstance(answer, Staged) else answer.effect))

    def finish(self, winner: str | None, *, changed: bool = False, rejected: bool = False) -> "Play":
        self.send(c.Select(self.id, branch_id(self.id, winner)) if winner else c.Abort(self.id, "no branch succeeded"))
        offered = {tool: [1] for tool in _TOOLS}
        while steps := self.store.submit([], self.now, Offer("worker-1", offered, 8)).assignments:
            self.now += 0.1
            for step in steps:
                self.send(self._perform(step, changed, rejected))
        return self

    def _perform(self, step: Assignment, changed: bool, rejected: bool) -> c.Command:
        attempt, args = (self.id, step.effect, step.attempt), json.loads(step.args)
        if step.step is Step.PROPOSE:
            charge = {"order": args["order"], "cents": args["cents"]}
            return c.Proposed(*attempt, _payload(tool="charge", version=1, args=charge, reason="Refunded by a loser"))
        if step.step is Step.ISSUE:
            outcome, error = (Outcome.ISSUED_ERR, "429 Too Many Requests") if rejected else (Outcome.ISSUED_OK, "")
            return c.Report(
                self.id, step.effect, outcome, None if rejected else Payload(step.args), error, step.attempt
            )
        if changed:
            return c.Checked(*attempt, Finding.CHANGED, _payload(**args | {"guest": "The front desk"}))
        return c.Undone(*attempt, Outcome.ISSUED_OK, Payload(step.args))

    def decide(self, action: Action) -> "Play":
        self.now += 240
        for case in list(self.book.open_escalations.values()):
            self.send(c.Decide(self.id, case.id, action, case.revision, "night-shift", "Support will call them."))
        return self


def _race(name: str, branches: str = "abc", **options: Any) -> Play:
    play = Play(name, **options)
    for branch in branches:
        slot = f"{_SERIAL}{branch}"
        play.call(branch, "reserve_slot", f"slot:{slot}", slot=slot, guest=f"Guest {_SERIAL}")
        play.call(branch, "hold_stock", "sku:table-linen", sku="table-linen", quantity=2)
    return play


def _notify(play: Play, branch: str) -> Play:
    play.call(branch, "send_notification", f"inbox:user-{_SERIAL}", user=f"user-{_SERIAL}", text="It is booked.")
    return play


def _contended() -> Play:
    play = Play("rebook-table", scope="globex", max_effects=3)
    for branch, guest in zip("abcde", ("Ada", "Ada", "Alan", "Grace", "Edsger"), strict=True):
        play.call(branch, "reserve_slot", "slot:window", slot="window", guest=guest)
    return play.finish("c")


def _refund() -> Play:
    play, order = Play("refund-late-delivery", scope="acme"), f"order-{_SERIAL}"
    for branch, cents in (("generous", 12_000), ("careful", 1500)):
        play.call(branch, "issue_refund", f"order:{order}:refund", order=order, cents=cents, reason="Late delivery")
    return play.finish("careful")


def _rebooked() -> Play:
    play = Play("move-booking")
    for branch in "ab":
        play.call(branch, "reserve_slot", f"slot:{_SERIAL}{branch}", slot=_SERIAL + branch, guest=f"Guest {_SERIAL}")
    return play.finish("b", changed=True)


def _unanswered() -> Play:
    play, order = Play("redirect-parcel", scope="globex"), f"order-{_SERIAL}"
    play.call("hasty", "text_courier", f"courier:{order}", Outcome.ISSUED_UNKNOWN, order=order, text="Next door")
    return _notify(play, "patient").finish("patient")


def _unconfirmed() -> Play:
    return _notify(_race("confirm-booking", "a"), "a").finish("a", rejected=True)


# How to play each kind of run, and its weight in the mix.
_FINISHED: dict[Callable[[], Play], int] = {
    lambda: _race("book-table").finish("b"): 12,
    lambda: _notify(_race("book-and-confirm", scope="acme", labels={"channel": "web"}), "a").finish("a"): 8,
    lambda: _race("book-table", "ab").finish(None): 2,
    _contended: 2,
    lambda: _rebooked().decide(Action.COMMIT): 1,
}
_ESCALATED = (_refund, _rebooked, _unanswered, _unconfirmed)


def fill(effects: int, escalations: int) -> None:
    """Add at least `effects` effects, in finished runs but for exactly `escalations` open escalations."""
    finished = {make(): weight for make, weight in _FINISHED.items()}
    escalated = [make() for make in _ESCALATED]
    waiting = [escalated[number % len(escalated)] for number in range(escalations)]
    effects -= sum(len(play.book.effects) for play in waiting)
    # Each kind is spread evenly through the mix, and each run through time.
    turns = [((turn + 0.5) / weight, play) for play, weight in finished.items() for turn in range(weight)]
    mix = [play for _, play in sorted(turns, key=lambda turn: turn[0])]
    ended: list[Play] = []
    while effects > 0:
        ended.append(mix[len(ended) % len(mix)])
        effects -= len(ended[-1].book.effects)
    timeline = [((n + 1) / len(plays), play) for plays in (ended, waiting) for n, play in enumerate(plays)]
    timeline.sort(key=lambda entry: entry[0])

    with connection.cursor() as cursor:
        _keep_originals(cursor, [*finished, *escalated])
        first, start = apps.get_model("effects", "Run").objects.count(), time.time() - 300 - SPAN
        for offset in range(0, len(timeline), _CLONES_A_STATEMENT):
            chunk = enumerate(timeline[offset : offset + _CLONES_A_STATEMENT], first + offset)
            with transaction.atomic():
                _clone(cursor, [_identity(number, play, start + share * SPAN) for number, (share, play) in chunk])
        for table in (*TABLES, "clone"):
            cursor.execute(f"DROP TABLE original_{table}")
        _catch_up(cursor)


def _identity(number: int, play: Play, opened_at: float) -> tuple[int, str, str, float]:
    run_id = f"{int(opened_at * 1000):011x}{hashlib.sha256(str(number).encode()).hexdigest()[:16]}"
    return number, play.id, run_id, opened_at - play.book.run.opened_at


def _keep_originals(cursor: Any, plays: list[Play]) -> None:
    """Pass the played rows through the models into temporary tables of the same shape."""
    for table in TABLES:
        cursor.execute(f"CREATE TEMPORARY TABLE original_{table} AS SELECT * FROM effects_{table} LIMIT 0")
    cursor.execute("CREATE TEMPORARY TABLE original_clone (number int, original text, clone text, shift float8)")
    for play in plays:
        book = play.book
        members = (book.branches, book.effects, book.compensations, book.leases, book.escalations)
        for table, rows in zip(TABLES, ([book.run], *(m.values() for m in members), play.store.events), strict=True):
            fields = apps.get_model("effects", table)._meta.concrete_fields
            for position, row in enumerate(rows):
                values = {"id": position, **msgspec.to_builtins(row), "unannounced": False}
                cursor.execute(
                    f"INSERT INTO original_{table} ({', '.join(_quoted(field) for field in fields)}) "
                    f"VALUES ({', '.join(['%s'] * len(fields))})",
                    [field.get_db_prep_save(values[field.attname], connection) for field in fields],
                )


def _clone(cursor: Any, clones: list[tuple[int, str, str, float]]) -> None:
    cursor.execute("DELETE FROM original_clone")
    cursor.executemany("INSERT INTO original_clone VALUES (%s, %s, %s, %s)", clones)
    for table in TABLES:
        fields = [f for f in apps.get_model("effects", table)._meta.concrete_fields if not f.auto_created]
        cursor.execute(
            f"INSERT INTO effects_{table} ({', '.join(map(_quoted, fields))}) "
            f"SELECT {', '.join(map(_cloned, fields))} FROM original_clone CROSS JOIN original_{table} source "
            f"WHERE original = source.{'id' if table == 'Run' else 'run_id'} "
            f"ORDER BY number{', source.id' if table == 'Event' else ''}"
        )


def _quoted(field: Any) -> str:
    return connection.ops.quote_name(field.column)


def _cloned(field: Any) -> str:
    column, kind = f"source.{_quoted(field)}", field.db_type(connection)
    if field.get_internal_type() == "FloatField":
        return (
            f"CASE WHEN {column} BETWEEN 1 AND 1e10 THEN {column} + shift ELSE {column} END"  # Not never or for ever.
        )
    if kind.startswith(("text", "json")) and not field.choices:
        text = f"replace(replace(CAST({column} AS text), original, clone), '{_SERIAL}', CAST(number AS text))"
        return f"CAST({text} AS {kind.split()[0]})"
    return column


def _catch_up(cursor: Any) -> None:
    """Do what the background would have done during that month."""
    from escalations.overview import tallies
    from escalations.runs import terms

    tallies.reader.catch_up()
    terms.reader.catch_up()
    if connection.vendor == "postgresql":
        cursor.execute("ANALYZE" if connection.in_atomic_block else "VACUUM ANALYZE")


if __name__ == "__main__":
    start_django(Path(os.environ.get("QUIESCE_DATA", DEFAULT_FOLDER)))
    fill(*map(int, sys.argv[1:]))
