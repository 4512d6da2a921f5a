"""The store on PostgreSQL. Rows travel as one JSON text a table, which is far cheaper than adapting each value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain
from typing import Any
from zlib import crc32

import msgspec
from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import RawCursor

from effects.core.batch import ScopedKey
from effects.core.rows import Member, Run
from effects.store.database import Conflict, Reading
from effects.store.tables import LEASES, MEMBERS, RUNS, Rows, Table

SESSION = """
    SET enable_seqscan = off;
    SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SET idle_in_transaction_session_timeout = '10s';
"""
"""A plan made while a table was small must still hold when it is large, and a paused process must lose its locks."""

_MOST_KEY_LOCKS = 256  # They share a table of fixed size, so a larger batch locks all keys at once.
_KEY_LOCKS, _ALL_KEYS_LOCK = 0x71756965, 0x71756966
_NOW = "date_part('epoch', clock_timestamp())"

_DECODERS = {table: msgspec.json.Decoder(list[table.row]).decode for table in (RUNS, *MEMBERS)}  # type: ignore[name-defined]


def _as_json(select: str) -> str:
    return f"SELECT coalesce(array_to_json(ARRAY(SELECT found FROM ({select}) found))::text, '[]')"


def _members_of(table: Table) -> str:
    order = "ORDER BY seq" if "seq" in table.columns else "OFFSET 0"  # Either makes it one index lookup a run.
    changed = f"SELECT * FROM {table.name} WHERE run_id = wanted.key AND written > wanted.value::int8 {order}"
    return _as_json(f"SELECT member.* FROM json_each_text($1) wanted, LATERAL ({changed}) member")


_SELECT_RUNS = "SELECT * FROM effects_run WHERE id = ANY(ARRAY(SELECT json_array_elements_text($1)))"
_RUNS = _as_json(_SELECT_RUNS)
_LOCK_RUNS = _as_json(f"{_SELECT_RUNS} ORDER BY id FOR NO KEY UPDATE")
_LOCK_FREE_RUNS = _as_json(f"{_SELECT_RUNS} FOR NO KEY UPDATE SKIP LOCKED")
_MEMBERS = "SELECT " + ", ".join(f"({_members_of(table)})" for table in MEMBERS)
_DUE = f"""
    SELECT due.run_id FROM json_array_elements($1) tool, LATERAL (
        SELECT run_id, due_at FROM effects_effect
        WHERE tool = tool.value ->> 0 AND version = (tool.value ->> 1)::int AND step IS NOT NULL
            AND due_at <= (SELECT {_NOW})
        ORDER BY due_at LIMIT $2
    ) due ORDER BY due_at LIMIT $2
"""
_LOCK_KEYS = f"""
    SELECT count(pg_advisory_xact_lock({_KEY_LOCKS}, hash::int))
    FROM pg_advisory_xact_lock_shared({_ALL_KEYS_LOCK}, 0) all_keys, json_array_elements_text($1) hash
    WHERE all_keys::text = ''
"""
_LEASES = _as_json("""
    SELECT lease.* FROM json_array_elements($1) wanted, LATERAL (
        SELECT * FROM effects_lease
        WHERE scope = wanted.value ->> 0 AND key = wanted.value ->> 1 AND matters_until >= $2 OFFSET 0
    ) lease
""")
_CLOCK_AND_LEASES = f"SELECT {_NOW}, max(listening_at), max(downtime), ({_LEASES}) FROM effects_clock"


def _defaults(table: Table) -> str:
    """Parsing is half the cost of a write, so fields at their default are not sent, and come from this row."""
    values = {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(table.row)
        if not field.required
    }
    return f"json_populate_record(NULL::{table.name}, '{_json(values)}')"


@cache
def _upsert(tables: tuple[Table, ...]) -> str:
    writes = [
        f"{table.name}_rows AS (INSERT INTO {table.name} ({table.column_list}) SELECT {table.column_list} "
        f"FROM json_populate_recordset({_defaults(table)}, ${number}) {table.on_conflict}"
        + (" WHERE effects_run.revision = excluded.revision - 1 RETURNING 1)" if table is RUNS else ")")
        for number, table in enumerate(tables, 1)
    ]
    return f"WITH {', '.join(writes)} SELECT count(*) FROM effects_run_rows"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class PostgreSQL:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        connection.ensure_connection()
        self._cursor = RawCursor(connection.connection)
        self._as_djangos_errors = connection.wrap_database_errors

    def transaction(self) -> AbstractContextManager[Any]:
        return transaction.atomic()

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._as_djangos_errors:
            return self._cursor.execute(sql, parameters, prepare=True).fetchall()

    def read(self, keys: Collection[ScopedKey] = (), since: float = 0) -> Reading:
        [(now, listening_at, downtime, leases)] = self.query(_CLOCK_AND_LEASES, _json(keys), float(since))
        return Reading(now, listening_at, downtime, _DECODERS[LEASES](leases))

    def due(self, tools: Mapping[str, Sequence[int]], limit: int) -> list[str]:
        offered = [(tool, version) for tool, versions in tools.items() for version in versions]
        return [run_id for (run_id,) in self.query(_DUE, _json(offered), limit)]

    def runs(self, ids: Collection[str]) -> list[Run]:
        return self._rows(RUNS, _RUNS, _json(ids))

    def lock_runs(self, ids: Collection[str], skip_locked: bool = False) -> list[Run]:
        return self._rows(RUNS, _LOCK_FREE_RUNS if skip_locked else _LOCK_RUNS, _json(ids))

    def members(self, since: Mapping[str, int]) -> Iterable[Member]:
        [texts] = self.query(_MEMBERS, _json(since))
        return chain.from_iterable(_DECODERS[table](text) for table, text in zip(MEMBERS, texts, strict=True))

    def lock_keys(self, keys: Collection[ScopedKey]) -> None:
        if len(keys) > _MOST_KEY_LOCKS:
            self.query(f"SELECT pg_advisory_xact_lock({_ALL_KEYS_LOCK}, 0)")
        else:
            self.query(_LOCK_KEYS, _json(sorted({crc32(f"{scope}:{key}".encode()) >> 1 for scope, key in keys})))

    def save(self, rows: Rows) -> None:
        [(runs_saved,)] = self.query(_upsert(tuple(rows)), *map(_json, rows.values()))
        if runs_saved != len(rows[RUNS]):
            raise Conflict

    def _rows(self, table: Table, sql: str, *parameters: object) -> list[Any]:
        return _DECODERS[table](self.query(sql, *parameters)[0][0])
