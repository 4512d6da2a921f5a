"""Paging by position, not by offset, so that no row is missed when those before it come or go."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db.models import ExpressionWrapper, F, FloatField, QuerySet

EXACT_TIME = ExpressionWrapper(F("opened_at"), output_field=FloatField())  # A `datetime` would round it.


class Place(NamedTuple):
    """Where a run or a case stands in the order of age."""

    opened_at: float
    id: str

    def __str__(self) -> str:
        return f"{self.opened_at!r}_{self.id}"

    @classmethod
    def parse(cls, text: str) -> "Place":
        if not (match := re.fullmatch(r"([0-9]{1,10}(?:\.[0-9]{1,20})?)_([0-9a-z-]{1,128})", text)):
            raise ValueError("That is not a place in the list.")
        return cls(float(match[1]), match[2])

    @property
    def moment(self) -> datetime:
        return datetime.fromtimestamp(self.opened_at, UTC)


def beyond(rows: QuerySet[Any], place: Place | None, *, newest_first: bool = True, id: str = "id") -> QuerySet[Any]:
    """The rows that follow `place`, in a form that an index on `opened_at` and the column `id` can serve."""
    if place is None:
        return rows
    ahead, behind = ("lte", "gte") if newest_first else ("gte", "lte")
    rows = rows.filter(**{f"opened_at__{ahead}": place.opened_at})
    return rows.exclude(opened_at=place.opened_at, **{f"{id}__{behind}": place.id})
