"""A tool's arguments and results to JSON and back, by their type hints.

A record holds values that are already validated. Reading one may run the validators again, to build a type or to
refuse a value, but never lets them change it.
"""

import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple, NotRequired

import msgspec
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError

from effects.client import digests, exactness, hints, parts, redacting
from effects.client.exactness import VALIDATED, Notes
from effects.client.hints import Hint
from effects.core import masking
from effects.core.errors import InvalidRequest
from effects.core.notes import NOTES, VALUE
from effects.core.values import Payload

_UNSTORABLE = (ValueError, TypeError, RecursionError, OverflowError)
_UNHINTED = Hint("value", Any)
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Encoded(NamedTuple):
    values: dict[str, Any]
    """As a worker will see them."""
    payload: Payload
    secrets: Collection[str]


class Arguments:
    """The stored arguments of one function."""

    def __init__(
        self,
        tool: str,
        fn: Callable[..., Any],
        parameters: list[inspect.Parameter],
        redact: Collection[str],
        may_repeat: bool = False,
    ) -> None:
        """Unless a call `may_repeat`, a field that is set to its default must not make it pass for a new call."""
        self._tool, self._may_repeat = tool, may_repeat
        named = [parameter for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]
        fields = {parameter.name: _field(fn, parameter) for parameter in named}
        self.takes_any = len(named) != len(parameters)
        self.hints = {name: Hint(name, field) for name, field in fields.items()}
        self._redact = _with_aliases(redact, self.hints.values())
        self._is_plain = all(hint.is_plain for hint in self.hints.values())
        self._shape = hints.shape(
            tool, fields, ConfigDict(**hints.CONFIG, extra="allow" if self.takes_any else "forbid")
        )
        self._adapter = hints.adapter(self._shape)
        self._validator = hints.validator(self._adapter)
        self._validates_itself = hasattr(fn, "raw_function")  # As `pydantic.validate_call` leaves it.
        self._defaults = {p.name: p.default for p in named if p.default is not p.empty and p.default is not None}

    def schema(self) -> dict[str, Any]:
        schema = TypeAdapter(self._shape).json_schema(schema_generator=_LenientSchema)
        return schema | {masking.REDACTED_NAMES: sorted(self._redact)} if self._redact else schema

    def encode(
        self, given: Mapping[str, Any], secrets: Collection[str] = (), validated: Collection[str] = ()
    ) -> Encoded:
        """The arguments named in `validated` have been through their validators already."""
        try:
            _refuse_iterators(given)
            if NOTES in given or VALUE in given:
                raise ValueError(f"the names {NOTES} and {VALUE} are reserved")
            values = self._validate(dict(given), validated)
            if self._validates_itself:
                self._refuse_a_second_change(values)
            if self._is_plain and not self._redact and parts.PLAIN.issuperset(map(type, values.values())):
                return Encoded(values, masking.payload(values, (), secrets), secrets)
            return self._store(values, set(secrets))
        except _UNSTORABLE as error:
            why = _why_without_secrets(error, given, self._redact, secrets)
            raise InvalidRequest(f"{self._tool} was not called: its arguments cannot be stored: {why}") from None

    def passed_on(self, given: Mapping[str, Any], source: "Arguments", values: Mapping[str, Any]) -> list[str]:
        """Those of `given` that are another call's arguments, which the same validators have already been given."""
        return [
            name
            for name, hint in self.hints.items()
            for other, its in source.hints.items()
            if name in given and other in values and hint.validators and hint.validators == its.validators
            if exactness.same(given[name], values[other])
        ]

    def as_hinted(self, given: dict[str, Any], validated: Collection[str] = ()) -> dict[str, Any]:
        """For a read, whose key must be spelt as a write's is. It stores no arguments, so it may have any."""
        values = dict(given)
        for name in self.hints:
            if isinstance(given.get(name), Iterator):
                raise InvalidRequest(f"{self._tool} was not called: its key would use up {name}. Pass a list.")
            with suppress(*_UNSTORABLE):
                values |= self._validate_one(name, given, validated)
        return values

    def decode(self, text: str, *, to_call: bool = False) -> dict[str, Any]:
        """With `to_call`, validators may refuse: an operator or another kind of client may have written the record."""
        values, misfits = self._restore(text, to_call)
        if misfits:
            raise InvalidRequest(f"The arguments do not fit {self._tool}: {'; '.join(misfits[:5])}")
        return values

    def decode_older(self, text: str) -> dict[str, Any]:
        """Arguments that were recorded by another version need not fit today's hints."""
        return self._restore(text, to_call=False)[0]

    def digest(self, values: dict[str, Any], same: Collection[str] | None) -> str:
        """Equal for the same call, however its values were spelt."""
        if same is not None:
            values = {name: values.get(name) for name in same}
        if not parts.PLAIN.issuperset(map(type, values.values())):
            dumped = self._adapter.dump_python(values, warnings=False)
            set_to_default = digests.set_to_default(values) if self._may_repeat else []
            values = {name: self._comparable(name, values[name], part) for name, part in dumped.items()}
            values |= {NOTES: set_to_default} if set_to_default else {}
        return digests.of(self._tool, values)

    def _comparable(self, name: str, value: Any, dumped: Any) -> Any:
        try:
            return digests.comparable(dumped)
        except PydanticSerializationError:  # A type that only its hint can write. Its repr may not tell two apart.
            return digests.comparable(self.hints[name].dump_revealed(value))

    def _validate(self, given: dict[str, Any], validated: Collection[str]) -> dict[str, Any]:
        if not validated:
            values = {name: hints.read_out(value) for name, value in self._validator.validate_python(given).items()}
            for name in self._defaults.keys() - given.keys():
                values |= self.hints[name].validate({})
            return values
        if not self.takes_any and (unknown := given.keys() - self.hints.keys()):
            raise ValueError(f"it has no argument {min(unknown)}")
        for name in self.hints:
            given |= self._validate_one(name, given, validated)
        return given

    def _validate_one(self, name: str, given: dict[str, Any], validated: Collection[str]) -> dict[str, Any]:
        if name not in validated or name not in given:
            return self.hints[name].validate(given)
        # A framework fills in a default as it was written.
        is_default = name in self._defaults and given[name] is self._defaults[name]
        return self.hints[name].validate({}) if is_default else {name: hints.read_out(given[name])}

    def _refuse_a_second_change(self, values: dict[str, Any]) -> None:
        for name, hint in self.hints.items():
            if hint.validators and hint.changes(values[name], even_instances=True):
                raise ValueError(f"the validator of {name} would be applied twice. Remove @validate_call")

    def _store(self, values: dict[str, Any], secrets: set[str]) -> Encoded:
        plain = {name: self.hints.get(name, _UNHINTED).dump(value) for name, value in values.items()}
        whole, shown = _split(values, plain, self._redact, secrets)
        payload = masking.pair(shown, whole)
        if notes := {name: found for name in values if (found := self._notes(name, values[name], whole[name]))}:
            payload = masking.pair(shown | {NOTES: notes}, whole | {NOTES: notes})
        return Encoded(values, payload, secrets)

    def _notes(self, name: str, value: Any, plain: Any) -> Notes:
        """Read the argument back as a worker will, and refuse it unless notes can make up the difference."""
        hint = self.hints.get(name, _UNHINTED)
        if hint.is_plain and type(value) in parts.PLAIN:
            return {}
        restored, refusal = hint.restore(masking.to_json(plain))
        notes: Notes = {VALIDATED: True} if refusal else {}
        if exactness.same(value, restored):
            return notes
        notes |= exactness.notes_on(value, restored)
        if not exactness.same(value, exactness.apply(notes, restored)):
            raise ValueError(
                f"{name} would reach a worker changed. Give it an exact type hint, or inject it. "
                "Subclasses, private attributes and time zones other than ZoneInfo are not stored"
            )
        return notes

    def _restore(self, text: str, to_call: bool) -> tuple[dict[str, Any], list[str]]:
        """The arguments, and what is wrong with any that do not fit. Those come as plain JSON."""
        stored = {name: bytes(raw).decode() for name, raw in _members(text).items()}
        notes = json.loads(stored.pop(NOTES, "{}"))
        values: dict[str, Any] = {}
        misfits = []
        for name in {**self.hints, **stored}:
            hint, its_notes = self.hints.get(name, _UNHINTED), notes.get(name, {})
            try:
                if name not in stored or self._is_plain_default(name, stored[name]):
                    values |= hint.validate({})
                    continue
                if name not in self.hints and not self.takes_any:
                    raise ValueError(f"{name}: Extra inputs are not permitted")
                value, refusal = hint.restore(stored[name])
                if refusal and to_call and VALIDATED not in its_notes:
                    raise refusal
                values[name] = exactness.apply(its_notes, value)
            except Exception as error:  # The user's own validators run here.
                misfits.append(_why(error))
                if name in stored:
                    values[name] = json.loads(stored[name])
        return values, misfits

    def _is_plain_default(self, name: str, text: str) -> bool:
        """A default need not fit its hint, as in `limit: int = "all"`."""
        default = self._defaults.get(name, _UNHINTED)
        return type(default) in parts.PLAIN and self.hints[name].is_plain and exactness.same(default, json.loads(text))


