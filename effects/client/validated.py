"""Which arguments of a call a framework has already validated, so that no validator is applied twice.

An integration says so exactly. Without one, the tool's published hints note what they give out. Such a note may be
left from a call that was never made, so it is enough to refuse a call, but not to skip a validator.
"""

import inspect
import sys
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from effects.client import context, exactness, parts
from effects.core.errors import InvalidRequest

if TYPE_CHECKING:
    from effects.client.tool import Tool


@dataclass
class Note:
    """A value that someone else's validation gave out."""

    name: str | None
    value: object
    branch: str | None


_framework: ContextVar[tuple[object, object]] = ContextVar("quiesce.validated", default=(None, None))


def by_framework(tool: object, source: object) -> AbstractContextManager[None]:
    """In this block, `tool` gets arguments that were validated by this model's fields or this function's hints."""
    return context.holding(_framework, (tool, source))


def by_nobody() -> AbstractContextManager[None]:
    """For a tool's own body, which may call the same tool with other values."""
    return by_framework(None, None)


def names(tool: "Tool[..., Any]", given: Mapping[str, Any]) -> Collection[str]:
    """The arguments whose validators must not run."""
    hints = tool.codecs.args.hints
    expected, source = _framework.get()
    known = (
        [n for n, hint in hints.items() if hint.validators and hint.is_validated_by(source)] if expected is tool else []
    )
    # They are kept on the tool, since LangChain calls it in a context that it copied before validating.
    for note in tuple(tool._validated):
        name = note.name
        if (
            name in hints
            and name in given
            and note.branch in (None, _branch())
            and exactness.same(given[name], note.value)
        ):
            if name not in known and hints[name].changes(note.value):
                note.branch = _branch()  # It stays, so that a retry is refused too.
                raise InvalidRequest(
                    f"{tool.name} was not called: a framework has validated {name}, and its validator would be "
                    "applied twice. Use Quiesce's integration for the framework, or move the validator into a model."
                )
            note.name = note.value = None
    return known


def publish_hints(tool: "Tool[..., Any]") -> None:
    """Have each hint with a validator note its output when anyone else validates by it. Its JSON Schema is the same."""
    if "pydantic" not in sys.modules:  # There can be no validator, and pydantic is slow to import.
        return
    parameters = tool.signature.parameters
    noting = {name: hint for name, parameter in parameters.items() if (hint := _noting(tool, parameter))}
    if noting:
        published = [each.replace(annotation=noting.get(name, each.annotation)) for name, each in parameters.items()]
        vars(tool)["__signature__"] = tool.signature.replace(parameters=published)
        vars(tool)["__annotations__"] = getattr(tool, "__annotations__", {}) | noting


def _noting(tool: "Tool[..., Any]", parameter: inspect.Parameter) -> Any:
    from pydantic import AfterValidator

    from effects.client.hints import Hint, usable

    if parameter.name in tool.options.inject or parameter.annotation in (parameter.empty, *parts.PLAIN):
        return None
    with suppress(Exception):  # It may name a type that is not defined yet. Its first use reports any real fault.
        hint = usable(tool.fn, parameter.annotation)
        # An instance is never validated again. Pydantic AI offers the fields of a lone class only if its hint is bare.
        is_alone = len(tool.signature.parameters.keys() - tool.options.inject.keys()) == 1
        if hasattr(hint, "__pydantic_validator__") or (is_alone and isinstance(hint, type)):
            return None
        if Hint(parameter.name, hint).validators:
            return Annotated[hint, AfterValidator(partial(_note, tool, parameter.name))]
    return None


def _note(tool: "Tool[..., Any]", name: str, value: object) -> object:
    tool._validated.append(Note(name, value, _branch()))
    return value


def _branch() -> str | None:
    return branch.address if (branch := context.current_branch()) else None
