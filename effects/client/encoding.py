"""A tool's arguments and results to JSON and back, by their type hints."""

import dataclasses
import decimal
import hashlib
import inspect
import json
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, NotRequired

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from effects.core import masking
from effects.core.errors import InvalidRequest
from effects.core.values import Payload

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_PLAIN = frozenset({str, int, bool, type(None)})
_UNSTORABLE = (ValueError, TypeError, RecursionError, OverflowError)


class Encoded(NamedTuple):
    values: dict[str, Any]
    """As a worker will see them."""
    payload: Payload
    secrets: Collection[str]


class Arguments:
    """The stored arguments of one function."""

    def __init__(self, tool: str, fn: Callable[..., Any], parameters: list[inspect.Parameter], redact: Collection[str]):
        self._tool, self._redact = tool, redact
        named = [parameter for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]
        fields = {parameter.name: _field(fn, parameter) for parameter in named}
        config = ConfigDict(**_CONFIG, extra="forbid" if len(named) == len(parameters) else "allow")
        self._shape: Any = with_config(config)(TypedDict(tool, fields))  # type: ignore[operator]
        # Optional, since pydantic writes by the adapter's configuration, and takes none for a bare TypedDict.
        self._adapter: TypeAdapter[Any] = TypeAdapter(self._shape | None, config=_CONFIG)

    def schema(self) -> dict[str, Any]:
        return TypeAdapter(self._shape).json_schema(schema_generator=_LenientSchema)

    def encode(self, given: Mapping[str, Any], secrets: Collection[str] = ()) -> Encoded:
        try:
            if _has_iterator(given):
                raise ValueError("an iterator can be read only once; pass a list")
            values = _read_out(self._adapter.validate_python(given))
            plain = self._adapter.dump_python(values, mode="json", by_alias=True, round_trip=True, warnings=False)
            payload = masking.payload(plain, self._redact, secrets)
            self._require_round_trip(values, payload)
        except _UNSTORABLE as error:
            raise InvalidRequest(
                f"{self._tool} was not called: its arguments cannot be stored: {_why(error)}"
            ) from None
        return Encoded(
            values, payload, {*secrets, *masking.secrets_in(plain, self._redact)} if self._redact else secrets
        )

    def as_hinted(self, given: dict[str, Any]) -> dict[str, Any]:
        """For a read, whose key must be spelt as a write's is. It stores no arguments, so it may have any."""
        try:
            values: dict[str, Any] = self._adapter.validate_python(given)
        except _UNSTORABLE:
            return given
        return values

    def decode(self, text: str) -> dict[str, Any]:
        try:
            return _read_out(self._adapter.validate_json(text))
        except ValidationError as error:
            raise InvalidRequest(f"The arguments do not fit {self._tool}: {_why(error)}") from None

    def decode_older(self, text: str) -> dict[str, Any]:
        """Arguments that were recorded by another version need not fit today's hints."""
        try:
            return self.decode(text)
        except InvalidRequest:
            return dict(json.loads(text))

    def digest(self, values: dict[str, Any], same: Collection[str] | None) -> str:
        """Equal for the same call, however its values were spelt."""
        if same is not None:
            values = {name: values.get(name) for name in same}
        if not _PLAIN.issuperset(map(type, values.values())):
            values = {k: _canonical(v) for k, v in self._adapter.dump_python(values, warnings=False).items()}
        return hashlib.sha256(masking.to_json([self._tool, sorted(values.items())]).encode()).hexdigest()[:32]

    def _require_round_trip(self, values: dict[str, Any], payload: Payload) -> None:
        if not _PLAIN.issuperset(map(type, values.values())):
            restored = self.decode(payload.unmasked or payload.json)
            for name, value in values.items():
                if not _survived(value, restored[name]):
                    raise ValueError(f"{name} would reach a worker changed. Give it an exact type hint, or inject it")


