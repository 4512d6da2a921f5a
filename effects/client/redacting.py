"""Finding the redacted parts of a Python value in its JSON, where a field may have another name or none."""

from collections.abc import Collection
from typing import Any

from pydantic import RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from effects.client import parts
from effects.core import masking
from effects.core.values import MASK

SECRET_TYPES = (Secret, SecretStr, SecretBytes)

_STARS = str(SecretStr("any"))
_LOST: Any = object()


def split(
    value: Any, plain: Any, redact: Collection[str], secrets: set[str], bytes_mode: Any = "base64"
) -> tuple[Any, Any]:
    """From a value and its JSON form: that form whole, and with its secrets masked. Those are added to `secrets`."""
    if isinstance(value, SECRET_TYPES):
        revealed = _as_json(value.get_secret_value(), bytes_mode)
        secrets.update(masking.leaves(revealed))
        return revealed if _STARS in str(plain) else plain, MASK
    if parts.is_model(value):
        bytes_mode = value.model_config.get("val_json_bytes", "utf8")
    if isinstance(value, RootModel):
        return split(value.root, plain, redact, secrets, bytes_mode)
    if not (inside := parts.of(list(value) if isinstance(value, set | frozenset) else value)):
        return plain, plain
    whole, shown = (plain.copy(), plain.copy()) if isinstance(plain, dict | list) else (plain, plain)
    for (name, part), place in zip(inside.items(), _places(value, inside.keys(), plain), strict=True):
        written, covered = split(part, None if place is _LOST else plain[place], redact, secrets, bytes_mode)
        if name in redact:
            secrets.update(masking.leaves(_as_json(part, "base64") if place is _LOST else written))
        if place is not _LOST:
            whole[place], shown[place] = written, MASK if name in redact else covered
    return whole, shown


def secrets_of(value: Any, redact: Collection[str]) -> set[str]:
    """For a value that has no JSON form, and is about to be described in an error."""
    secrets: set[str] = set()
    split(value, None, redact, secrets)
    return secrets


def _places(value: Any, names: Collection[Any], plain: Any) -> list[Any]:
    """Where each part was written. A serialiser of the user's may have put it anywhere."""
    if isinstance(plain, list) and len(plain) == len(names):
        return list(range(len(names)))
    if not isinstance(plain, dict):
        return [_LOST] * len(names)
    fields = getattr(type(value), "__pydantic_fields__", {})
    aliases = [getattr(fields.get(name), "serialization_alias", None) or name for name in names]
    in_order = list(plain) if len(plain) == len(names) else [_LOST] * len(names)
    return [alias if alias in plain else place for alias, place in zip(aliases, in_order, strict=True)]


def _as_json(value: Any, bytes_mode: Any) -> Any:
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode=bytes_mode)
