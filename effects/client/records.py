"""What a tool's hooks are given and what they answer, and what a staged call returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from effects.client.errors import NoResultYet
from effects.core.words import Fate, Outcome

if TYPE_CHECKING:
    from effects.client.tool import Tool


@dataclass(slots=True)
class OtherCall:
    """Another of the run's calls on the same keys."""

    id: str
    branch: str
    tool: str
    args: dict[str, Any]
    outcome: Outcome
    fate: Fate
    result: Any
    undo_result: Any


class OtherCalls(Sequence[OtherCall]):
    """Decoded on first use: a key can have thousands, and most hooks never look."""

    def __init__(self, decode: Callable[[], list[OtherCall]]) -> None:
        self._decode = decode

    @cached_property
    def _calls(self) -> list[OtherCall]:
        return self._decode()

    def __getitem__(self, index: Any) -> Any:
        return self._calls[index]

    def __len__(self) -> int:
        return len(self._calls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._calls == list(other)

    def __repr__(self) -> str:
        return repr(self._calls)


@dataclass(slots=True)
class Effect:
    """One call of a tool: the `e` of its hooks, and `current_effect()` inside it."""

    id: str
    """Unique, and the same for every attempt: use it as the idempotency key, and store it with what you create."""
    args: dict[str, Any]
    scope: str = ""
    version: int = 1
    """The tool's version when the call was recorded."""
    result: Any = None
    before: Any = None
    observed: Any = None
    others: Sequence[OtherCall] = ()


@dataclass(frozen=True, slots=True)
class Present:
    """This very effect is in the world, as it was left. `result` stands in for the call's own if that was lost."""

    result: Any = None


@dataclass(frozen=True, slots=True)
class Absent:
    """The effect is not in the world."""


@dataclass(frozen=True, slots=True)
class Changed:
    """Something else is there, or the effect has been altered since."""

    observed: Any = None


@dataclass(frozen=True, slots=True)
class Corrective:
    """A call that would answer an effect which cannot be undone. It is made only if a person approves."""

    tool: "Tool[..., Any]"
    args: Mapping[str, Any]
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Staged:
    """Returned in place of a result by a call that will be made only if its branch wins."""

    effect_id: str
    """Not `id`, which a caller who expected a result would take for the booking's."""
    tool: str
    reason: str

    def __str__(self) -> str:
        return (
            f"The {self.tool} call is queued, not done. It will be made once, if this attempt is chosen. "
            "It has no result yet. Do not repeat it."
        )

    def _no_result(self, *_: object) -> NoReturn:
        raise NoResultYet(
            f"{self.tool} has no result: it was staged because {self.reason}, and runs only if its branch wins. "
            "Test for this with isinstance(result, Staged)."
        )

    __bool__ = __len__ = __getitem__ = __iter__ = _no_result
    if not TYPE_CHECKING:
        __getattr__ = _no_result
