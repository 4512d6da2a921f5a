"""An agent program as data, and as text."""

from dataclasses import dataclass, fields, is_dataclass


@dataclass(frozen=True)
class Call:
    """`number` is unique in its branch, so two calls that are equal are one intention and must act once."""

    tool: str
    thing: str
    number: int
    value: str = "nothing"
    service: str = "works"
    """How the service treats the first attempt. See `tools.SERVICES`."""
    on_error: str = "go on"


@dataclass(frozen=True)
class Look:
    tool: str
    thing: str


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Fail:
    """The model raises."""


@dataclass(frozen=True)
class Die:
    """The agent's processes are killed."""


@dataclass(frozen=True)
class TimeOut:
    seconds: float
    call: Call


@dataclass(frozen=True)
class Together:
    calls: tuple


@dataclass(frozen=True)
class InThread:
    context: str
    steps: tuple


@dataclass(frozen=True)
class InProcess:
    """In the delivery's one process pool, which forks when it is first used."""

    enters: bool
    steps: tuple


@dataclass(frozen=True)
class RetriedTask:
    """A task in `branch.step`. It fails after `fails_after` steps, and is then run again from its start."""

    name: str
    fails_after: int
    steps: tuple


@dataclass(frozen=True)
class NestedRun:
    call: Call


@dataclass(frozen=True)
class Delivery:
    """One process's attempt at a request. Each branch is a tuple of steps."""

    style: str
    branches: tuple
    prefers: int | None = None
    """The branch to select if it can be. With none, a race takes the first to finish and other styles abort."""
    after_the_last: bool = False
    """It starts when the request's previous delivery has ended, and not alongside it."""
    cancelled_after: float | None = None
    patience: float = 10


@dataclass(frozen=True)
class Request:
    name: str
    deliveries: tuple
    keyed: bool = False
    stage: bool = False
    deadline: float | None = None


@dataclass(frozen=True)
class Program:
    """Its requests run at once, and want the same things."""

    seed: int
    requests: tuple
    http_fault_rate: float = 0


def readable(part, indent=""):
    """Like `repr`, but without fields that have their default, and wrapped."""
    inner = indent + "  "
    if is_dataclass(part):
        given = [(field.name, getattr(part, field.name), field.default) for field in fields(part)]
        items = [f"{name}={readable(value, inner)}" for name, value, default in given if value != default]
        opening, closing = f"{type(part).__name__}(", ")"
    elif isinstance(part, tuple):
        items, opening, closing = [readable(item, inner) for item in part], "[", "]"
    else:
        return repr(part)
    line = opening + ", ".join(items) + closing
    if len(indent + line) <= 120:
        return line
    return "\n".join([opening, *(f"{inner}{item}," for item in items), indent + closing])
