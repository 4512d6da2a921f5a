"""Restoring a backup into an empty database.

The tables, their rows and the distrust of every unfinished run are one transaction. So no worker can ever see the
restored rows as they were, and a restore that fails or is killed leaves nothing.
"""

import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from effects import store
from effects.core import limits
from effects.core.answers import Refused
from effects.core.commands import Distrust
from effects.core.points import reached
from effects.models import Clock, Run, Token, ToolControl, Worker
from effects.server import ownership
from effects.server.keeping import archive, keys, tables
from escalations.models.access import Person
from escalations.models.webhooks import Endpoint


class Restored(NamedTuple):
    made_at: datetime
    runs: int
    unfinished: int
    lost_secrets: int
    disabled_endpoints: list[int]


def restore(path: Path, *, key_is_lost: bool = False) -> Restored:
    header = archive.verify(path)
    # SQLite can alter tables inside a transaction only if its checks were turned off before it began.
    with connection.constraint_checks_disabled(), transaction.atomic():
        tables.allow_pauses()
        _require_vacant()
        ownership.require_unshared_database()
        _migrate_to(header.migrations)
        _load(path, header)
        call_command("migrate", interactive=False, skip_checks=True, verbosity=0)
        tables.empty(User)  # An older backup's people have now been copied out of it.
        lost = keys.require_right_key(key_is_lost)
        ToolControl.objects.update_or_create(name=ToolControl.EVERY_TOOL, defaults={"paused": True})
        unfinished = list(Run.objects.filter(ended_at=None).values_list("id", flat=True))
        _distrust(unfinished)
        restored = Restored(header.made_at, Run.objects.count(), len(unfinished), lost, _hold_messages())
        reached("restore.before_commit")
    reached("restore.after_commit")
    return restored


def _require_vacant() -> None:
    present = set(connection.introspection.table_names())
    for model in (Run, Token, Endpoint, Person):
        if model._meta.db_table in present and model._default_manager.exists():
            raise ValidationError(
                f"This ledger already has {model._meta.verbose_name_plural}, and a restore never overwrites any. "
                "Restore into a new folder (--data) or an empty database (QUIESCE_DATABASE_URL), and keep this one: "
                "it may know what happened after the backup."
            )
    if Clock._meta.db_table in present:
        serving = Clock.objects.filter(listening_at__gt=time.time() - settings.QUIESCE_HEARTBEAT_TIMEOUT)
        if serving.exists() or Worker.objects.live().exists():
            raise ValidationError(
                "A web process or worker is using this database. Stop them all, "
                f"wait {settings.QUIESCE_HEARTBEAT_TIMEOUT:g} s, and restore again."
            )


def _migrate_to(migrations: Iterable[tuple[str, str]]) -> None:
    executor = MigrationExecutor(connection)
    last: dict[str, str | None] = dict.fromkeys(ownership.LEDGER_APPS)
    for app, name in sorted(each for each in migrations if each[0] in last):
        if (app, name) not in executor.loader.graph.nodes:
            raise ValidationError(f"A newer version of Quiesce made this backup ({app} {name}). Upgrade first.")
        last[app] = name
    executor.migrate(list(last.items()))


def _load(path: Path, header: archive.Header) -> None:
    defined = tables.defined_by(header.migrations)
    for table in defined.values():
        tables.empty(table)  # A ledger that was only started has a few rows, such as its tools.
    # Older backups hold all of Django's tables, with any rows of an application that shared them.
    skipped = ownership.library_tables() - defined.keys()
    try:
        for rows in archive.read(path):
            if rows.table in skipped:
                continue
            if rows.columns != tables.columns(defined[rows.table]):
                raise ValidationError(f"The columns of {rows.table} in {path} are not those of its version of Quiesce.")
            tables.load(rows)
        for name, last in header.last_ids.items():
            if name not in skipped:
                tables.continue_after(defined[name], last)
        connection.check_constraints()
    except (msgspec.DecodeError, KeyError, DataError, IntegrityError) as error:
        cause = str(error).splitlines()[0]
        raise ValidationError(f"{path} holds rows that are not a ledger's ({cause}). Nothing was restored.") from error


def _distrust(runs: list[str]) -> None:
    for start in range(0, len(runs), limits.BATCH_COMMANDS):
        commands = [Distrust(run=run) for run in runs[start : start + limits.BATCH_COMMANDS]]
        for answer in store.submit(commands).answers:
            if isinstance(answer, Refused):
                raise answer.exception()


def _hold_messages() -> list[int]:
    """A trial restore must not page anyone, nor tell real receivers how a copy of a run ended."""
    enabled = Endpoint.objects.filter(disabled="").order_by("id")
    held = list(enabled.values_list("id", flat=True))
    enabled.update(disabled="The ledger was restored from a backup.")
    return held
