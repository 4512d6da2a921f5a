"""A declared tool: the user's function, what it touches, and the hooks that check and undo it."""

import functools
import inspect
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, Self, TypeVar, cast

import msgspec

from effects.client import calling, finishing, flows, validated
from effects.client.errors import DeclarationError, NotApplied
from effects.client.keys import Keys
from effects.client.lazy import lazy_property
from effects.core.rows import Traits
from effects.core.values import fingerprint, storable

if TYPE_CHECKING:
    from effects.client.encoding import Arguments, Returned

P = ParamSpec("P")
R = TypeVar("R")
Hook = TypeVar("Hook", bound=Callable[[Any], Any])

_DECLARATION_CHARS = 200


class Options(NamedTuple):
    """A declaration, checked and with its defaults applied."""

    name: str
    keys: Keys
    read_only: bool = False
    version: int = 1
    accepts: Collection[int] = ()
    traits: Traits = Traits()
    wait: float | None = None
    same: Collection[str] | None = None
    not_applied: tuple[type[BaseException], ...] = ()
    redact: frozenset[str] = frozenset()
    inject: Mapping[str, Callable[[str], Any]] = {}
    approvers: int = 1


class Codecs(NamedTuple):
    args: "Arguments"
    result: "Returned"
    before: "Returned"
    other: "Returned"


class Tool(Generic[P, R]):
    """Called like its function. Make one with `effect` or `read_only`."""

    __name__: str

    def __init__(self, fn: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn, self.options = fn, options
        self.name, self.version, self.read_only = options.name, options.version, options.read_only
        self.signature = inspect.signature(fn)
        self._validated: deque[validated.Note] = deque(maxlen=256)
        validated.publish_hints(self)
        self.hooks: dict[str, Callable[[Any], Any]] = {}
        self._is_async = flows.is_async(fn)
        if self._is_async:
            # These make `inspect.iscoroutinefunction` true, which is how frameworks decide to await a tool.
            self.__code__, self.__defaults__, self.__kwdefaults__ = flows.arun.__code__, None, None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        flow = calling.call(self, args, kwargs)
        # With no event loop, the caller of a plain wrapper may never await, and then nothing would be sent.
        is_awaited = self._is_async and (flows.is_surely_async(self.fn) or flows.running_loop())
        return cast(R, flows.arun(flow) if is_awaited else flows.run(flow))

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Makes `inspect.isroutine` true. Without it, the OpenAI Agents SDK refuses a tool as an unknown wrapper."""
        return self

    def __reduce__(self) -> str:
        """Pickled by name and never copied, like a function."""
        return str(getattr(self.fn, "__qualname__", self.name))

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def check(self, hook: Hook) -> Hook:
        """Look at the world, and answer `Present(result)`, `Absent()` or `Changed(observed)`. Raise if unsure."""
        return self._add("check", hook)

    def undo(self, hook: Hook) -> Hook:
        """Remove the effect, on the condition that it is still as `e.observed`."""
        return self._add("undo", hook)

    def corrective(self, hook: Hook) -> Hook:
        """Propose a `Corrective` for a stray that cannot be undone."""
        return self._add("corrective", hook)

    def snapshot(self, hook: Hook) -> Hook:
        """Read what the call is about to change. It is stored first, and is `e.before` afterwards."""
        return self._add("snapshot", hook)

    def validate(self, hook: Hook) -> Hook:
        """Runs when a call is staged. Raising withdraws the call, and the agent hears why."""
        return self._add("validate", hook)

    def _add(self, kind: str, hook: Hook) -> Hook:
        if self.read_only:
            raise DeclarationError(f"{self.name} is read-only, so it can have no {kind}.")
        try:
            inspect.signature(hook).bind(None)
        except TypeError:
            raise DeclarationError(f"The {kind} of {self.name} must take one argument, the effect.") from None
        if finishing.is_generator(hook):
            raise DeclarationError(f"The {kind} of {self.name} is a generator, so it would return before it had run.")
        self.hooks[kind] = hook
        for derived in ("traits", "codecs"):
            vars(self).pop(derived, None)
        return hook

    @lazy_property
    def traits(self) -> Traits:
        hooks = self.hooks
        if "undo" in hooks and "check" not in hooks:
            raise DeclarationError(
                f"{self.name} has an undo but no check, and a blind undo could remove someone else's effect. "
                f"Add @{self.name}.check."
            )
        return msgspec.structs.replace(
            self.options.traits, reversible="undo" in hooks, checkable="check" in hooks, proposes="corrective" in hooks
        )

    @lazy_property
    def codecs(self) -> Codecs:
        # On first use: pydantic is slow to import, and hints may name types that are defined further down.
        from effects.client.encoding import Arguments, Returned

        redact = self.options.redact
        stored = [p for p in self.signature.parameters.values() if p.name not in self.options.inject]
        if self.read_only:
            keyed = self.options.keys.named_in(self.signature.parameters)
            stored = [p for p in stored if p.name in keyed]
        codecs = Codecs(
            Arguments(self.name, self.fn, stored, redact, "undo" in self.hooks or self.options.traits.repeatable),
            Returned(self.fn, redact),
            Returned(self.hooks.get("snapshot"), redact),
            Returned(None, redact),
        )
        if redact:
            self._require_redacted_names(codecs)
        return codecs

    def _require_redacted_names(self, codecs: Codecs) -> None:
        hints = [*codecs.args.hints.values(), codecs.result.hint]
        hints += [codecs.before.hint] if "snapshot" in self.hooks else []
        # What a check sees has no hint, so it may have any field.
        if codecs.args.takes_any or "check" in self.hooks or any(hint.is_open for hint in hints):
            return
        known = set(self.signature.parameters).union(*(names for hint in hints for names in hint.fields))
        if unknown := self.options.redact - known:
            raise DeclarationError(
                f"The redact of {self.name} names {min(unknown)}, which is none of its arguments or their fields, "
                f"nor a field of its result: {', '.join(sorted(known)) or 'it has none'}."
            )

    @lazy_property
    def parameters(self) -> dict[str, Any]:
        """A JSON Schema of its stored arguments. A tool made at run time may assign its own."""
        return self.codecs.args.schema()

    @lazy_property
    def declaration(self) -> str:
        """Its signature in the ledger, which tells it from another team's tool of the same name."""
        stored = sorted(self.signature.parameters.keys() - self.options.inject.keys())
        text = storable(f"{self.name}({', '.join(stored)}) on {self.options.keys}")
        return text if len(text) <= _DECLARATION_CHARS else f"{text[:_DECLARATION_CHARS]}... {fingerprint(text)}"

    @lazy_property
    def _positional(self) -> list[str]:
        return [p.name for p in self.signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._positional, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs):
            self.signature.bind(*args, **kwargs)  # Raises Python's own TypeError.
        return given

    def injected(self, scope: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that are never stored: the caller's own, or else made by their providers."""
        return {name: given[name] if name in given else make(scope) for name, make in self.options.inject.items()}

    def proves_nothing_happened(self, error: BaseException) -> bool:
        """A `DeclarationError` is Quiesce's own, raised after the tool has run, so `not_applied` cannot cover it."""
        return isinstance(error, (NotApplied, *self.options.not_applied)) and not isinstance(error, DeclarationError)
