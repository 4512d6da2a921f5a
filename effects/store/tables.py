"""Which table holds each kind of the core's rows."""

from typing import Any

from django.db.models import JSONField, Model
from msgspec import Struct

from effects import models
from effects.core import rows


class Table:
    def __init__(self, row: type[Struct], model: type[Model], *key: str) -> None:
        self.row: Any = row
        self.name = model._meta.db_table
        self.columns = row.__struct_fields__
        self.json_columns = [field.attname for field in model._meta.fields if isinstance(field, JSONField)]
        self.column_list = ", ".join(f'"{column}"' for column in self.columns)
        changes = ", ".join(f'"{column}" = excluded."{column}"' for column in self.columns if column not in key)
        self.on_conflict = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}" if key else ""


RUNS = Table(rows.Run, models.Run, "id")
EFFECTS = Table(rows.Effect, models.Effect, "id")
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
