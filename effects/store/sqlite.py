"""The store on SQLite, whose one write lock stands in for the locks on runs and keys."""

import fcntl
import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import msgspec
from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from effects.core.batch import ScopedKey
from effects.core.machine import Needs
from effects.core.rows import Lease, Member, Run
from effects.store import clock
from effects.store.database import HAS_WORK, ClockRow, Reading
from effects.store.tables import EVENTS, LEASES, MEMBERS, PAYLOADS, RUNS, Rows, Table

_TABLES = (RUNS, *MEMBERS, EVENTS)
_UPSERT = {
    table: f"INSERT INTO {table.name} ({table.column_list}) VALUES ({', '.join('?' * len(table.columns))}) "
    + table.on_conflict
    for table in _TABLES
}
_SELECT = {table: "SELECT " + ", ".join(f'found."{column}"' for column in table.columns) for table in _TABLES}
_JSON_PLACES = {table: [table.columns.index(column) for column in table.json_columns] for table in _TABLES}

# CROSS JOIN fixes the order of the loops, so that each is an index lookup whatever the statistics say.
_RUNS = f"{_SELECT[RUNS]} FROM json_each(?) wanted CROSS JOIN effects_run found ON found.id = wanted.value"
_MEMBERS = {
    table: f"{_SELECT[table]} FROM json_each(?) wanted CROSS JOIN {table.name} found "
    f"ON run_id = wanted.key AND written > wanted.value {'ORDER BY seq' * ('seq' in table.columns)}"
    for table in MEMBERS
}
_PAYLOAD_BYTES = " + ".join(f'coalesce(length(CAST("{column}" AS BLOB)), 0)' for column in (*PAYLOADS, "secrets"))
_CHANGED = "run_id = wanted.key AND written > wanted.value"
_SIZES = f"""
    SELECT wanted.key,
        (SELECT count(*) FROM effects_effect WHERE {_CHANGED}) + (SELECT count(*) FROM effects_read WHERE {_CHANGED}),
        (SELECT coalesce(sum({_PAYLOAD_BYTES}), 0) FROM effects_effect WHERE {_CHANGED})
    FROM json_each(?) wanted
"""
_LEASES = f"""
    {_SELECT[LEASES]} FROM json_each(?) wanted CROSS JOIN effects_lease found
    ON scope = json_extract(wanted.value, '$[0]') AND found.key = json_extract(wanted.value, '$[1]')
        AND matters_until >= ?
"""
_LEASES_UNDER = f"""
    {_SELECT[LEASES]} FROM effects_lease found INDEXED BY lease_recent WHERE matters_until >= ? AND EXISTS (
        SELECT 1 FROM json_each(?) wanted
        WHERE scope = json_extract(wanted.value, '$[0]') AND instr(found.key, json_extract(wanted.value, '$[1]')) = 1
    )
"""
_CLOCK = ", ".join(ClockRow._fields)
_SWAP_CLOCK = f"UPDATE effects_clock SET ({_CLOCK}) = (?, ?, ?, ?) WHERE ({_CLOCK}) = (?, ?, ?, ?)"
_WITH_WORK = f"SELECT wanted.value FROM json_each(?) wanted WHERE {HAS_WORK}"
_DUE = """
    SELECT run_id FROM json_each(:tools) wanted CROSS JOIN effects_effect found ON found.rowid IN (
        SELECT rowid FROM effects_effect
        WHERE tool = json_extract(wanted.value, '$[0]') AND version = json_extract(wanted.value, '$[1]')
            AND step IS NOT NULL AND due_at <= :now
            AND (signature = '' OR json_extract(wanted.value, '$[2]') IN ('', signature))
        ORDER BY due_at LIMIT :limit
    ) ORDER BY due_at LIMIT :limit
"""


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class SQLite:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        connection.ensure_connection()
        self._connection, self._raw = connection, connection.connection
        self._as_djangos_errors = connection.wrap_database_errors

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """SQLite polls for its lock, which starves a writer under load. The kernel hands this one over at once."""
        with ExitStack() as stack:
            if not self._connection.in_atomic_block:  # An outer transaction has SQLite's lock, so it must not wait.
                turn = os.open(f"{self._connection.settings_dict['NAME']}-turn", os.O_CREAT | os.O_RDWR, 0o600)
                stack.callback(os.close, turn)
                fcntl.flock(turn, fcntl.LOCK_EX)
            with transaction.atomic():
                transaction.on_commit(stack.close)  # Before the other hooks, which may want a turn of their own.
                yield

    batch = transaction

    def query(self, sql: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> list[tuple[Any, ...]]:
        with self._as_djangos_errors:
            found: list[tuple[Any, ...]] = self._raw.execute(sql, parameters).fetchall()
        return found

    def read(self, keys: Collection[ScopedKey] = (), since: float = 0) -> Reading:
        found = next((ClockRow(*row) for row in self.query(f"SELECT {_CLOCK} FROM effects_clock")), None)
        leases = self._rows(LEASES, _LEASES, _json(keys), since) if keys else []
        return Reading(time.monotonic(), time.time(), time.monotonic(), found, leases)

    def swap_clock(self, old: ClockRow, new: ClockRow) -> bool:
        with self.transaction(), self._as_djangos_errors:
            return bool(self._raw.execute(_SWAP_CLOCK, (*new, *old)).rowcount)

    def leases_under(self, prefixes: Collection[ScopedKey], since: float) -> list[Lease]:
        return self._rows(LEASES, _LEASES_UNDER, since, _json(prefixes))

    def due(self, tools: Sequence[tuple[str, int, str]], limit: int) -> list[str]:
        wanted = {"tools": _json(tools), "now": clock.read(self).now, "limit": limit}
        return [run_id for (run_id,) in self.query(_DUE, wanted)]

    def runs(self, ids: Collection[str]) -> list[Run]:
        return self._rows(RUNS, _RUNS, _json(ids))

    def lock(self, runs: Collection[str], if_free: Collection[str], needs: Needs) -> tuple[list[Run], Reading]:
        return self.runs([*runs, *if_free]), self.read(needs.keys, needs.since)

    def lock_with_all_keys(self, runs: Collection[str]) -> None:
        """The transaction's write lock covers them."""

    def with_work(self, runs: Collection[str]) -> list[str]:
        return [run_id for (run_id,) in self.query(_WITH_WORK, [_json(runs)])]

    def sizes(self, since: Mapping[str, int]) -> list[tuple[str, int, int]]:
        return self.query(_SIZES, [_json(since)])

    def members(self, since: Mapping[str, int]) -> Iterable[Member]:
        wanted = _json(since)
        return chain.from_iterable(self._rows(table, sql, wanted) for table, sql in _MEMBERS.items())

    def save(self, rows: Rows) -> None:
        with self._as_djangos_errors:
            for table, changed in rows.items():
                values = [list(msgspec.structs.astuple(row)) for row in changed]
                for place in _JSON_PLACES[table]:
                    for row in values:
                        row[place] = _json(row[place])
                self._raw.executemany(_UPSERT[table], values)

    def _rows(self, table: Table, sql: str, *parameters: object) -> list[Any]:
        found = [dict(zip(table.columns, row, strict=False)) for row in self.query(sql, parameters)]
        for column in table.json_columns:
            for row in found:
                row[column] = msgspec.json.decode(row[column])
        return msgspec.convert(found, list[table.row], strict=False)  # type: ignore[name-defined]
