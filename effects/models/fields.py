"""Column types that let the store move rows in bulk while the ORM still sees ordinary values."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Generic

from django.db import models
from typing_extensions import TypeVar

# The columns stay generic, so that mypy can add None for one that is nullable.
_SetText = TypeVar("_SetText", contravariant=True, default=str)
_GetText = TypeVar("_GetText", covariant=True, default=str)
_SetMoment = TypeVar("_SetMoment", contravariant=True, default=datetime | float)
_GetMoment = TypeVar("_GetMoment", covariant=True, default=datetime)

if TYPE_CHECKING:

    class _Text(models.TextField[_SetText, _GetText]): ...

    class _Float(models.FloatField[_SetMoment, _GetMoment]): ...
else:

    class _Text(models.TextField, Generic[_SetText, _GetText]): ...

    class _Float(models.FloatField, Generic[_SetMoment, _GetMoment]): ...


class Identifier(_Text[_SetText, _GetText]):
    """Text that is compared byte by byte, which is several times cheaper in a PostgreSQL index."""

    def db_parameters(self, connection: Any) -> Any:
        return {**super().db_parameters(connection), "collation": "C" if connection.vendor == "postgresql" else None}


class Moment(_Float[_SetMoment, _GetMoment]):
    """Seconds since the epoch in the database and the core; a `datetime` to the ORM."""

    def from_db_value(self, value: float | None, *_: object) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)

    def get_prep_value(self, value: Any) -> Any:
        return value.timestamp() if isinstance(value, datetime) else value


def choices(words: type[StrEnum]) -> list[tuple[str, str]]:
    return [(word.value, word.replace("_", " ")) for word in words]
