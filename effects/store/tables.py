"""Which table holds each kind of the core's rows."""

from typing import Any, get_args

from django.db.models import JSONField, Model
from msgspec import Struct

from effects import models
from effects.core import rows

PAYLOADS: tuple[rows.PayloadField, ...] = get_args(rows.PayloadField)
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
            new, mark = values[column], f'"{UNCHANGED}"' if column in self.json_columns else UNCHANGED
            values[column] = f"CASE {new} WHEN '{mark}' THEN {self.name}.{column} ELSE {new} END"
        if row is rows.Run:
            # A write that is not based on the stored revision would lose changes, so NOT NULL refuses it.
            values["revision"] = f"CASE {self.name}.revision WHEN excluded.revision - 1 THEN excluded.revision END"
        changes = ", ".join(f'"{column}" = {value}' for column, value in values.items())
        self.on_conflict = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}" if key else ""


RUNS = Table(rows.Run, models.Run, "id")
NEW_RUNS = Table(rows.Run, models.Run)
EFFECTS = Table(rows.Effect, models.Effect, "id", may_be_unchanged=("args", "result", "secrets"))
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
