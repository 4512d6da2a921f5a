"""The Jinja expressions by which a policy builds arguments and reads answers."""

import json
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # Fields before methods, so that `args.items` is the argument of that name.
        return obj[attribute] if isinstance(obj, Mapping) and attribute in obj else super().getattr(obj, attribute)


_JINJA = _Environment(undefined=StrictUndefined)


@cache
def _compiled(source: str) -> TemplateExpression:
    return _JINJA.compile_expression(source, undefined_to_none=False)


def mistake_in(source: str, names: Collection[str]) -> str | None:
    if "\N{NO-BREAK SPACE}" in source:  # Pasted from a page, it looks right and never matches.
        return f"{source!r} has a no-break space. Type a plain space, or write it as the escape \\xa0"
    try:
        _compiled(source)
        unknown = meta.find_undeclared_variables(_JINJA.parse("{{ " + source + " }}")) - set(names)
    except TemplateSyntaxError as error:
        return f"{source!r} is not an expression ({error.message}). Write args.path for a value, and 'a' for text"
    if unknown:
        return f"{min(unknown)} is not one of {', '.join(names)}. If it is meant as text, write \"'{min(unknown)}'\""
    return None


def evaluate(source: str, names: Mapping[str, Any]) -> Any:
    """Raises if it needs something that is not there: a check must not take a missing field for an answer."""
    value = _compiled(source)(**names)
    json.dumps(value, default=str)  # An undefined part, at any depth, raises only once it is used.
    return value


def fill(template: Any, names: Mapping[str, Any]) -> Any:
    """`template`, with each string in it evaluated."""
    if isinstance(template, dict):
        return {name: fill(part, names) for name, part in template.items()}
    if isinstance(template, list):
        return [fill(part, names) for part in template]
    return evaluate(template, names) if isinstance(template, str) else template
