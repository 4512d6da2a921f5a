"""This thread's database."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.module_loading import import_string

from effects.models import Clock
from effects.store import books
from effects.store.database import Conflict, Database

T = TypeVar("T")

_READ_ONLY = "25006"  # PostgreSQL's read_only_sql_transaction.


def prepare(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Called for each new connection."""
    books.forget_all()  # After a failover, the same revision of a run may mean something else.
    if connection.vendor == "postgresql":
        from effects.store.postgresql import SESSION

        connection.connection.execute(SESSION, prepare=False)
        if connection.connection.execute("SHOW transaction_read_only").fetchone() == ("on",):
            _retire(connection)
        if _retiring_if_read_only not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, _retiring_if_read_only)
    vars(connection)["prepared"] = connection.connection


def is_read_only(error: Exception) -> bool:
    return getattr(error.__cause__, "sqlstate", None) == _READ_ONLY


def _retire(connection: BaseDatabaseWrapper) -> None:
    """Django keeps any connection that answers, but after a failover only a new one reaches the new primary."""
    connection.close_at = 0


def _retiring_if_read_only(execute: Callable[..., T], sql: str, params: Any, many: bool, context: dict[str, Any]) -> T:
    try:
        return execute(sql, params, many, context)
    except InternalError as error:
        if is_read_only(error):
            _retire(context["connection"])
        raise


def using(act: Callable[[Database], T]) -> T:
    """`act` gets a second try, since a kept connection may have died unnoticed, and so must be safe to repeat."""
    connection = connections["default"]
    try:
        return _try(connection, act)
    except (Conflict, InterfaceError, InternalError, OperationalError):
        if connection.in_atomic_block:
            raise
    return _try(connection, act)


def _try(connection: BaseDatabaseWrapper, act: Callable[[Database], T]) -> T:
    """Django keeps a connection whose set-up failed, and one that a failed COMMIT has left in its transaction."""
    if vars(connection).get("prepared") is not connection.connection and not connection.in_atomic_block:
        connection.close()
    try:
        return act(_kind(connection.vendor)(connection))
    except Exception as error:
        if is_read_only(error):
            _retire(connection)
        if not connection.in_atomic_block:
            connection.close_if_unusable_or_obsolete()
        raise


def require_writable(database: Database) -> None:
    """Raises if the database takes no writes at all. It changes no row."""
    with database.transaction():
        Clock.objects.filter(id=0).update(downtime=0)


@cache
def _kind(vendor: str) -> Callable[[BaseDatabaseWrapper], Database]:
    """Imported on first use, since psycopg is a sixth of a command's start-up."""
    name = {"postgresql": "postgresql.PostgreSQL", "sqlite": "sqlite.SQLite"}[vendor]
    kind: Callable[[BaseDatabaseWrapper], Database] = import_string(f"effects.store.{name}")
    return kind


def taking_turns() -> AbstractContextManager[Any]:
    """`transaction.atomic` for a frequent writer of other tables, which the store's own would starve on SQLite."""
    return using(lambda database: database.transaction())
