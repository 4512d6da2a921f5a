"""One type hint: writing a value as JSON, and reading it back without validating it a second time."""

import copy
import inspect
import json
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic_core import CoreConfig, SchemaValidator, core_schema
from typing_extensions import TypedDict

from effects.client import exactness, parts, redacting
from effects.client.lazy import lazy_property

CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")

_CORE_CONFIG = CoreConfig(val_json_bytes="base64")

Schema = dict[str, Any]

_NOT_SCHEMAS = frozenset({"metadata", "serialization", "default", "config", "expected", "members"})
_CONSTRAINTS = frozenset(
    {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "max_digits", "decimal_places"}
)
_FIELDS_OF = {
    **dict.fromkeys(("typed-dict", "model-fields", "dataclass-args", "named-tuple"), "fields"),
    "arguments": "arguments_schema",
}
_AS_IN_JSON = frozenset({"typed-dict-field", "default", "nullable", "any", "str", "int", "bool", "none"})


def usable(fn: Callable[..., Any], annotation: Any) -> Any:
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


def shape(name: str, fields: dict[str, Any], config: ConfigDict = CONFIG) -> Any:
    return with_config(config)(TypedDict(name, fields))  # type: ignore[operator]


def adapter(shape: Any) -> TypeAdapter[Any]:
    # Optional, since pydantic writes by the adapter's configuration, and takes none for a bare TypedDict.
    return TypeAdapter(shape | None, config=CONFIG)


def validator(adapter: TypeAdapter[Any]) -> TypeAdapter[Any] | SchemaValidator:
    """For a caller's values. pydantic would run a model's validators again on an instance, and they may change it."""
    if not any(map(_revalidated_class, _schemas(adapter.core_schema))):
        return adapter
    # A class's own validator would not spare the instances in a dict that is given for it.
    return SchemaValidator(_sparing_instances(adapter.core_schema), _CORE_CONFIG, _use_prebuilt=False)


def read_out(value: Any) -> Any:
    """pydantic makes an `Iterable` into an iterator, which would be empty after its first use."""
    return list(value) if type(value) not in parts.PLAIN and isinstance(value, Iterator) else value


class Hint:
    """The hint of an argument, or of what a function returns."""

    def __init__(self, name: str, hint: Any) -> None:
        self._name = name
        self._adapter = adapter(shape("Hint", {name: hint}))
        # The first two are the optional TypedDict around the hint.
        self._schemas = [each for each in _schemas(self._adapter.core_schema) if each["type"] != "definitions"][2:]
        self._validator = validator(self._adapter)
        self.validators = [found for each in self._schemas if (found := _validator(each))]
        """The user's own code that runs when a value is validated, and so may change it."""
        self.is_plain = all(each["type"] in _AS_IN_JSON and "serialization" not in each for each in self._schemas)

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """Its argument out of `given`, or else its default."""
        if self._name in given:
            return {self._name: read_out(self._validator.validate_python({self._name: given[self._name]})[self._name])}
        values = self._validator.validate_python({})
        if not any(schema.get("validate_default") for schema in self._schemas[:2]):
            # pydantic leaves a default as it was written. It gets the hinted type if it can, but no validator.
            with suppress(ValueError, TypeError):
                values = self._unvalidated.validate_python(values)
        return {name: read_out(value) for name, value in values.items()}

    def is_validated_by(self, source: Any) -> bool:
        """Whether validating a call by this model's fields, or this function's hints, runs these same validators."""
        theirs = _validators_in(source, self._name)
        return all(each in theirs for each in self.validators)

    def changes(self, value: Any, *, even_instances: bool = False) -> bool:
        """Whether a value that has been validated would come out different, or be refused, a second time."""
        validator = self._adapter if even_instances else self._validator
        try:
            again = validator.validate_python({self._name: copy.deepcopy(value)})[self._name]
        except ValidationError:
            return True
        return not exactness.same(value, read_out(again))

    def dump(self, value: Any) -> Any:
        options: dict[str, Any] = {"mode": "json", "by_alias": True, "round_trip": True, "warnings": False}
        return self._adapter.dump_python({self._name: value}, **options).get(self._name)

    def dump_revealed(self, value: Any) -> Any:
        """With the value of each `SecretStr`, where `dump` has stars."""
        return redacting.split(value, self.dump(value), (), set())[0]

    def restore(self, text: str) -> tuple[Any, Exception | None]:
        """The value that was written as `text`, and the error if its validators now refuse it."""
        if not self.validators:
            return self._read(self._adapter, text), None
        try:
            validated = self._read(self._adapter, text)
            written = self.dump_revealed(validated)
        except Exception as refusal:  # The user's own validators run here.
            with suppress(ValidationError):
                return self._read(self._unvalidated, text), refusal
            raise
        if written != json.loads(text):
            # What does not fit the bare type is no validator's output, but input from another kind of client.
            with suppress(ValidationError):
                if self.dump_revealed(unvalidated := self._read(self._unvalidated, text)) != written:
                    return unvalidated, None
        return validated, None

    def _read(self, reader: TypeAdapter[Any] | SchemaValidator, text: str) -> Any:
        return read_out(reader.validate_json(f'{{"{self._name}":{text}}}')[self._name])

    @lazy_property
    def _unvalidated(self) -> SchemaValidator:
        return SchemaValidator(_rewritten(self._adapter.core_schema, _without_validators), _CORE_CONFIG)

    @lazy_property
    def fields(self) -> list[set[str]]:
        """Each field at any depth, as its name and its aliases."""
        named: list[tuple[str, Schema]] = []
        for schema in self._schemas:
            inside = schema.get(_FIELDS_OF.get(schema["type"], ""), ())
            named += inside.items() if isinstance(inside, dict) else ((field["name"], field) for field in inside)
        aliases = ("alias", "validation_alias", "serialization_alias")
        return [{name, *(field[key] for key in aliases if isinstance(field.get(key), str))} for name, field in named]

    @property
    def is_open(self) -> bool:
        """Whether a value may have fields that the hint does not name."""
        return any(
            schema["type"] in ("any", "dict", "function-plain")
            or "serialization" in schema
            or "allow" in (schema.get("extra_behavior"), schema.get("config", {}).get("extra_fields_behavior"))
            for schema in self._schemas
        )


