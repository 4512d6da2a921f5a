"""The store on PostgreSQL. Rows travel as one JSON text a table, which is far cheaper than adapting each value."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import chain
from typing import Any
from zlib import crc32

import msgspec
from django.db import IntegrityError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg.errors import UniqueViolation

from effects.core.batch import ScopedKey
from effects.core.machine import Needs
from effects.core.rows import Lease, Member, Run
from effects.store import clock
from effects.store.database import HAS_WORK, ClockRow, Conflict, Reading
from effects.store.statements import Statements
from effects.store.tables import LEASES, MEMBERS, NEW_RUNS, PAYLOADS, RUNS, Rows, Table

SESSION = """
    SET enable_seqscan = off;
    SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""
"""A plan made while a table was small must still hold when it is large, and a paused process must lose its locks.
A record must be on disk before its call starts, whatever the server's default.
"""

_MOST_KEY_LOCKS = 256  # They share a table of fixed size, so a larger batch locks all keys at once.
_KEY_LOCKS, _ALL_KEYS_LOCK = 0x71756965, 0x71756966
_NOW = "date_part('epoch', clock_timestamp())"
_CHANGED = "run_id = wanted.key AND written > wanted.value::int8"

_DECODERS = {table: msgspec.json.Decoder(list[table.row]).decode for table in (RUNS, *MEMBERS)}  # type: ignore[name-defined]


def _as_json(select: str) -> str:
    return f"SELECT coalesce(array_to_json(ARRAY(SELECT found FROM ({select}) found))::text, '[]')"


def _members_of(table: Table) -> str:
    order = "ORDER BY seq" if "seq" in table.columns else "OFFSET 0"  # Either makes it one index lookup a run.
    changed = f"SELECT * FROM {table.name} WHERE {_CHANGED} {order}"
    return _as_json(f"SELECT member.* FROM json_each_text($1) wanted, LATERAL ({changed}) member")


_SELECT_RUNS = "SELECT * FROM effects_run WHERE id = ANY(ARRAY(SELECT json_array_elements_text($1)))"
_RUNS = _as_json(_SELECT_RUNS)
_LOCK_RUNS = _as_json(f"{_SELECT_RUNS} ORDER BY id FOR NO KEY UPDATE")
_LOCK_FREE_RUNS = _as_json(f"{_SELECT_RUNS} FOR NO KEY UPDATE SKIP LOCKED")
_MEMBERS = "SELECT " + ", ".join(f"({_members_of(table)})" for table in MEMBERS)
_PAYLOAD_BYTES = " + ".join(f"coalesce(octet_length({column}), 0)" for column in PAYLOADS)
_SIZES = f"""
    SELECT wanted.key, effects.rows + (SELECT count(*) FROM effects_read WHERE {_CHANGED}), effects.size
    FROM json_each_text($1) wanted, LATERAL (
        SELECT count(*) AS rows, coalesce(sum({_PAYLOAD_BYTES} + pg_column_size(secrets)), 0) AS size
        FROM effects_effect WHERE {_CHANGED}
    ) effects
"""
_WITH_WORK = f"SELECT wanted.value FROM json_array_elements_text($1) wanted WHERE {HAS_WORK}"
_DUE = f"""
    SELECT due.run_id FROM json_array_elements($1) tool, LATERAL (
        SELECT run_id, due_at FROM effects_effect
        WHERE tool = tool.value ->> 0 AND version = (tool.value ->> 1)::int AND step IS NOT NULL
            AND due_at <= (SELECT greatest({_NOW} + coalesce(max(ahead), 0), $3) FROM effects_clock)
            AND (signature = '' OR tool.value ->> 2 IN ('', signature))
        ORDER BY due_at LIMIT $2
    ) due ORDER BY due_at LIMIT $2
"""
_LOCK_ALL_KEYS = f"SELECT pg_advisory_xact_lock({_ALL_KEYS_LOCK}, 0)"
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
_LEASES_UNDER = _as_json("""
    SELECT * FROM effects_lease WHERE matters_until >= $2 AND EXISTS (
        SELECT FROM json_array_elements($1) wanted
        WHERE scope = wanted.value ->> 0 AND starts_with(key, wanted.value ->> 1) OFFSET 0
    )
""")
_CLOCK = ", ".join(ClockRow._fields)
_CLOCK_AND_LEASES = f"SELECT {_NOW}, ({_LEASES}), {_CLOCK} FROM (SELECT) always LEFT JOIN effects_clock ON id = 1"
_SWAP_CLOCK = f"UPDATE effects_clock SET ({_CLOCK}) = ($1, $2, $3, $4) WHERE ({_CLOCK}) = ($5, $6, $7, $8) RETURNING id"


def _defaults(table: Table) -> str:
    """Parsing is half the cost of a write, so fields at their default are not sent, and come from this row."""
    values = {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(table.row)
        if not field.required
    }
    return f"json_populate_record(NULL::{table.name}, '{_json(values).decode()}')"


