"""The example calls that a user lists as `EXAMPLES`."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ParamSpec, Self

from effects import DeclarationError, Tool

P = ParamSpec("P")


@dataclass(frozen=True)
class Example:
    """A call for `quiesce verify` to make. Each method returns a new example."""

    tool: Tool[..., Any]
    arguments: Mapping[str, Any]
    setup: tuple["Example", ...] = ()
    rival: "Example | None" = None
    watch: Callable[[], object] | None = None

    def after(self, *setup: "Example") -> Self:
        """Make these calls first, and undo them last: the booking that a cancellation needs."""
        for earlier in setup:
            _require_example(earlier, "after")
        return replace(self, setup=self.setup + setup)

    def against(self, rival: "Example") -> Self:
        """The call that plays someone else's later effect. By default it is this same call, under another id."""
        _require_example(rival, "against")
        if not rival.tool.traits.reversible:
            raise DeclarationError(f"against() needs a tool with a check and an undo, unlike {rival.tool.name}.")
        return replace(self, rival=rival)

    def watching(self, read: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> Self:
        """A second opinion on the undo: `read(...)` must give the same after it as before the call."""
        if not callable(read) or (isinstance(read, Tool) and not read.read_only):
            raise DeclarationError("watching() takes a function that only reads, followed by its arguments.")
        return replace(self, watch=partial(read, *args, **kwargs))

    def preparations(self) -> Iterator["Example"]:
        for earlier in self.setup:
            yield from earlier.preparations()
            yield earlier


def example(tool: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> Example:
    """A call of `tool`, written as you would make it. Arguments that the tool injects are left out."""
    if not isinstance(tool, Tool) or tool.read_only:
        raise DeclarationError(
            f"example() takes a tool declared with @effect, then its arguments, as in example(book, slot=7). "
            f"It got {tool!r}."
        )
    try:
        bound = tool.signature.bind_partial(*args, **kwargs)
    except TypeError as error:
        raise DeclarationError(f"The example of {tool.name} does not fit its arguments: {error}.") from None
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        gathers = tool.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        arguments.update(value if gathers else {name: value})
    return Example(tool, arguments)


def listed_in(module: object) -> list[Example]:
    examples = getattr(module, "EXAMPLES", [])
    if not isinstance(examples, list | tuple) or not all(isinstance(each, Example) for each in examples):
        raise DeclarationError("EXAMPLES must be a list of example(tool, ...), from effects.verify.")
    return list(examples)


def skeleton(tool: Tool[..., Any]) -> str:
    """An example of the tool for the user to fill in."""
    return f"example({', '.join([tool.name, *(f'{name}=...' for name in tool.parameters.get('required', ()))])})"


def _require_example(value: object, method: str) -> None:
    if not isinstance(value, Example):
        raise DeclarationError(f"{method}() takes examples, as in {method}(example(book, slot=7)). It got {value!r}.")
