"""The index that finds a run by a whole name, key or argument value, however old the run is."""

from bisect import bisect_right
from collections import defaultdict
from hashlib import blake2b
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet

from effects.core import limits
from effects.core.notes import readable
from effects.core.values import MASK
from effects.models import Run
from escalations.models.insight import Follower, Term
from escalations.overview.following import IN_SPAN, Reader, Save, Span, events_with, rows

VALUES_A_CALL = 32
VALUE_CHARS = limits.KEY_CHARS
TERMS_A_SHELF = 100_000
_COLUMNS = "escalations_term (shelf, digest, opened_at, run_id)"
_decode = msgspec.json.Decoder(float_hook=str).decode


def scope_term(scope: str) -> str:
    return f"\0scope {scope}"  # No search can hold a NUL.


def _digest(term: str) -> int:
    return int.from_bytes(blake2b(term.strip().casefold().encode(), digest_size=8).digest(), signed=True)


def _values(args: str) -> list[str]:
    """A call's first texts and numbers, outermost first."""
    pending, found = [_decode(readable(args))], []
    for value in pending:
        kind = type(value)
        if kind is dict:
            pending += value.values()
        elif kind is list:
            pending += value
        elif (kind is str or kind is int) and value != MASK and len(text := str(value)) <= VALUE_CHARS:
            found.append(text)
            if len(found) == VALUES_A_CALL:
                break
    return found


def _read(span: Span, state: dict[str, Any]) -> Save:
    runs = f"""
        SELECT run.id, run.opened_at, run.name, run.key, run.scope, CAST(run.labels AS text)
        FROM {events_with("run", "id", "run_id")} WHERE {IN_SPAN} AND event.type = 'run.opened'
    """
    calls = f"""
        SELECT effect.run_id, CAST(effect.keys AS text), effect.args FROM {events_with("effect", "id", "subject")}
        WHERE {IN_SPAN} AND event.type IN ('effect.issued', 'effect.staged')
    """
    terms: defaultdict[str, set[str]] = defaultdict(set)
    opened: dict[str, float] = {}
    for run_id, opened_at, name, key, scope, labels in rows(runs, span):
        opened[run_id] = opened_at
        terms[run_id].update((name, key or name, scope_term(scope) if scope else name), _decode(labels).values())
    for run_id, keys, args in rows(calls, span):
        terms[run_id].update(_decode(keys), _values(args))
    older = Run.objects.only("opened_at").in_bulk(terms.keys() - opened.keys())
    opened |= {run.id: run.opened_at.timestamp() for run in older.values()}

    # A shelf starts after every run that is already indexed, so that shelves are in order of age.
    starts: list[float] = state.setdefault("shelves", [])
    if state.get("filled", 0) >= TERMS_A_SHELF and state["newest"] > max(starts, default=0):
        starts.append(state["newest"] + 1e-3)
        state["filled"] = 0
    entries = [
        (shelf, _digest(term), at, run_id)
        for run_id, at in opened.items()
        for shelf in [bisect_right(starts, at)]
        for term in terms[run_id]
    ]
    state["filled"] = state.get("filled", 0) + len(entries)
    state["newest"] = max([state.get("newest", 0), *opened.values()])
    return lambda: _insert(entries)


def _insert(entries: list[tuple[int, int, float, str]]) -> None:
    with connection.cursor() as cursor:
        if connection.vendor != "postgresql":
            cursor.executemany(f"INSERT INTO {_COLUMNS} VALUES (%s, %s, %s, %s)", entries)
            return
        with connection.wrap_database_errors, cursor.copy(f"COPY {_COLUMNS} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int4", "int8", "float8", "text"])
            for entry in entries:
                copy.write_row(entry)


reader = Reader("terms", _read)
sweep = reader.sweep


def having(term: str) -> QuerySet[Term]:
    """The term's entries, newest run first. A run may have several."""
    state = Follower.objects.filter(name=reader.name).values_list("state", flat=True).first() or {}
    shelves = range(len(state.get("shelves", ())) + 1)
    return Term.objects.filter(shelf__in=shelves, digest=_digest(term)).order_by("-shelf", "-opened_at")


def forget_pruned() -> None:
    Term.objects.filter(~Exists(Run.objects.filter(id=OuterRef("run_id")))).delete()
