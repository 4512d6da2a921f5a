"""Reading and replacing what is inside a container, a dataclass or a pydantic model, without importing pydantic."""

import copy
import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

PLAIN = frozenset({str, int, bool, type(None)})


def is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def of(value: Any) -> Mapping[Any, Any] | None:
    """Its parts by key, index or field name, or None if it is not made of parts."""
    if type(value) in PLAIN:
        return None
    if isinstance(value, dict):
        return value
    if isinstance(value, (list, tuple, deque)):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=False))
    kind: type = type(value)
    if (names := _field_names(kind)) is None:
        return None
    own = getattr(value, "__dict__", {})
    fields = {name: own[name] if name in own else getattr(value, name, None) for name in names}
    return fields | (getattr(value, "__pydantic_extra__", None) or {})


@lru_cache(1024)
def _field_names(kind: Any) -> tuple[str, ...] | None:
    if hasattr(kind, "__pydantic_fields_set__"):
        return tuple(kind.model_fields)
    return tuple(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else None


def replaced(value: Any, parts: Mapping[Any, Any]) -> Any:
    """`value` with these for its parts. It is copied only if one of them is new."""
    old = of(value) or {}
    if not (changed := {name: part for name, part in parts.items() if part is not old[name]}):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts.values())
    value = copy.copy(value)
    for name, part in changed.items():
        if isinstance(value, dict | list | deque):
            value[name] = part
        elif is_model(value) and name in (value.model_extra or ()):
            value.model_extra[name] = part
        else:
            object.__setattr__(value, name, part)  # It may be frozen.
    return value


def leaves(value: Any) -> Iterator[Any]:
    """The objects at any depth that are neither made of parts nor text, whole numbers or None."""
    pending, seen = [value], set()
    while pending:
        if type(item := pending.pop()) in PLAIN or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, (list, tuple, set, frozenset)):
            pending += item
        elif (inside := of(item)) is not None:
            pending += inside.values()
        else:
            yield item