@cache
def _upsert(tables: tuple[Table, ...]) -> str:
    """The runs go first, since one that was opened twice must be noticed before any other constraint."""
    runs, *others = (
        f"INSERT INTO {table.name} ({table.column_list}) SELECT {table.column_list} "
        f"FROM json_populate_recordset({_defaults(table)}, ${number}) {table.on_conflict}"
        for number, table in enumerate(tables, 1)
    )
    writes = ", ".join(f"write_{number} AS ({write})" for number, write in enumerate(others))
    return f"WITH {writes} {runs}" if writes else runs


_json = msgspec.json.encode


class PostgreSQL:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection, self._statements = connection, Statements(connection)

    def transaction(self) -> AbstractContextManager[Any]:
        return transaction.atomic()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """BEGIN travels with the first statement, and COMMIT with the last."""
        try:
            if self._connection.in_atomic_block:
                with transaction.atomic():
                    yield
                    self._statements.send()
                return
            self._statements.begin()
            try:
                yield
                self._statements.commit()
            except BaseException:
                self._statements.roll_back()
                raise
        except IntegrityError as error:
            if isinstance(error.__cause__, UniqueViolation) and error.__cause__.diag.table_name == RUNS.name:
                raise Conflict from error
            raise

    def query(self, sql: str, *parameters: bytes | float) -> list[tuple[Any, ...]]:
        self._statements.queue(sql, *parameters)
        return self._statements.send()[-1]

    def read(self, keys: Collection[ScopedKey] = (), since: float = 0) -> Reading:
        asked_at = time.monotonic()
        return _reading(asked_at, *self.query(_CLOCK_AND_LEASES, _json(keys), since)[0])

    def swap_clock(self, old: ClockRow, new: ClockRow) -> bool:
        return bool(self.query(_SWAP_CLOCK, *new, *old))

    def leases_under(self, prefixes: Collection[ScopedKey], since: float) -> list[Lease]:
        leases: list[Lease] = _DECODERS[LEASES](self.query(_LEASES_UNDER, _json(prefixes), since)[0][0])
        return leases

    def due(self, tools: Sequence[tuple[str, int, str]], limit: int) -> list[str]:
        earliest = clock.recent() or clock.read(self).now  # No other process may be there to notice a step back.
        return [run_id for (run_id,) in self.query(_DUE, _json(tools), limit, earliest)]

    def runs(self, ids: Collection[str]) -> list[Run]:
        runs: list[Run] = _DECODERS[RUNS](self.query(_RUNS, _json(ids))[0][0])
        return runs

    def lock(self, runs: Collection[str], if_free: Collection[str], needs: Needs) -> tuple[list[Run], Reading]:
        wanted = [(sql, ids) for sql, ids in ((_LOCK_RUNS, runs), (_LOCK_FREE_RUNS, if_free)) if ids]
        for sql, ids in wanted:
            self._statements.queue(sql, _json(ids))
        if len(needs.keys) > _MOST_KEY_LOCKS:
            self._statements.queue(_LOCK_ALL_KEYS)
        elif needs.keys:
            hashes = {crc32(f"{scope}:{key}".encode()) >> 1 for scope, key in needs.keys}
            self._statements.queue(_LOCK_KEYS, _json(sorted(hashes)))
        self._statements.queue(_CLOCK_AND_LEASES, _json(needs.keys), needs.since)
        asked_at = time.monotonic()
        results = [row for [row] in self._statements.send()]
        reading = _reading(asked_at, *results[-1])
        return [run for (text,) in results[: len(wanted)] for run in _DECODERS[RUNS](text)], reading

    def lock_with_all_keys(self, runs: Collection[str]) -> None:
        self._statements.queue(_LOCK_RUNS, _json(runs))
        self.query(_LOCK_ALL_KEYS)

    def with_work(self, runs: Collection[str]) -> list[str]:
        return [run_id for (run_id,) in self.query(_WITH_WORK, _json(runs))]

    def sizes(self, since: Mapping[str, int]) -> list[tuple[str, int, int]]:
        return self.query(_SIZES, _json(since))

    def members(self, since: Mapping[str, int]) -> Iterable[Member]:
        [texts] = self.query(_MEMBERS, _json(since))
        return chain.from_iterable(_DECODERS[table](text) for table, text in zip(MEMBERS, texts, strict=True))

    def save(self, rows: Rows) -> None:
        if new := [run for run in rows[RUNS] if run.revision == 1]:
            # If another transaction opened one first, an upsert would wait for that row while this one holds keys.
            rows = {NEW_RUNS: new} | rows | {RUNS: [run for run in rows[RUNS] if run.revision > 1]}
        rows = {table: changed for table, changed in rows.items() if changed}
        self._statements.queue(_upsert(tuple(rows)), *map(_json, rows.values()))


def _reading(asked_at: float, now: float, leases: str, *row: Any) -> Reading:
    found = None if row[0] is None else ClockRow(*row)
    return Reading(asked_at, now, time.monotonic(), found, _DECODERS[LEASES](leases))
