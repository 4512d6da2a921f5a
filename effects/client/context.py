"""Where a call is being made. It follows tasks, and threads that copy their context."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from effects.client.records import Effect
from effects.core.errors import NoBranch

if TYPE_CHECKING:
    from effects.client.branch import Branch

T = TypeVar("T")


class Entered(NamedTuple):
    branch: "Branch"
    outer: "Entered | None"
    pid: int


@dataclass(slots=True)
class Origin:
    name: str | None
    abandoned: bool = False


entered: ContextVar[Entered | None] = ContextVar("quiesce.branch", default=None)
effect: ContextVar[Effect | None] = ContextVar("quiesce.effect", default=None)
origin: ContextVar[Origin | None] = ContextVar("quiesce.origin", default=None)
is_direct: ContextVar[bool] = ContextVar("quiesce.direct", default=False)


def current_branch() -> "Branch | None":
    here = entered.get()
    return here.branch if here else None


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


def direct() -> AbstractContextManager[None]:
    """Run tools as plain functions, with no ledger and no protection."""
    return holding(is_direct, True)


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
