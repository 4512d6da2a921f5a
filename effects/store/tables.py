"""Which table holds each kind of the core's rows."""

from typing import Any

from django.db.models import JSONField, Model
from msgspec import Struct

from effects import models
from effects.core import rows

UNCHANGED = ""
"""In place of a payload, which is never empty: keep the stored one."""


class Table:
    def __init__(
        self, row: type[Struct], model: type[Model], *key: str, may_be_unchanged: tuple[str, ...] = ()
    ) -> None:
        self.row: Any = row
        self.name = model._meta.db_table
        self.columns = row.__struct_fields__
        self.json_columns = [field.attname for field in model._meta.fields if isinstance(field, JSONField)]
        self.column_list = ", ".join(f'"{column}"' for column in self.columns)
        self.may_be_unchanged = may_be_unchanged
        values = {column: f'excluded."{column}"' for column in self.columns if column not in key}
        for column in may_be_unchanged:
            new = values[column]
            values[column] = f"CASE {new} WHEN '{UNCHANGED}' THEN {self.name}.{column} ELSE {new} END"
        if row is rows.Run:
            # A run that is being opened has no row to lock. If another transaction opened it first, NOT NULL objects.
            values["revision"] = f"CASE {self.name}.revision WHEN excluded.revision - 1 THEN excluded.revision END"
        changes = ", ".join(f'"{column}" = {value}' for column, value in values.items())
        self.on_conflict = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}" if key else ""


RUNS = Table(rows.Run, models.Run, "id")
EFFECTS = Table(rows.Effect, models.Effect, "id", may_be_unchanged=("args", "result"))
LEASES = Table(rows.Lease, models.Lease, "run_id", "key")
EVENTS = Table(rows.Event, models.Event)
MEMBERS = (
    Table(rows.Branch, models.Branch, "id"),
    EFFECTS,
    Table(rows.Compensation, models.Compensation, "effect_id"),
    LEASES,
    Table(rows.Read, models.Read, "id"),
    Table(rows.Escalation, models.Escalation, "id"),
)

Rows = dict[Table, list[Any]]
