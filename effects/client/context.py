"""Where a call is being made. It follows tasks, and threads that copy their context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from effects.client.records import Effect
from effects.core.errors import InvalidRequest, NoBranch

if TYPE_CHECKING:
    from effects.client.branch import Branch
    from effects.client.replay import Step

T = TypeVar("T")


@dataclass(slots=True)
class Entered:
    branch: "Branch"
    step: "Step | None"
    outer: "Entered | None"
    pid: int = field(default_factory=os.getpid)
    token: "Token[Entered | None]" = field(init=False)


@dataclass(slots=True)
class Origin:
    name: str | None
    abandoned: bool = False


_entered: ContextVar[Entered | None] = ContextVar("quiesce.branch", default=None)
effect: ContextVar[Effect | None] = ContextVar("quiesce.effect", default=None)
origin: ContextVar[Origin | None] = ContextVar("quiesce.origin", default=None)
_direct_within: ContextVar[tuple[Entered | None] | None] = ContextVar("quiesce.direct", default=None)


def _here() -> Entered | None:
    """A process pool forks inside one branch and then serves them all, so a child inherits none."""
    here = _entered.get()
    return here if here and here.pid == os.getpid() else None


def current_branch() -> "Branch | None":
    return here.branch if (here := _here()) else None


def current_step() -> "Step | None":
    return here.step if (here := _here()) else None


def enter(branch: "Branch", step: "Step | None" = None) -> None:
    if outer := _here():
        if outer.branch.address == branch.address:
            step = step or outer.step
        elif not _is_inherited(outer):
            raise InvalidRequest(
                f"Branch {branch.name} was not entered: branch {outer.branch.name} is still entered here, and their "
                "calls could not be told apart. Leave it first, or give each branch its own task or thread. A "
                "generator must not yield inside `with branch:`: enter the branch around each `next()` instead."
            )
    here = Entered(branch, step, outer)
    here.token = _entered.set(here)


def leave(branch: "Branch") -> None:
    """A generator can be closed from another context, where some other branch may be entered."""
    if (here := _here()) and here.branch.address == branch.address:
        _entered.set(here.outer)


def _is_inherited(here: Entered) -> bool:
    """Whether this context is a copy, as a task's is, of the one that entered it. Only that one can use its token."""
    try:
        _entered.reset(here.token)
    except ValueError:
        return True
    here.token = _entered.set(here)
    return False


def current_effect() -> Effect:
    """The record of the call that is running."""
    if (record := effect.get()) is None:
        raise NoBranch("current_effect() works only inside a running tool. To run one bare, use `with direct():`.")
    return record


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def direct() -> Iterator[None]:
    """Run tools as plain functions, with no ledger and no protection."""
    with holding(_direct_within, (_entered.get(),)):
        yield


def is_direct() -> bool:
    """Not in a branch that was entered since: a pool or task started inside `direct()` inherits it for good."""
    return (within := _direct_within.get()) is not None and within[0] is _entered.get()


@contextmanager
def from_origin(name: str | None) -> Iterator[None]:
    """Name the model response that asks for these calls. The same call from the same origin is a replay.

    Cancelling the block does not stop a call in another thread, but nobody will be given that call's result.
    """
    asking = Origin(name)
    try:
        with holding(origin, asking):
            yield
    except BaseException:
        asking.abandoned = True
        raise


def origin_name() -> str | None:
    return asking.name if (asking := origin.get()) else None


def is_abandoned() -> bool:
    return (asking := origin.get()) is not None and asking.abandoned
