"""What makes two calls the same call."""

import decimal
import hashlib
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from effects.client import parts, redacting
from effects.core import masking

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def of(tool: str, comparable_args: dict[str, Any]) -> str:
    return hashlib.sha256(masking.to_json([tool, sorted(comparable_args.items())]).encode()).hexdigest()[:32]


def set_to_default(value: Any, path: str = "") -> list[str]:
    """The models' fields that were set although their values do not show it. `exclude_unset` tells them apart."""
    found = []
    if parts.is_model(value):
        for name, field in type(value).model_fields.items():
            if name in value.model_fields_set and (field.default_factory or field.default == getattr(value, name)):
                found.append(f"{path}/{name}")
    for name, part in (parts.of(value) or {}).items():
        found += set_to_default(part, f"{path}/{name}")
    return sorted(found)


def comparable(value: Any) -> Any:
    """JSON that is the same for equal values."""
    match value:
        case _ if type(value) in parts.PLAIN:
            return value
        case float():
            return int(value) if value.is_integer() else value
        case dict():
            return dict(sorted(((str(name), comparable(part)) for name, part in value.items()), key=lambda p: p[0]))
        case list() | tuple():
            return [comparable(part) for part in value]
        case set() | frozenset():
            return sorted(map(comparable, value), key=repr)
        case decimal.Decimal():
            return str(value.normalize(_EXACT)) if value else "0"
        case _ if isinstance(value, redacting.SECRET_TYPES):
            return comparable(value.get_secret_value())
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
    return to_jsonable_python(value, bytes_mode="base64")
