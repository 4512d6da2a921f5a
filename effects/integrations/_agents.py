"""What every agent framework needs: finding a call's branch, knowing a declared tool, and words for the model."""

import inspect
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from functools import cache

from cachetools import LRUCache
from pydantic import BaseModel

from effects import (
    Branch,
    DeclarationError,
    EffectBudgetExceeded,
    InvalidRequest,
    KeyBusy,
    Ledger,
    LedgerUnavailable,
    NoBranch,
    NotFound,
    SpeculativeEffectViolation,
    Tool,
    current_branch,
)
from effects.client import context, validated

BRANCH = "quiesce_branch"
"""Where a framework's own state carries a branch's id, for calls made outside `with branch:`."""

_CANNOT_CHANGE = "Nothing was changed, and trying again will not help. Say that you could not do it."
# The other refusals already end by saying what to do.
_ADVICE: dict[type[SpeculativeEffectViolation], str] = {
    EffectBudgetExceeded: "Make no more changes. Say what is done and what is not.",
    KeyBusy: "Nothing was changed. Choose something else, or try again later.",
    LedgerUnavailable: "Nothing was changed. You may try again.",
    InvalidRequest: "Nothing was changed. Correct the arguments before you try again.",
    NoBranch: _CANNOT_CHANGE,
    NotFound: _CANNOT_CHANGE,
}

# Finding a branch takes a request that lists all of its run's, so it is not done for each call.
_branches: LRUCache[tuple[Ledger, str], Branch] = LRUCache(256)
_branches_lock = threading.Lock()


class UndeclaredTool(SpeculativeEffectViolation):
    """Nobody has said whether this tool changes the world."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} was not called: it has not been declared to Quiesce, so it may not run. "
            "Do not call it again. Use another tool, or say that you could not do it."
        )


def explain(refusal: SpeculativeEffectViolation) -> str:
    """What to tell the model in place of a result."""
    return f"Refused ({type(refusal).__name__}). {refusal} {_ADVICE.get(type(refusal), '')}".rstrip()


def names(trusted: Iterable[str]) -> frozenset[str]:
    return frozenset([trusted] if isinstance(trusted, str) else trusted)


def require_trusted(unseen: Iterable[str], trusted: frozenset[str], owner: str = "The agent") -> None:
    """Some tools run out of the gate's reach, at the model's provider for one. The model must not be offered those."""
    for name in unseen:
        if name not in trusted:
            raise DeclarationError(
                f"{owner} has {name!r}, whose calls Quiesce cannot see or stop. "
                f"Remove it, or pass trusted=[{name!r}] if it changes nothing or is gated elsewhere."
            )


def is_declared(function: object) -> bool:
    """Whether this is a `Tool`, or a decorator's wrapper of one. Having a declared tool's name is not enough."""
    return isinstance(_unwrapped(function), Tool)


def validating(function: object, model: type[BaseModel] | None = None) -> AbstractContextManager[None]:
    """The framework validates the arguments of `function`, by `model` or else by its hints. Quiesce must not again."""
    return validated.by_framework(_unwrapped(function), model or function)


def _unwrapped(function: object) -> object:
    return inspect.unwrap(function, stop=lambda f: isinstance(f, Tool)) if callable(function) else None


@contextmanager
def calling(ledger: Ledger | None, carriers: Iterable[object], response: object) -> Iterator[None]:
    """Make calls in the current branch, or else in the one whose id is in `carriers`, for one model response.

    The same call made twice for a response is one effect. Call ids cannot say that: a model gives each copy of a call
    its own, and reuses them for different calls.
    """
    branch_id = _carried(carriers)
    with _found(ledger or _default_ledger(), branch_id) if branch_id else nullcontext(), _asked_by(response):
        yield


@asynccontextmanager
async def acalling(ledger: Ledger | None, carriers: Iterable[object], response: object) -> AsyncIterator[None]:
    branch_id = _carried(carriers)
    async with await _afound(ledger or _default_ledger(), branch_id) if branch_id else nullcontext():
        with _asked_by(response):
            yield


def _found(ledger: Ledger, branch_id: str) -> Branch:
    return _known(ledger, branch_id) or _remembered(ledger, ledger.branch(branch_id))


async def _afound(ledger: Ledger, branch_id: str) -> Branch:
    return _known(ledger, branch_id) or _remembered(ledger, await ledger.abranch(branch_id))


def _known(ledger: Ledger, branch_id: str) -> Branch | None:
    with _branches_lock:
        return _branches.get((ledger, branch_id))


def _remembered(ledger: Ledger, branch: Branch) -> Branch:
    with _branches_lock:
        return _branches.setdefault((ledger, branch.address), branch)


def _asked_by(response: object) -> AbstractContextManager[None]:
    return context.from_origin(None if response is None else repr(response))


@cache
def _default_ledger() -> Ledger:
    return Ledger()


def _carried(carriers: Iterable[object]) -> str | None:
    if current_branch() is not None:
        return None
    ids = (c.get(BRANCH) if isinstance(c, Mapping) else getattr(c, BRANCH, None) for c in carriers)
    return next((str(branch_id) for branch_id in ids if branch_id), None)
