"""Sending several prepared statements to PostgreSQL at once. A round trip costs more than most of them do."""

from typing import Any
from weakref import WeakKeyDictionary

from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import Connection, Cursor
from psycopg.pq import Escaping, TransactionStatus

_names: WeakKeyDictionary[Connection[Any], dict[str, bytes]] = WeakKeyDictionary()


class Statements:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        connection.ensure_connection()
        self._raw: Connection[Any] = connection.connection
        self._cursor = Cursor(self._raw)
        self._quote = Escaping(self._raw.pgconn).escape_literal
        self._as_djangos_errors = connection.wrap_database_errors
        self._prepared = _names.setdefault(self._raw, {})
        self._queued: list[bytes] = []

    def queue(self, sql: str, *parameters: bytes | float) -> None:
        """`sql` is a constant, with `$1` and so on for the parameters. It runs with the next `send`."""
        with self._as_djangos_errors:
            if sql not in self._prepared:
                name = b"quiesce_%d" % len(self._prepared)
                self._cursor.execute(b"PREPARE %b AS %b" % (name, sql.encode()), prepare=False)
                self._prepared[sql] = name
            literals = [self._quote(value) if isinstance(value, bytes) else b"%a" % value for value in parameters]
        arguments = b"(%b)" % b", ".join(literals) if literals else b""
        self._queued.append(b"EXECUTE %b%b" % (self._prepared[sql], arguments))

    def begin(self) -> None:
        self._queued.append(b"BEGIN")

    def commit(self) -> None:
        self._queued.append(b"COMMIT")
        self.send()

    def roll_back(self) -> None:
        self._queued.clear()
        if self._raw.info.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with self._as_djangos_errors:
                self._raw.rollback()

    def send(self) -> list[list[tuple[Any, ...]]]:
        """The rows of each statement that has any to give. After one that fails, the rest do not run."""
        queued, self._queued = self._queued, []
        if not queued:
            return []
        with self._as_djangos_errors:
            cursor = self._cursor.execute(b"; ".join(queued), prepare=False)
            return [result.fetchall() for result in cursor.results() if result.pgresult and result.pgresult.nfields]
