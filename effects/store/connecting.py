"""This thread's database."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from effects.store import books, postgresql, sqlite
from effects.store.database import Conflict, Database

T = TypeVar("T")


def prepare(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Called for each new connection."""
    books.forget_all()  # After a failover, the same revision of a run may mean something else.
    if connection.vendor == "postgresql":
        connection.connection.execute(postgresql.SESSION, prepare=False)


def using(act: Callable[[Database], T]) -> T:
    """`act` gets a second try, since a kept connection may have died unnoticed, and so must be safe to repeat."""
    connection = connections["default"]
    kind = postgresql.PostgreSQL if connection.vendor == "postgresql" else sqlite.SQLite
    try:
        return act(kind(connection))
    except (Conflict, InterfaceError, OperationalError):
        if connection.in_atomic_block:
            raise
        connection.close_if_unusable_or_obsolete()
    return act(kind(connection))


def taking_turns() -> AbstractContextManager[Any]:
    """`transaction.atomic` for a frequent writer of other tables, which the store's own would starve on SQLite."""
    return using(lambda database: database.transaction())
