"""The arguments and results that programs use, and how to tell whether two are the same."""

import base64
import re
from dataclasses import dataclass, is_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, PrivateAttr, TypeAdapter
from pydantic.alias_generators import to_camel


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Address:
    street: str
    since: date
    floors: tuple[int, ...]


class Job(BaseModel):
    name: str
    _dry_run: bool = PrivateAttr(False)

    def dry(self):
        self._dry_run = True
        return self


class Payment(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    card_number: str


class Login(NamedTuple):
    ref: str
    password: str


@dataclass
class Receipt:
    ref: str
    total: Decimal


class Ticket(BaseModel):
    ref: str
    due: datetime


HINTS = {
    "text": str,
    "count": int,
    "cents": Annotated[int, AfterValidator(lambda dollars: dollars * 100)],
    "path": Annotated[str, AfterValidator(quote)],
    "amount": Decimal,
    "at": datetime,
    "id": UUID,
    "size": Size,
    "tags": set[str],
    "address": Address,
    "job": Job,
    "anything": Any,
    "card": str,
    "token": bytes,
    "payment": Payment,
}
"""Every tool takes each of these, as an optional argument."""
REDACTED = ("card", "token", "card_number")

# Each makes a call's arguments from its program's secret and the last password that its branch was given. The values
# in a row are near misses, which sibling branches use in the same call.
ROWS = [
    {"nothing": lambda *_: {}},
    {"text": lambda *_: {"text": "naïve 'quote'\n\0"}, "other text": lambda *_: {"text": "naive"}},
    {"number": lambda *_: {"count": 7}, "number as text": lambda *_: {"count": "7"}},
    {"validated number": lambda *_: {"cents": 25}, "other validated number": lambda *_: {"cents": 2500}},
    {"validated text": lambda *_: {"path": "my report.pdf"}},
    {"decimal": lambda *_: {"amount": Decimal("5.10")}, "long decimal": lambda *_: {"amount": Decimal(1) / 3}},
    {
        "time in UTC": lambda *_: {"at": datetime(2027, 3, 24, 9, tzinfo=UTC)},
        "time with an offset": lambda *_: {"at": datetime(2027, 3, 24, 9, tzinfo=timezone(timedelta(hours=5)))},
        "time in a zone": lambda *_: {"at": datetime(2027, 3, 24, 9, tzinfo=ZoneInfo("Europe/Paris"))},
    },
    {"several types": lambda *_: {"id": UUID(int=7), "size": "large", "tags": ["b", "a"]}},
    {"dataclass": lambda *_: {"address": Address("1 Main St", date(2020, 2, 29), (1, 2))}},
    {"model": lambda *_: {"job": Job(name="x")}, "private attribute": lambda *_: {"job": Job(name="x").dry()}},
    {
        "JSON": lambda *_: {"anything": {"a": [1, 2.5, None, 2**70]}},
        "tuple with no hint": lambda *_: {"anything": (1, 2)},
        "enum with no hint": lambda *_: {"anything": Size.SMALL},
    },
    {
        "secret": lambda secret, _: {"card": secret + "card", "text": f"Paid by {secret}card"},
        "secret bytes": lambda secret, _: {"token": f"{secret}token".encode()},
        "secret under an alias": lambda secret, _: {"payment": Payment(card_number=secret + "alias")},
    },
    {"password passed on": lambda _, password: {"text": f"Your password is {password}"}},
]
VALUES = {name: make for row in ROWS for name, make in row.items()}


def secret_of(seed):
    return f"secret{seed}x"


def secrets_in(text):
    """The seed and surroundings of each secret that is in the text, plainly or in base64."""
    for encoded in re.findall(r"c2VjcmV0(?:[\w+/-]{4})+", text):
        text += f"\nin base64: {base64.urlsafe_b64decode(encoded)!r}"
    for found in re.finditer(r"secret(\d+)x", text):
        yield int(found[1]), text[max(found.start() - 60, 0) : found.end() + 20]


@cache
def validator(name):
    return TypeAdapter(HINTS[name])


def unprotected(arguments):
    """What a plain function would be given if its hints were applied once."""
    return {name: validator(name).validate_python(value) for name, value in arguments.items()}


def describe(value):
    """Text that differs whenever a tool could act differently, which `==` does not promise."""
    if isinstance(value, datetime):
        return f"{value.isoformat()} in {getattr(value.tzinfo, 'key', 'no named zone')}"
    if isinstance(value, BaseModel):
        return type(value).__name__ + describe(vars(value) | (value.__pydantic_private__ or {}))
    if is_dataclass(value):
        return type(value).__name__ + describe(vars(value))
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{name!r}: {describe(part)}" for name, part in value.items())) + "}"
    if isinstance(value, list | tuple | set):
        parts = [describe(part) for part in value]
        return f"{type(value).__name__}({', '.join(sorted(parts) if isinstance(value, set) else parts)})"
    return repr(value)