class Returned:
    """What one function returns."""

    def __init__(self, fn: Callable[..., Any] | None, redact: Collection[str]) -> None:
        self._redact = redact
        hint = _usable(fn, inspect.signature(fn).return_annotation) if fn else Any
        # In a list, since pydantic takes no configuration for a bare model or dataclass.
        self._adapter: TypeAdapter[list[Any]] = TypeAdapter(list[hint], config=_CONFIG)  # type: ignore[valid-type]

    def encode(self, value: Any, secrets: Collection[str]) -> Payload:
        try:
            [plain] = self._adapter.dump_python([value], mode="json", by_alias=True, round_trip=True, warnings=False)
            return masking.payload(plain, self._redact, secrets)
        except Exception as error:  # The user's own serialisers run here.
            raise InvalidRequest(masking.scrub(_why(error), secrets)) from None

    def keep(self, value: Any, secrets: Collection[str]) -> tuple[Payload | None, str]:
        """The payload, or why there is none. What happened must be recorded either way."""
        try:
            if _has_iterator(value):
                raise InvalidRequest("it has an iterator, which can be read only once")
            return self.encode(value, secrets), ""
        except InvalidRequest as error:
            return None, f"the result was not stored: {error}"

    def decode(self, text: str | None) -> Any:
        """A value that does not fit the hint, such as a check's stand-in for a lost result, comes back as JSON."""
        if text is None:
            return None
        try:
            value = self._adapter.validate_json(f"[{text}]")[0]
            return list(value) if isinstance(value, Iterator) else value
        except ValidationError:
            return json.loads(text)


class _LenientSchema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Named, so that the form for a corrective does not read an amount as a float."""
        return {**super().decimal_schema(schema), "format": "decimal"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _field(fn: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    hint = _usable(fn, parameter.annotation)
    if parameter.default is parameter.empty:
        return hint
    if parameter.default is None and hint is not Any:
        hint = hint | None
    return NotRequired[Annotated[hint, Field(default=parameter.default)]]


def _usable(fn: Callable[..., Any], annotation: Any) -> Any:
    """The hint, or `Any` if it is missing, exists only for type checkers, or names a type with no JSON form."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    try:
        scope = getattr(inspect.unwrap(fn), "__globals__", {})
        hint = typing.get_type_hints(holder, scope, {}, include_extras=True)["value"]
        TypeAdapter(hint).validator  # noqa: B018  (building it is the test)
    except (NameError, PydanticUserError):
        return Any
    return hint


def _has_iterator(value: Any) -> bool:
    """Storing one would use it up before its owner could, and might never end."""
    pending, seen = [value], set()
    while pending:
        if type(item := pending.pop()) in _PLAIN or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, Iterator):
            return True
        elif isinstance(item, BaseModel):
            pending += vars(item).values()
        elif dataclasses.is_dataclass(item):
            pending += (getattr(item, field.name, None) for field in dataclasses.fields(item))
    return False


def _read_out(values: dict[str, Any]) -> dict[str, Any]:
    """pydantic makes an `Iterable` into an iterator, which would be empty after its first use."""
    if _PLAIN.issuperset(map(type, values.values())):
        return values
    return {name: list(value) if isinstance(value, Iterator) else value for name, value in values.items()}


def _survived(value: Any, restored: Any) -> bool:
    kind: Any = type(value)
    if isinstance(value, Iterator):
        return False
    if value == restored or (kind.__eq__ is object.__eq__ and type(value) is type(restored)):
        return True
    if isinstance(value, list | tuple) and isinstance(restored, list | tuple):
        return len(value) == len(restored) and all(map(_survived, value, restored))
    if isinstance(value, dict) and isinstance(restored, dict):
        return value.keys() == restored.keys() and all(_survived(value[name], restored[name]) for name in value)
    return type(value) is type(restored) and hasattr(value, "__dict__") and _survived(vars(value), vars(restored))


def _canonical(value: Any) -> Any:
    match value:
        case _ if type(value) in _PLAIN:
            return value
        case float():
            return int(value) if value.is_integer() else value
        case dict():
            return dict(sorted(((str(name), _canonical(part)) for name, part in value.items()), key=lambda p: p[0]))
        case list() | tuple():
            return [_canonical(part) for part in value]
        case set() | frozenset():
            return sorted(map(_canonical, value), key=repr)
        case decimal.Decimal():
            return str(value.normalize(_EXACT))
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)


def _why(error: Exception) -> str:
    """pydantic's own message quotes the input, which may be redacted."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    if isinstance(error, UnicodeError):
        return "the text is not valid Unicode"
    if "Out of range float" in str(error):
        return "JSON has no NaN or infinity"
    return str(error)
