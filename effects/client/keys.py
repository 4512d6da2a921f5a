"""From a call's arguments to the keys that it touches."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from string import Formatter
from typing import Any

from effects.client.errors import DeclarationError
from effects.core import limits
from effects.core.errors import InvalidRequest

KeyFunction = Callable[..., object]
KeySpec = str | tuple[str, ...] | list[str] | KeyFunction | None


class Keys:
    def __init__(self, tool: str, spec: KeySpec) -> None:
        self._tool = tool
        self.declared = bool(spec)
        self._function = spec if callable(spec) else None
        self._templates = () if callable(spec) or not spec else (spec,) if isinstance(spec, str) else spec
        self._takes_all = False
        self.is_template = self._function is None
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
        self.arguments |= {re.split(r"[.\[]", field)[0] for field in fields if field is not None}

    def __str__(self) -> str:
        if self._function:
            return f"a function of ({', '.join(sorted(self.arguments))})"
        return ", ".join(sorted(self._templates))

    def of(self, args: Mapping[str, Any], secrets: Collection[str] = ()) -> list[str]:
        try:
            keys = (
                self._made_by(self._function, args) if self._function else [t.format_map(args) for t in self._templates]
            )
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise self._refusal(f"its key cannot be made from these arguments ({type(error).__name__})") from error
        keys = sorted({key.replace("\0", "\\0") for key in keys if key})
        if len(keys) > limits.KEYS_PER_CALL:
            raise self._refusal(f"it has {len(keys):,} keys, and the limit is {limits.KEYS_PER_CALL}")
        for key in keys:
            if len(key) > limits.KEY_CHARS:
                raise self._refusal(f"its key has {len(key):,} characters, and the limit is {limits.KEY_CHARS}")
            if self._function and any(secret in key for secret in secrets):
                raise self._refusal("its key contains a redacted value, and keys are shown to operators")
        return keys

    def named_in(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in args.items() if self._takes_all or name in self.arguments}

    def _made_by(self, function: KeyFunction, args: Mapping[str, Any]) -> list[str]:
        made = function(**self.named_in(args))
        several = made if isinstance(made, Iterable) and not isinstance(made, str | bytes) else [made]
        return [str(key) for key in several if key is not None]

    def _refusal(self, why: str) -> InvalidRequest:
        return InvalidRequest(f"{self._tool} was not called: {why}.")