class Returned:
    """What one function returns."""

    def __init__(self, fn: Callable[..., Any] | None, redact: Collection[str]) -> None:
        self.hint = Hint("value", hints.usable(fn, inspect.signature(fn).return_annotation)) if fn else _UNHINTED
        self._redact = _with_aliases(redact, [self.hint])

    def encode(self, value: Any, secrets: Collection[str]) -> Payload:
        try:
            leaves = _refuse_iterators(value)
            plain = self.hint.dump(value)
            if not leaves and not self._redact:
                return masking.payload(plain, (), secrets)
            whole, shown = _split(value, plain, self._redact, set(secrets))
            if any(map(exactness.zone_of, leaves)) and (zones := self._zones(value, whole)):
                whole, shown = ({VALUE: each, NOTES: zones} for each in (whole, shown))
            return masking.pair(shown, whole)
        except Exception as error:  # The user's own serialisers run here.
            raise InvalidRequest(_why_without_secrets(error, value, self._redact, secrets)) from None

    def keep(self, value: Any, secrets: Collection[str]) -> tuple[Payload | None, str]:
        """The payload, or why there is none. What happened must be recorded either way."""
        try:
            return self.encode(value, secrets), ""
        except BaseException as error:
            why = error if isinstance(error, InvalidRequest) else type(error).__name__
            return None, f"the result was not stored: {why}"

    def decode(self, text: str | None) -> Any:
        """A value that does not fit the hint, such as a check's stand-in for a lost result, comes back as JSON."""
        if text is None:
            return None
        notes = {}
        if text.startswith(f'{{"{VALUE}":') and (stored := json.loads(text)).keys() == {VALUE, NOTES}:
            text, notes = masking.to_json(stored[VALUE]), stored[NOTES]
        try:
            return exactness.apply(notes, self.hint.restore(text)[0])
        except Exception:  # The user's own validators run here.
            return json.loads(text)

    def _zones(self, value: Any, plain: Any) -> Notes:
        """Notes change the shape in which the ledger shows a result, so they are kept for time zones only."""
        restored = self.decode(masking.to_json(plain))
        if not any(isinstance(leaf, datetime) for leaf in parts.leaves(restored)):
            return {}
        notes = exactness.notes_on(value, restored)
        return {path: note for path, note in notes.items() if str(note).startswith(exactness.ZONE)}


