"""Column types that let the store move rows in bulk while the ORM still sees ordinary values."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from django.db import models

if TYPE_CHECKING:
    _Text = models.TextField[str, str]
    _Float = models.FloatField[datetime | float, datetime]
else:
    _Text, _Float = models.TextField, models.FloatField


class Identifier(_Text):
    """Text that is compared byte by byte, which is several times cheaper in a PostgreSQL index."""

    def db_parameters(self, connection: Any) -> Any:
        return {**super().db_parameters(connection), "collation": "C" if connection.vendor == "postgresql" else None}


class Moment(_Float):
    """Seconds since the epoch in the database and the core; a `datetime` to the ORM."""

    def from_db_value(self, value: float | None, *_: object) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)

    def get_prep_value(self, value: Any) -> Any:
        return value.timestamp() if isinstance(value, datetime) else value


def choices(words: type[StrEnum]) -> list[tuple[str, str]]:
    return [(word.value, word.replace("_", " ")) for word in words]
