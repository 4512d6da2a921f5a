"""What agents, workers and people ask of the ledger. Every command may be sent twice."""

from typing import Annotated

from msgspec import Meta, Struct

from effects.core import limits
from effects.core.errors import InvalidRequest
from effects.core.rows import Traits
from effects.core.values import (
    KEYED_RUN_PREFIX,
    Count,
    Id,
    Key,
    Keys,
    Name,
    Payload,
    RunId,
    Scope,
    Seconds,
    Version,
    is_run_of_key,
    keyed_run_id,
    run_of,
)
from effects.core.words import Action, Finding, Outcome


class Command(Struct, tag_field="op", tag=str.lower, omit_defaults=True, forbid_unknown_fields=True):
    run: RunId


class BranchCommand(Command):
    branch: Id


class Creates(BranchCommand):
    id: Id

    def __post_init__(self) -> None:
        if run_of(self.id) != self.run or self.id == self.run:
            raise InvalidRequest(f"the id {self.id} must be its run's id, a hyphen and a random part")


# From agents.


class Open(Command):
    name: Name
    key: Key | None = None
    scope: Scope = ""
    deadline: Seconds | None = None
    max_effects: Count = 100
    max_branch_effects: Count | None = None
    max_irreversible: Count | None = None
    stage: bool = False
    labels: Annotated[dict[Name, Key], Meta(max_length=limits.LABELS)] = {}
    trace: Name | None = None
    entrant: Id | None = None
    """Tells this attempt at a keyed request from others. Without it, the key's first run is joined as it stands."""

    def __post_init__(self) -> None:
        keyed = self.key is not None or self.run.startswith(KEYED_RUN_PREFIX)
        if keyed and not is_run_of_key(self.run, self.scope, self.key or ""):
            raise InvalidRequest(f"the id of a run with this key is {keyed_run_id(self.scope, self.key or '')}")


class Fork(Command):
    """Open a branch, or find the one that has this name."""

    name: Name
    index: Count | None = None
    deadline: Seconds | None = None


class Call(Creates):
    """Ask the gate what to do about a call."""

    tool: Name
    version: Version
    traits: Traits
    keys: Keys
    digest: Name
    """Equal for calls that are the same call."""
    args: Payload
    actor: Name = "unnamed process"
    origin: Name | None = None
    """The model response that asked for the call. The same call from the same origin is a replay."""
    awaits: Id | None = None
    """The link that an earlier `pending` answer named."""
    signature: Key | None = None
    """The tool's parameters and key templates. A worker whose tool has another is not given the call."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.args.json.lstrip().startswith("{"):
            raise InvalidRequest("a call's arguments must be a JSON object")


class Confirm(BranchCommand):
    """The caller did receive a `staged` or `shared` answer."""

    effect: Id


class Withdraw(Creates):
    """The caller never got the answer to this call, and did not start it."""


class Looked(Creates):
    """A read-only tool has returned or raised. With no keys, it may have seen anything."""

    tool: Name
    keys: Keys
    began_at: Annotated[float, Meta(ge=0, le=2**33)]
    """A time by the ledger's clock that is no later than the read's start."""


class Snapshot(Command):
    effect: Id
    before: Payload
    attempt: Count = 1


class Report(Command):
    """How an attempt at a call ended."""

    effect: Id
    outcome: Outcome
    result: Payload | None = None
    error: str = ""
    attempt: Count = 1
    delivered: bool = True
    """False if the caller had stopped waiting, so that its branch was not given the result."""


class Heartbeat(Command):
    """The run's client is alive, and inside these calls."""

    calls: Annotated[list[Id], Meta(max_length=limits.EFFECTS)] = []


class Select(BranchCommand):
    allow_stale: bool = False


class Preview(BranchCommand):
    pass


class Rollback(BranchCommand):
    pass


class Prune(BranchCommand):
    failed: bool = False
    passed_over: str = ""
    """If its client would rather have selected it: why it could not."""


class Quiesced(Command):
    """Is every stray so far either resolved or with a person?"""


class Abort(Command):
    reason: str = "aborted by its client"
    entrant: Id | None = None
    """If given, the run is aborted only if this entrant opened it."""


class Describe(Command):
    pass


AgentCommand = (
    Open
    | Fork
    | Call
    | Confirm
    | Withdraw
    | Looked
    | Snapshot
    | Report
    | Heartbeat
    | Select
    | Preview
    | Rollback
    | Prune
    | Quiesced
    | Abort
    | Describe
)


# From workers, which also send `Snapshot` and `Report`.


class AttemptCommand(Command):
    effect: str
    attempt: int


class Working(AttemptCommand):
    """The worker is still inside this attempt."""


class Checked(AttemptCommand):
    """A check's answer, or none if it raised. During an undo step it also means that the undo was not started."""

    finding: Finding | None
    observed: Payload | None = None
    error: str = ""


class Found(AttemptCommand):
    """An undo's check is the first to find the effect. The undo is sent only once this is stored.

    Otherwise, after a worker's death, an effect that was undone would look like one that its check cannot see.
    """


class Undone(AttemptCommand):
    """How an undo ended, after its check found the effect present."""

    outcome: Outcome
    observed: Payload | None = None
    result: Payload | None = None
    refused: bool = False
    error: str = ""


class Proposed(AttemptCommand):
    proposal: Payload | None
    error: str = ""
    signature: str = ""


class Prepared(AttemptCommand):
    """A corrective's keys and traits, or no traits if its arguments do not fit its tool."""

    traits: Traits | None
    keys: list[str] = []
    args: Payload | None = None
    error: str = ""
    signature: str = ""


MIDWAY = (Snapshot, Found)
"""The attempt goes on once one of these is stored."""


# From the sweeper, people and the command line.


class Sweep(Command):
    """Act on whatever time, or a key coming free, has changed."""


class Decide(Command):
    escalation: str
    action: Action
    revision: int
    by: str
    note: str = ""
    proposal: Payload | None = None
    """A `Proposal` as JSON, for `propose` and `approve`."""
    signature: str = ""
    """Of the proposal's tool."""
    approvals: int = 1
    """How many different people must approve."""
    skip: list[str] = []
    """For `skip` on a stray: the winner's staged calls. By default, those on the stray's keys."""


class Stop(Command):
    """A person aborts an open run."""

    by: str


class Distrust(Command):
    """The ledger was restored from a backup: anything that was due may have happened since."""
