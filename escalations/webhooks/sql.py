"""Plain SQL for what runs at every poll or message, which takes the ORM longer to write than the database to run."""

from collections.abc import Sequence, Sized
from typing import Any

from django.db import connection
from django.db.backends.utils import CursorWrapper


def execute(statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
    with _cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall()) if cursor.description else []


def _cursor() -> CursorWrapper:
    """Django's own puts the values into the text, so PostgreSQL would plan each statement afresh."""
    if connection.vendor != "postgresql":
        return connection.cursor()
    from psycopg import Cursor

    connection.ensure_connection()
    with connection.wrap_database_errors:
        return connection.make_cursor(Cursor(connection.connection))  # type: ignore[arg-type]


def places(values: Sized, each: str = "%s") -> str:
    return ", ".join([each] * len(values))


def locking(skip_locked: bool = False) -> str:
    """SQLite has no such clause, and needs none: its transactions take turns."""
    return connection.ops.for_update_sql(skip_locked=skip_locked) if connection.features.has_select_for_update else ""
