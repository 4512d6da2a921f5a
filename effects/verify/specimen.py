"""One real effect made from an example. Its hooks get what a worker would give them, after the same round trip."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from effects import Effect
from effects.client import outcomes, steps
from effects.core import masking
from effects.core.values import Payload, new_id, new_run_id
from effects.core.words import Finding
from effects.verify.examples import Example

if TYPE_CHECKING:
    from effects.client.encoding import Returned

T = TypeVar("T")

_POLL_SECONDS = 0.2


class Broken(Exception):
    """A rule does not hold. The message says what was seen, and what to change."""


class Sighting(NamedTuple):
    finding: Finding
    observed: Any


class Specimen:
    def __init__(self, example: Example, scope: str) -> None:
        self.example, self.tool, self.scope = example, example.tool, scope
        self.id = new_id(new_run_id())
        self.returned = False
        """The call returned, so the effect has been in the world."""
        self.seen = False
        self.may_stand = False
        self._before: Payload | None = None
        self._result: Payload | None = None
        stored = {name: value for name, value in example.arguments.items() if name not in self.tool.options.inject}
        values, self._args, secrets = self.tool.codecs.args.encode(stored)
        self._secrets = set(secrets)
        self.keys = self.tool.options.keys.of(values, self._secrets)

    def __str__(self) -> str:
        return f"{self.tool.name} {self._args.json}"

    def twin(self) -> "Specimen":
        """The same call under another id, which was recorded but never reached the service."""
        twin = copy.copy(self)
        twin.id, twin._result = new_id(new_run_id()), None
        return twin

    def take_snapshot(self) -> None:
        if "snapshot" in self.tool.hooks:
            before = self._run("snapshot", lambda: steps.invoke(self.tool, "snapshot", self._effect()))
            self._before, trouble = self._keep(self.tool.codecs.before, before)
            if trouble:
                raise Broken(f"The snapshot of {self.tool.name} is unusable: {trouble}")

    def call(self) -> None:
        self.may_stand = True
        try:
            result = steps.issue(self.tool, self._effect())
        except Exception as error:
            self.may_stand = not self.tool.proves_nothing_happened(error)
            raise Broken(f"The call of {self.tool.name} raised {self.describe(error)}") from error
        self.returned = True
        self._result, _ = self._keep(self.tool.codecs.result, result)

    def check(self, *, with_result: bool = True) -> Sighting:
        def look() -> Sighting:
            effect = self._effect()
            return Sighting(*steps.check(self.tool, effect if with_result else replace(effect, result=None)))

        sighting = self._run("check", look)
        self._keep(self.tool.codecs.other, sighting.observed)
        self.seen |= sighting.finding is Finding.PRESENT
        return sighting

    def settled(self, awaited: Finding) -> Sighting:
        """Check until the finding is the awaited one, or the tool's settle window has passed."""
        deadline = time.monotonic() + self.tool.traits.settle
        while True:
            last = time.monotonic() >= deadline
            if (sighting := self.check()).finding is awaited or last:
                return sighting
            time.sleep(_POLL_SECONDS)

    def undo(self, observed: Any) -> None:
        self._run("undo", lambda: steps.invoke(self.tool, "undo", replace(self._effect(), observed=observed)))

    def describe(self, error: BaseException) -> str:
        return outcomes.describe(error, self._secrets)

    def show(self, value: Any) -> str:
        """A value for a message, with what the tool redacts masked."""
        payload, _ = self.tool.codecs.other.keep(value, self._secrets)
        text = payload.json if payload else f"a {type(value).__name__}"
        return text if len(text) <= 200 else f"{text[:200]}..."

    def _keep(self, codec: "Returned", value: Any) -> tuple[Payload | None, str]:
        """Its redacted values are remembered, since a later error may quote them."""
        payload, trouble = codec.keep(value, self._secrets)
        self._secrets |= masking.hidden_in(payload)
        return payload, trouble

    def _run(self, what: str, step: Callable[[], T]) -> T:
        try:
            return step()
        except Exception as error:
            raise Broken(f"The {what} of {self.tool.name} raised {self.describe(error)}") from error

    def _effect(self) -> Effect:
        codecs = self.tool.codecs
        return Effect(
            self.id,
            codecs.args.decode(_whole(self._args) or "") | self.tool.injected(self.scope, {}),
            self.scope,
            self.tool.version,
            result=codecs.result.decode(_whole(self._result)),
            before=codecs.before.decode(_whole(self._before)),
        )


def _whole(payload: Payload | None) -> str | None:
    return (payload.unmasked or payload.json) if payload else None
