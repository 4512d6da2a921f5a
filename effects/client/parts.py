"""Reading and replacing what is inside a container, a dataclass or a pydantic model, without importing pydantic."""

import copy
import dataclasses
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType, SimpleNamespace
from typing import Any

PLAIN = frozenset({str, int, bool, type(None)})
# Not every collection: reading a query set or a paged reply would send requests.
_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, UserList, *_VIEWS)
_MAPPINGS = (MappingProxyType, UserDict, ChainMap)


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
    return (item for item, is_leaf in walk(value) if is_leaf)


def walk(value: Any) -> Iterator[tuple[Any, bool]]:
    """Each object at any depth but text, whole numbers and None, and whether it is a leaf."""
    pending = [value]
    seen: dict[int, Any] = {}  # It holds them, since a view makes its pairs anew and their ids could be used again.
    while pending:
        if type(item := pending.pop()) in PLAIN or id(item) in seen:
            continue
        seen[id(item)] = item
        inside = _members(item)
        yield item, inside is None
        pending += inside or ()


def _members(value: Any) -> list[Any] | None:
    if isinstance(value, _COLLECTIONS):
        return list(value)
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    inside = value if isinstance(value, _MAPPINGS) else of(value)
    return None if inside is None else list(inside.values())
