"""Fill the configured database with a month of traffic: `python -m benchmarks.fill EFFECTS ESCALATIONS`.

A few runs are played through the real core, and then cloned in SQL, each clone with its own id, keys and times.
"""

import hashlib
import os
import sys
import time
from pathlib import Path
from typing import Any

import msgspec
from django.apps import apps
from django.db import connection, transaction

from benchmarks.plays import ESCALATED, FINISHED, SERIAL, Play
from effects.server.data import DEFAULT_FOLDER, start_django

SPAN = 30 * 86_400
TABLES = ("Run", "Branch", "Effect", "Compensation", "Lease", "Escalation", "Event")
_CLONES_A_STATEMENT = 10_000


def fill(effects: int, escalations: int) -> None:
    """Add at least `effects` effects, in finished runs but for exactly `escalations` open escalations."""
    finished = {make(): weight for make, weight in FINISHED.items()}
    escalated = [make() for make in ESCALATED]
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

    start = time.time() - 300 - SPAN
    add_clones([(play, start + share * SPAN) for share, play in timeline])
    _catch_up()


def add_clones(timeline: list[tuple[Play, float]]) -> None:
    """Store a copy of each played run, opened at the given time."""
    first = apps.get_model("effects", "Run").objects.count()
    clones = [_identity(number, play, at) for number, (play, at) in enumerate(timeline, first)]
    with connection.cursor() as cursor:
        _keep_originals(cursor, {play for play, _ in timeline})
        for offset in range(0, len(clones), _CLONES_A_STATEMENT):
            with transaction.atomic():
                _clone(cursor, clones[offset : offset + _CLONES_A_STATEMENT])
        for table in (*TABLES, "clone"):
            cursor.execute(f"DROP TABLE original_{table}")


def _identity(number: int, play: Play, opened_at: float) -> tuple[int, str, str, float]:
    run_id = f"{int(opened_at * 1000):011x}{hashlib.sha256(str(number).encode()).hexdigest()[:16]}"
    return number, play.id, run_id, opened_at - play.book.run.opened_at


def _keep_originals(cursor: Any, plays: set[Play]) -> None:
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
                values = {"id": position, **msgspec.to_builtins(msgspec.structs.asdict(row)), "unannounced": False}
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
        # Values outside this range stand for "never" and "for ever".
        return f"CASE WHEN {column} BETWEEN 1 AND 1e10 THEN {column} + shift ELSE {column} END"
    if kind.startswith(("text", "json")) and not field.choices:
        text = f"replace(replace(CAST({column} AS text), original, clone), '{SERIAL}', CAST(number AS text))"
        return f"CAST({text} AS {kind.split()[0]})"
    return column


def _catch_up() -> None:
    """Do what the background would have done during that month."""
    from escalations.overview import tallies
    from escalations.runs import terms

    tallies.reader.catch_up()
    terms.reader.catch_up()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE" if connection.in_atomic_block else "VACUUM ANALYZE")


if __name__ == "__main__":
    start_django(Path(os.environ.get("QUIESCE_DATA", DEFAULT_FOLDER)))
    fill(*map(int, sys.argv[1:]))
