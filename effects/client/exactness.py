"""Whether a value came back from JSON as it was, and notes on what JSON and the type hint leave out.

Notes are stored beside a call's arguments as `{"$exact": {argument: {path: note}}}`. A note names a built-in type,
names a time zone, or lists the fields of a model that its caller left unset.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from effects.client import parts

VALIDATED = "validated"
"""Among the notes on an argument whose validators refuse their own output, as one for dollars may refuse the cents."""
ZONE = "zone:"
Notes = dict[str, Any]

_TYPES: dict[str, Callable[[Any], Any]] = {
    kind.__name__: kind for kind in (bool, int, float, str, list, tuple, set, frozenset)
}


def notes_on(value: Any, restored: Any, path: str = "/") -> Notes:
    """What `apply` needs to make `restored` into `value`. Only `same` can tell whether that is enough."""
    notes: Notes = {}
    if type(value) is not type(restored) and type(value) in _TYPES.values():
        notes[path] = type(value).__name__
    elif zone := zone_of(value) or _zone_of_members(value):
        notes[path] = ZONE + zone
    elif parts.is_model(value) and (unset := sorted(type(value).model_fields.keys() - value.model_fields_set)):
        notes[path] = unset
    if (ours := parts.of(value)) and (theirs := parts.of(restored)):
        # By position, since the keys of a dict may be redacted.
        for at, (name, part) in enumerate(theirs.items()):
            if name in ours:
                notes |= notes_on(ours[name], part, f"{path}{at}/")
    return notes


def apply(notes: Notes, value: Any, path: str = "/") -> Any:
    if not notes:
        return value
    if inside := parts.of(value):
        noted = {name: apply(notes, part, f"{path}{at}/") for at, (name, part) in enumerate(inside.items())}
        value = parts.replaced(value, noted)
    match notes.get(path):
        case list(unset) if parts.is_model(value):
            _unset(value, unset)
        case str(zone) if zone.startswith(ZONE):
            return _in_zone(value, ZoneInfo(zone.removeprefix(ZONE)))
        case str(kind) if kind in _TYPES:
            return _TYPES[kind](value)
    return value


def zone_of(value: Any) -> str | None:
    return value.tzinfo.key if isinstance(value, datetime | time) and isinstance(value.tzinfo, ZoneInfo) else None


def _zone_of_members(value: Any) -> str | None:
    """A set's members and a dict's keys have no path, so they share one note."""
    return next(filter(None, map(zone_of, value)), None) if isinstance(value, set | frozenset | dict) else None


def _unset(model: Any, names: list[str]) -> None:
    model.model_fields_set.difference_update(names)
    for name, field in type(model).model_fields.items():
        # pydantic does not validate a default, so it may be of another type than the one read back.
        if name in names and isinstance(field.default, Enum) and field.default.value == getattr(model, name):
            vars(model)[name] = field.default


def _in_zone(value: Any, zone: ZoneInfo) -> Any:
    if isinstance(value, set | frozenset):
        return type(value)(_in_zone(member, zone) for member in value)
    if isinstance(value, dict):
        return {_in_zone(name, zone): part for name, part in value.items()}
    if isinstance(value, time):
        return value.replace(tzinfo=zone)
    if not isinstance(value, datetime):
        return value
    # The clock's reading comes first: converting would move a time that the change to summer time skips.
    readings = (value.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    return next((each for each in readings if each.utcoffset() == value.utcoffset()), value.astimezone(zone))


def same(value: Any, other: Any) -> bool:
    """Stricter than `==`, for which 1 is 1.0, a time zone is its offset, and a subclass may be its base."""
    if value is other:
        return True
    if type(value) is not type(other):
        return False
    if type(value) in parts.PLAIN:
        return bool(value == other)
    if isinstance(value, (float, Decimal)):
        return str(value) == str(other)
    if isinstance(value, datetime | time):
        return _reading(value) == _reading(other)
    if isinstance(value, set | frozenset):
        return _same_parts(dict.fromkeys(value), dict.fromkeys(other))
    if (inside := parts.of(value)) is not None:
        return _same_parts(inside, parts.of(other) or {}) and _same_parts(_rest(value, inside), _rest(other, inside))
    if value == other:
        return True
    return (state := value.__getstate__()) is not None and same(state, other.__getstate__())


def _same_parts(ours: Mapping[Any, Any], theirs: Mapping[Any, Any]) -> bool:
    if not ours:
        return not theirs
    names = {name: name for name in theirs}
    return len(ours) == len(theirs) and all(
        name in names and same(name, names[name]) and same(part, theirs[name]) for name, part in ours.items()
    )


def _rest(value: Any, fields: Mapping[Any, Any]) -> dict[str, Any]:
    """What an object holds besides its fields, less what it can work out again."""
    rest = {
        name: part
        for name, part in getattr(value, "__dict__", {}).items()
        if name not in fields
        and name != "__orig_class__"
        and not isinstance(getattr(type(value), name, None), cached_property)
    }
    if parts.is_model(value):
        rest |= {"private": value.__pydantic_private__, "set": value.model_fields_set}
    return rest


def _reading(value: datetime | time) -> tuple[object, ...]:
    if value.tzinfo is None:
        return value, value.fold
    is_fixed = value.tzinfo.utcoffset(None) is not None
    return value.replace(tzinfo=None), value.utcoffset(), zone_of(value) or is_fixed or value.tzinfo