def _split(value: Any, plain: Any, redact: Collection[str], secrets: set[str]) -> tuple[Any, Any]:
    """Its JSON form whole, and as it is shown. What it hides is added to `secrets`."""
    whole = shown = plain
    if redact or any(isinstance(leaf, redacting.SECRET_TYPES) for leaf in parts.leaves(value)):
        whole, shown = redacting.split(value, plain, redact, secrets)
        secrets.update(masking.secrets_in(whole, redact))
    return whole, masking.masked(shown, redact, secrets) if redact or secrets else shown


def _with_aliases(redact: Collection[str], among: Collection[Hint]) -> frozenset[str]:
    fields = (names for hint in among for names in hint.fields) if redact else ()
    return frozenset(redact).union(*(names for names in fields if not names.isdisjoint(redact)))


def _refuse_iterators(value: Any) -> list[Any]:
    """Storing one would use it up before its owner could, and might never end. Returns the leaves that it saw."""
    leaves = list(parts.leaves(value))
    if any(isinstance(leaf, Iterator) for leaf in leaves):
        raise ValueError("an iterator can be read only once; pass a list")
    return leaves


class _LenientSchema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Named, so that the form for a corrective does not read an amount as a float."""
        return {**super().decimal_schema(schema), "format": "decimal"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _field(fn: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    hint = hints.usable(fn, parameter.annotation)
    if parameter.default is parameter.empty:
        return hint
    if parameter.default is None and hint is not Any:
        hint = hint | None
    return NotRequired[Annotated[hint, Field(default=parameter.default)]]


def _why(error: Exception) -> str:
    """pydantic's own message quotes the input, which may be redacted."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
    if isinstance(error, UnicodeError):
        return "the text is not valid Unicode"
    if "Out of range float" in str(error):
        return "JSON has no NaN or infinity"
    return str(error)


def _why_without_secrets(error: Exception, value: Any, redact: Collection[str], secrets: Collection[str]) -> str:
    """The user's own validators and serialisers may quote what they were given."""
    try:
        return masking.scrub_message(_why(error), {*secrets, *(redacting.secrets_of(value, redact) if redact else ())})
    except _UNSTORABLE:
        return type(error).__name__