@lru_cache(1024)
def _validators_in(source: Any, name: str) -> list[object]:
    if isinstance(source, type) and issubclass(source, BaseModel):
        field = source.model_fields.get(name)
        hint = field.rebuild_annotation() if field else Any
    else:
        parameter = inspect.signature(source).parameters.get(name)
        hint = usable(source, parameter.annotation) if parameter else Any
    try:
        return Hint(name, hint).validators
    except PydanticUserError:  # A model may allow a type that pydantic does not know.
        return []


def _is_schema(node: Any) -> bool:
    return isinstance(node, dict) and isinstance(node.get("type"), str)


def _schemas(node: Any) -> Iterator[Schema]:
    if _is_schema(node):
        yield node
        node = [part for key, part in node.items() if key not in _NOT_SCHEMAS and key != "function"]
    if isinstance(node, dict | list | tuple):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _schemas(part)


def _validator(schema: Schema) -> object:
    """The user's code that this schema runs. Code that builds a type from its JSON form is needed, and not counted."""
    if schema["type"] in ("model", "dataclass"):
        return (schema.get("custom_init") or schema.get("post_init") is True) and schema["cls"]
    if not schema["type"].startswith("function-"):
        return None
    function, written = schema["function"]["function"], schema.get("serialization")
    builds = written and not ("function" in written and _is_pydantics(written["function"]))
    return None if builds or isinstance(function, type) or _is_pydantics(function) else function


def _is_pydantics(function: Any) -> bool:
    module = getattr(function.func if isinstance(function, partial) else function, "__module__", None)
    return (module or "").startswith(("pydantic.", "pydantic_core"))


def _rewritten(node: Any, rewrite: Callable[[Schema], Any]) -> Any:
    """A copy in which each schema, from the innermost out, is replaced by what `rewrite` makes of it."""
    if type(node) in (list, tuple):
        return type(node)(_rewritten(part, rewrite) for part in node)
    if not isinstance(node, dict):
        return node
    if not _is_schema(node):
        return {key: _rewritten(part, rewrite) for key, part in node.items()}
    kept = _NOT_SCHEMAS | {"function"}
    return rewrite({key: part if key in kept else _rewritten(part, rewrite) for key, part in node.items()})


def _revalidated_class(schema: Schema) -> Any:
    """The model or pydantic dataclass whose instances this schema would validate again, if any."""
    inner = schema
    while inner["type"] in ("function-after", "function-wrap"):
        inner = inner["schema"]
    if inner["type"] not in ("model", "dataclass") or not hasattr(cls := inner["cls"], "__pydantic_validator__"):
        return None
    if inner is schema:
        return cls if schema.get("config", {}).get("revalidate_instances") == "always" else None
    own = [each.func for each in cls.__pydantic_decorators__.model_validators.values()]
    return cls if schema["function"]["function"] in own else None


def _sparing_instances(schema: Any) -> Any:
    def spare(schema: Any) -> Any:
        if not (cls := _revalidated_class(schema)):
            return schema
        ref = schema.pop("ref", None)
        return core_schema.no_info_wrap_validator_function(
            lambda value, validate: value if isinstance(value, cls) else validate(value), schema, ref=ref
        )

    return _rewritten(schema, spare)


def _without_validators(node: Schema) -> Any:
    """The same type, with none of the user's validators, and none of the constraints on what those are given."""
    schema = {key: part for key, part in node.items() if key not in _CONSTRAINTS}
    if schema["type"] in ("model", "dataclass"):
        # Given the class itself, pydantic would use the validator that the class already has.
        kept = {key: part for key, part in schema.items() if key not in ("ref", "custom_init", "post_init", "slots")}
        blank: Any = kept | {"cls": type(schema["cls"].__name__, (), {})}
        return core_schema.no_info_after_validator_function(partial(_built, schema["cls"]), blank, ref=node.get("ref"))
    if _validator(node):
        inner = schema.get("schema", core_schema.any_schema())
        return core_schema.chain_schema([inner], ref=node["ref"]) if "ref" in node else inner
    return schema


def _built(cls: Any, blank: Any) -> Any:
    fields = {name: part for name, part in vars(blank).items() if not name.startswith("__pydantic_")}
    if hasattr(cls, "model_construct"):
        extra = getattr(blank, "__pydantic_extra__", None) or {}
        return cls.model_construct(_fields_set=blank.__pydantic_fields_set__, **fields, **extra)
    built = object.__new__(cls)
    for name, part in fields.items():
        object.__setattr__(built, name, part)
    return built
