"""This thread's database."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.module_loading import import_string

from effects.store import books
from effects.store.database import Conflict, Database

T = TypeVar("T")


def prepare(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Called for each new connection."""
    books.forget_all()  # After a failover, the same revision of a run may mean something else.
    if connection.vendor == "postgresql":
        from effects.store.postgresql import SESSION

        connection.connection.execute(SESSION, prepare=False)


def using(act: Callable[[Database], T]) -> T:
    """`act` gets a second try, since a kept connection may have died unnoticed, and so must be safe to repeat."""
    connection = connections["default"]
    kind = _kind(connection.vendor)
    try:
        return act(kind(connection))
    except (Conflict, InterfaceError, OperationalError):
        if connection.in_atomic_block:
            raise
        connection.close_if_unusable_or_obsolete()
    return act(kind(connection))


@cache
def _kind(vendor: str) -> Callable[[BaseDatabaseWrapper], Database]:
    """Imported on first use, since psycopg is a sixth of a command's start-up."""
    name = {"postgresql": "postgresql.PostgreSQL", "sqlite": "sqlite.SQLite"}[vendor]
    kind: Callable[[BaseDatabaseWrapper], Database] = import_string(f"effects.store.{name}")
    return kind


def taking_turns() -> AbstractContextManager[Any]:
    """`transaction.atomic` for a frequent writer of other tables, which the store's own would starve on SQLite."""
    return using(lambda database: database.transaction())
