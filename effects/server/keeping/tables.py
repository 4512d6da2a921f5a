"""Moving whole tables in and out, as a given set of migrations defined them."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import DateTimeField, Model
from django.db.models.fields import AutoFieldMixin

from effects.server.keeping.archive import Rows
from effects.server.ownership import LEDGER_APPS

Table = type[Model]

# Who was signed in and which workers were alive will no longer be true.
_LEFT_OUT = frozenset({"escalations_session", "effects_worker"})
# An older ledger keeps its people's names and passwords here, perhaps among an application's users.
DJANGO_USERS = "auth_user"
_ROWS_A_LINE = 200

quote = connection.ops.quote_name


def allow_pauses() -> None:
    """The store has PostgreSQL end a transaction that idles. This one waits for a file, which may be on a slow disk."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")


def defined_by(migrations: Iterable[tuple[str, str]]) -> dict[str, Table]:
    """The ledger's own tables, and those that they refer to."""
    state = MigrationLoader(None).project_state([name for name in migrations if name[0] in LEDGER_APPS])
    own = [model for model in state.apps.get_models(include_auto_created=True) if model._meta.app_label in LEDGER_APPS]
    related = [field.related_model for model in own for field in model._meta.concrete_fields]
    models = [*own, *(model for model in related if isinstance(model, type))]
    kept = (model for model in models if model._meta.managed and not model._meta.proxy)
    return {model._meta.db_table: model for model in kept if model._meta.db_table not in _LEFT_OUT}


def columns(table: Table) -> list[str]:
    return [str(field.column) for field in table._meta.concrete_fields]


def dump(table: Table) -> Iterator[Rows]:
    name, fields, names = table._meta.db_table, table._meta.concrete_fields, columns(table)
    times = [place for place, field in enumerate(fields) if isinstance(field, DateTimeField)]
    ours = "WHERE id IN (SELECT user_id FROM escalations_person)" if name == DJANGO_USERS else ""
    with connection.chunked_cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(map(quote, names))} FROM {quote(name)} {ours}")
        while values := list(map(list, cursor.fetchmany(_ROWS_A_LINE))):
            for row in values:
                for place in times:
                    row[place] = row[place] and _as_text(row[place])
            yield Rows(name, names, values)


def _as_text(moment: datetime) -> str:
    """As SQLite stores it. PostgreSQL reads it in the connection's zone, which is UTC."""
    return str(moment.replace(tzinfo=None))


def load(rows: Rows) -> None:
    target = f"{quote(rows.table)} ({', '.join(map(quote, rows.columns))})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows.values:
                    copy.write_row(row)
        else:
            cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(rows.columns))})", rows.values)


def empty(table: Table) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {quote(table._meta.db_table)}")


def last_id(table: Table) -> int | None:
    """The highest id that the table has given out, if it numbers its rows."""
    meta = table._meta
    if not isinstance(meta.pk, AutoFieldMixin):
        return None
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            sql = "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))"
            cursor.execute(sql, [meta.db_table, meta.pk.column])
        else:
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [meta.db_table])
        found: int | None = cursor.fetchone()[0]
    return found


def continue_after(table: Table, last: int) -> None:
    meta = table._meta
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [meta.db_table, meta.pk.column, last])
        else:
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [meta.db_table])
            cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [meta.db_table, last])
