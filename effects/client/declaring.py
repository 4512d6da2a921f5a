"""The `effect` and `read_only` decorators, and the mistakes that they catch."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, ParamSpec, Protocol, TypeVar, overload

import msgspec

from effects.client import finishing, flows, registry
from effects.client.errors import DeclarationError
from effects.client.keys import Keys, KeySpec
from effects.client.tool import Options, Tool
from effects.core.rows import Traits
from effects.core.values import Name, Seconds, Version

P = ParamSpec("P")
R = TypeVar("R")

_HOOKS = ("check", "undo", "corrective", "snapshot", "validate")


class Decorator(Protocol):
    def __call__(self, fn: Callable[P, R], /) -> Tool[P, R]: ...


class _Settings(Traits, frozen=True):
    name: Name = "tool"
    version: Version = 1
    accepts: tuple[Version, ...] = ()
    wait: Seconds | None = None
    approvers: Annotated[int, msgspec.Meta(ge=1, le=10)] = 1


@overload
def effect(fn: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def effect(
    *,
    key: KeySpec = ...,
    name: str | None = ...,
    version: int = ...,
    accepts: int | Iterable[int] = ...,
    settle: float = ...,
    timeout: float = ...,
    eager: bool = ...,
    stage: bool = ...,
    overtake: bool = ...,
    exclusive: bool = ...,
    wait: float | None = ...,
    idempotent: bool = ...,
    repeatable: bool = ...,
    may_vanish: bool = ...,
    same: str | Iterable[str] | None = ...,
    not_applied: type[BaseException] | Iterable[type[BaseException]] = ...,
    redact: str | Iterable[str] = ...,
    inject: Mapping[str, Callable[[str], Any]] | None = ...,
    approvers: int = ...,
) -> Decorator: ...
def effect(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    key: KeySpec = None,
    name: str | None = None,
    accepts: int | Iterable[int] = (),
    same: str | Iterable[str] | None = None,
    not_applied: type[BaseException] | Iterable[type[BaseException]] = (),
    redact: str | Iterable[str] = (),
    inject: Mapping[str, Callable[[str], Any]] | None = None,
    **rules: Any,
) -> Any:
    """Declare a function that changes the world. `docs/tools.md` explains each option."""

    def declare(fn: Callable[..., Any]) -> Tool[..., Any]:
        settings = _checked(fn, name, {**rules, "accepts": _several(accepts), "waits": rules.get("wait") is not None})
        options = Options(
            name=settings.name,
            keys=Keys(settings.name, key),
            version=settings.version,
            accepts=settings.accepts,
            traits=msgspec.convert(settings, Traits, from_attributes=True),
            wait=settings.wait,
            same=None if same is None else _several(same),
            not_applied=_several(not_applied),
            redact=frozenset(_several(redact)),
            inject=inject or {},
            approvers=settings.approvers,
        )
        return _declared(fn, options)

    return declare if fn is None else declare(fn)


@overload
def read_only(fn: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def read_only(*, key: KeySpec = None, name: str | None = None) -> Decorator: ...
def read_only(fn: Callable[..., Any] | None = None, /, *, key: KeySpec = None, name: str | None = None) -> Any:
    """Declare a function that changes nothing. With a key, a branch that planned on a doomed effect cannot win."""

    def declare(fn: Callable[..., Any]) -> Tool[..., Any]:
        known_as = _checked(fn, name, {}).name
        return _declared(fn, Options(known_as, Keys(known_as, key), read_only=True))

    return declare if fn is None else declare(fn)


def _several(value: object) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _checked(fn: Callable[..., Any], name: str | None, rules: dict[str, Any]) -> _Settings:
    if not callable(fn):
        raise DeclarationError(f"Give the key by name: @effect(key={fn!r}).")
    name = name or getattr(fn, "__name__", type(fn).__name__)
    if unknown := rules.keys() - (set(_Settings.__struct_fields__) - {"reversible", "checkable", "proposes"}):
        option = min(unknown)
        advice = f" Put @{name}.{option} on the function that does it." if option in _HOOKS else ""
        raise DeclarationError(f"{name}: @effect has no option {option}.{advice}")
    try:
        settings = msgspec.convert({**rules, "name": name}, _Settings)
    except msgspec.ValidationError as error:
        raise DeclarationError(f"{name}: {str(error).replace('$.', '')}.") from None
    if settings.eager and settings.stage:
        raise DeclarationError(f"{name} cannot be both eager and staged.")
    if settings.timeout == 0:
        raise DeclarationError(f"The timeout of {name} must be more than 0.")
    return settings


def _declared(fn: Callable[..., Any], options: Options) -> Tool[..., Any]:
    tool: Tool[..., Any] = Tool(fn, options)
    name, keys, parameters = options.name, options.keys, tool.signature.parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        needed = keys.arguments - keys.optional
        for what, named in (("key", needed), ("same", options.same), ("inject", options.inject)):
            _require_arguments(name, what, named or (), parameters)
    if next(iter(parameters), None) == "self":
        advice = "" if options.read_only else ", and give it the object with inject="
        raise DeclarationError(f"{name} is a method. Declare a function{advice}.")
    if options.read_only and not keys.declared:
        return tool
    if finishing.is_generator(fn):
        raise DeclarationError(f"{name} is a generator, so it would return before it had acted. Return a list.")
    if options.read_only:
        return tool
    if kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.POSITIONAL_ONLY}:
        raise DeclarationError(f"A worker passes arguments by name, so {name} cannot have *args or `/`.")
    for argument, provider in options.inject.items():
        if not callable(provider) or flows.is_async(provider):
            raise DeclarationError(f"In {name}, the provider of {argument} must be a plain function of the scope.")
    # A function may take a redacted argument and not use it, so its keys are searched at each call instead.
    if hidden := (keys.arguments & options.inject.keys()) | (keys.printed & options.redact):
        raise DeclarationError(
            f"The key of {name} names {', '.join(sorted(hidden))}, which is redacted or injected. "
            "Keys are stored and shown as they are, so use an id instead."
        )
    for redacted in options.redact:
        if (
            not isinstance(redacted, str)
            or "," in redacted
            or ("." in redacted and redacted.split(".")[0] in parameters)
        ):
            raise DeclarationError(
                f"The redact of {name} has {redacted!r}, which is not one name. List each argument or field by "
                'its own name, as in redact=("card", "cvv").'
            )
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in options.not_applied):
        raise DeclarationError(f"not_applied of {name} must list exception types.")
    registry.note(tool)
    return tool


def _require_arguments(tool: str, what: str, named: Collection[str], parameters: Collection[str]) -> None:
    if missing := sorted(set(named) - set(parameters)):
        raise DeclarationError(
            f"The {what} of {tool} names {{{missing[0]}}}, which is not one of its arguments: "
            f"{', '.join(parameters) or 'it has none'}."
        )
