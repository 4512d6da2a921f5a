"""A copy of the ledger as it stood at one instant. It takes no lock that a writer would wait for."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from effects.server.keeping import archive, tables
from effects.server.ownership import LEDGER_APPS


def back_up(path: Path) -> Counter[str]:
    """Returns how many rows of each table it holds."""
    if path.exists():
        raise ValidationError(f"{path} already exists. Choose another name: a backup never replaces a file.")
    if not path.parent.is_dir():
        raise ValidationError(f"There is no folder {path.parent}.")
    counts: Counter[str] = Counter()
    with _snapshot():
        migrations = _applied_migrations()
        defined = tables.defined_by(migrations)
        last_ids = {name: last for name, table in defined.items() if (last := tables.last_id(table))}

        def contents() -> Iterator[archive.Rows]:
            for table in defined.values():
                for rows in tables.dump(table):
                    counts[rows.table] += len(rows.values)
                    yield rows

        archive.write(path, archive.Header("quiesce-backup-1", timezone.now(), migrations, last_ids), contents())
    return counts


def _applied_migrations() -> list[tuple[str, str]]:
    """The ledger may be older than this code, as it is just before an upgrade."""
    loader = MigrationLoader(connection)
    # An application that shares the database may have migrations of its own, or a newer Django's.
    applied = sorted(name for name in loader.applied_migrations if name[0] in LEDGER_APPS or name in loader.graph.nodes)
    if not any(app == "effects" for app, _ in applied):
        raise ValidationError("The database holds no ledger. Point --data or QUIESCE_DATABASE_URL at yours.")
    if not loader.disk_migrations.keys() >= set(applied):
        raise ValidationError("A newer version of Quiesce has migrated this ledger. Back it up with that version.")
    return applied


@contextmanager
def _snapshot() -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                tables.allow_pauses()
                yield
        else:
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock.
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
