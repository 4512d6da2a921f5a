"""From a call's arguments to the keys that it touches."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from string import Formatter
from typing import Any

from effects.client import parts
from effects.client.errors import DeclarationError
from effects.core import limits, masking
from effects.core.errors import InvalidRequest

KeyFunction = Callable[..., object]
KeySpec = str | tuple[str, ...] | list[str] | KeyFunction | None


class _Revealing(Exception):
    """A key would show a redacted value."""


class Keys:
    def __init__(self, tool: str, spec: KeySpec) -> None:
        self._tool = tool
        self.declared = bool(spec)
        self._function = spec if callable(spec) else None
        self._templates = () if callable(spec) or not spec else (spec,) if isinstance(spec, str) else spec
        self._takes_all = False
        self.arguments: set[str] = set()
        """The arguments that it names."""
        self.optional: set[str] = set()
        if self._function:
            parameters = inspect.signature(self._function).parameters.values()
            self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
            self.arguments = {p.name for p in parameters if p.kind is not p.VAR_KEYWORD}
            self.optional = {p.name for p in parameters if p.default is not p.empty}
        try:
            fields = [field for template in self._templates for _, field, _, _ in Formatter().parse(template)]
        except (ValueError, TypeError) as error:
            raise DeclarationError(f"The key of {tool} is not a valid template: {error}.") from None
        paths = [re.split(r"[.\[\]]+", field) for field in fields if field is not None]
        self.arguments |= {path[0] for path in paths}
        self.printed = {name for path in paths for name in path}
        """The arguments, and the fields of them, that its templates name."""

    def __str__(self) -> str:
        if self._function:
            return f"a function of ({', '.join(sorted(self.arguments))})"
        return ", ".join(sorted(self._templates))

    def of(self, args: Mapping[str, Any], secrets: Collection[str] = ()) -> list[str]:
        try:
            keys = self._spelt(self.named_in(args), secrets)
        except _Revealing:
            raise self._refusal("its key contains a redacted value, and keys are shown to operators") from None
        except (LookupError, AttributeError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise self._refusal(f"its key cannot be made from these arguments ({type(error).__name__})") from error
        keys = sorted({key.replace("\0", "\\0") for key in keys if key})
        if len(keys) > limits.KEYS_PER_CALL:
            raise self._refusal(f"it has {len(keys):,} keys, and the limit is {limits.KEYS_PER_CALL}")
        for key in keys:
            if len(key) > limits.KEY_CHARS:
                raise self._refusal(f"its key has {len(key):,} characters, and the limit is {limits.KEY_CHARS}")
        return keys

    def named_in(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in args.items() if self._takes_all or name in self.arguments}

    def _spelt(self, args: dict[str, Any], secrets: Collection[str]) -> list[str]:
        if not parts.PLAIN.issuperset(map(type, args.values())):
            args = {name: _canonical(value) for name, value in args.items()}
        elif not self._function:
            return [template.format_map(args) for template in self._templates]
        if not self._function:
            return [_KeyFormatter(secrets).vformat(template, (), args) for template in self._templates]
        made = self._function(**args)
        several = made if isinstance(made, Iterable) and not isinstance(made, str | bytes) else [made]
        return [_unless_revealing(str(_printable(key)), secrets) for key in several if key is not None]

    def _refusal(self, why: str) -> InvalidRequest:
        return InvalidRequest(f"{self._tool} was not called: {why}.")


class _KeyFormatter(Formatter):
    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets = secrets

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
        value, argument = super().get_field(field_name, args, kwargs)
        # An id may hold a short secret's digits by chance, so only whole objects are searched.
        if parts.of(value) is not None or isinstance(value, frozenset):
            _unless_revealing(str(value), self._secrets)
        elif field_name != argument and str(value) in self._secrets:
            raise _Revealing
        return _printable(value), argument


def _unless_revealing(text: str, secrets: Collection[str]) -> str:
    if secrets and masking.scrub_message(text, secrets) != text:
        raise _Revealing
    return text


def _printable(value: Any) -> Any:
    if hasattr(value, "get_secret_value"):
        raise _Revealing  # Every `SecretStr` prints alike, so it could not tell keys apart either.
    # A member of a `str` or `int` enum equals its value, but may print as its name.
    return _canonical(value.value if isinstance(value, Enum) and value == value.value else value)


class _SortedSet(frozenset[Any]):
    """A set's own order differs from one process to the next."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=_order))

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"


def _order(value: Any) -> tuple[float, str]:
    return value if isinstance(value, int | float) else 0, repr(value)


def _canonical(value: Any) -> Any:
    """An equal value, which prints the same as every other that is equal to it."""
    match value:
        case Enum():
            return value
        case float() if value.is_integer():
            return int(value)
        case Decimal() if value.is_finite() and abs(value.adjusted()) <= limits.KEY_CHARS:
            digits = f"{value:f}" if value else "0"
            return Decimal(digits.rstrip("0") if "." in digits else digits)
        case datetime() if value.utcoffset() is not None:
            return value.astimezone(UTC)
        case set() | frozenset():
            return _SortedSet(map(_canonical, value))
        case dict() if type(value) is dict:
            return {_canonical(name): _canonical(value[name]) for name in sorted(value, key=_order)}
    inside = parts.of(value)
    return parts.replaced(value, {name: _canonical(part) for name, part in inside.items()}) if inside else value
