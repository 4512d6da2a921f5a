"""What the ledger stores. Each struct mirrors the columns of one model in `effects.models`.

Times are seconds since the epoch by the database's clock. Those named `silent_at` or `deadline` are on the uptime
clock instead, which stands still while the ledger is down.
"""

from typing import Literal

from msgspec import Struct

from effects.core import masking
from effects.core.values import Payload, Seconds
from effects.core.words import (
    LEFT_OVER,
    Action,
    BranchStatus,
    Cause,
    EscalationStatus,
    Fate,
    Finding,
    LeaseStatus,
    Loss,
    Mode,
    Outcome,
    Status,
    Step,
    UndoStatus,
)

PayloadField = Literal["args", "result", "before", "observed", "proposal", "undo_result"]


class Traits(Struct, frozen=True, omit_defaults=True):
    """What a tool's declaration means to the rules."""

    reversible: bool = False
    checkable: bool = False
    proposes: bool = False
    eager: bool = False
    stage: bool = False
    overtake: bool = False
    exclusive: bool = True
    waits: bool = False
    idempotent: bool = False
    repeatable: bool = False
    may_vanish: bool = False
    settle: Seconds = 30
    timeout: Seconds = 300


class Run(Struct, kw_only=True, omit_defaults=True):
    id: str
    revision: int = 0
    name: str
    key: str | None = None
    scope: str = ""
    labels: dict[str, str] = {}
    trace: str | None = None
    max_effects: int
    max_branch_effects: int | None = None
    max_irreversible: int | None = None
    stage: bool = False
    status: Status = Status.OPEN
    reason: str = ""
    winner: str | None = None
    winner_committed: bool = False
    cut_short: bool = False  # Staged calls of the winner were given up after its commit began.
    waiting: bool = False  # Its staged calls await keys.
    has_staged: bool = False
    effects_used: int = 0
    irreversible_used: int = 0
    payload_size: int = 0
    report_version: int = 0
    opened_at: float
    decided_at: float | None = None
    committed_at: float | None = None
    ended_at: float | None = None
    due_at: float | None = None  # When the sweeper must next look at it.
    silent_at: float
    deadline: float | None = None
    entrant: str | None = None  # Who opened it under its key.
    key_spent: bool = False  # A person stopped it, or it was restored, so its key never starts afresh.
    retried_at: float | None = None  # When an entrant was last sent on to its key's next run.
    preferred: str | None = None  # The branch that its client wanted most, if that could not be selected,
    passed_over: str = ""  # and why not.


class Member(Struct, kw_only=True, omit_defaults=True):
    """A row that belongs to a run."""

    run_id: str
    written: int = 0  # The run's revision when this row last changed, so that a reader can fetch only what is new.


class Branch(Member, kw_only=True):
    id: str
    name: str
    index: int
    status: BranchStatus = BranchStatus.OPEN
    loss: Loss | None = None
    effects_used: int = 0
    unconfirmed: dict[str, float] = {}  # Effects it was told are staged or shared -> when its caller counts as dead.
    withdrawn: list[str] = []  # Calls taken back, so that a delayed copy is refused.
    opened_at: float
    closed_at: float | None = None
    deadline: float | None = None
    read_at: float | None = None  # When it last ended an unkeyed read while one of its calls had no answer.


class Effect(Member, kw_only=True):
    id: str
    branch_id: str
    seq: int
    mode: Mode
    tool: str
    version: int
    signature: str = ""  # Its tool's parameters and key templates. Empty if the caller gave none.
    traits: Traits
    keys: list[str]
    digest: str
    args: str = "{}"
    result: str | None = None
    before: str | None = None
    observed: str | None = None
    proposal: str | None = None
    undo_result: str | None = None
    secrets: dict[str, str] = {}  # The unmasked form of any of the payloads above.
    outcome: Outcome = Outcome.NOT_ISSUED
    fate: Fate
    error: str = ""
    holders: dict[str, str] = {}  # Branch -> the call through which it got the result.
    origins: dict[str, str] = {}  # Branch -> the model response that asked for the call.
    askers: list[str] = []  # Other branches that made this same call, and were told that its outcome is unknown.
    leased: bool = False
    created_at: float
    issued_at: float | None = None
    resolved_at: float | None = None

    # Evidence.
    sent: list[int] = []  # Attempts at the call that may have landed.
    unreported: list[int] = []  # Attempts at the call whose caller has not spoken.
    settles_at: float = 0
    finding: Finding | None = None
    seen: bool = False  # A check has found it present.
    rejected: bool = False  # A resend was turned down while an earlier attempt was unknown.
    touched: bool = False  # An undo or corrective is on record.
    buried: bool = False  # It lies beneath a leftover.
    relied_on: bool = False  # The winner does not hold it, but may know that it landed.
    restored: bool = False  # It was unsettled at a backup, and may have been dealt with since.
    halt: Cause | None = None  # Only a person lifts it.
    dispute: Cause | None = None

    # The one step that is due or in flight.
    step: Step | None = None
    due_at: float | None = None
    attempt: int = 0
    running: bool = False
    overdue: bool = False
    actor: str = ""
    started_at: float = 0
    silent_at: float = 0
    failures: int = 0
    retry_at: float = 0
    check_asked: bool = False
    stalled: bool = False  # Nothing but a person, or the end of an outage, will move it.

    # People.
    proposed: bool = False
    proposal_signature: str = ""  # Of the tool that its proposal would call.
    corrects: str | None = None
    corrective_id: str | None = None
    decided_by: str = ""
    note: str = ""

    def put(self, field: PayloadField, payload: Payload | None) -> None:
        setattr(self, field, payload and payload.json)
        if payload and payload.unmasked:
            self.secrets[field] = payload.unmasked
        else:
            self.secrets.pop(field, None)

    def unmasked(self, field: PayloadField) -> str | None:
        return self.secrets.get(field) or getattr(self, field)

    def redacted(self) -> set[str]:
        """The values that are masked in its payloads."""
        return {text for name, whole in self.secrets.items() for text in masking.hidden_by(getattr(self, name), whole)}

    @property
    def is_link(self) -> bool:
        """It is in its keys' chains. An effect that lands late comes back without a lease, and stays out."""
        return self.mode is Mode.EAGER and (self.leased or self.fate in LEFT_OVER)


class Compensation(Member, kw_only=True):
    """How to undo an effect: by this tool's check and undo, on the effect's stored arguments."""

    effect_id: str
    tool: str
    version: int
    status: UndoStatus = UndoStatus.READY
    earlier_in_doubt: bool = False
    attempts: int = 0
    started_at: float | None = None
    finished_at: float | None = None


class Lease(Member, kw_only=True):
    scope: str
    key: str
    status: LeaseStatus = LeaseStatus.RELEASED
    exclusive: bool = True
    queued_at: float | None = None
    provisional_since: float | None = None  # Since when an effect that may yet be undone has stood on the key.
    undone_from: float | None = None  # The span in which effects, now gone, stood on the key.
    undone_until: float | None = None
    matters_until: float | None = None  # The latest start of a read that this row could make stale; see `leases`.


class Read(Member, kw_only=True):
    id: str
    branch_id: str
    tool: str
    keys: list[str]
    began_at: float
    ended_at: float


class Escalation(Member, kw_only=True):
    id: str
    effect_id: str
    scope: str
    tool: str
    cause: Cause
    urgency: int = 0
    status: EscalationStatus = EscalationStatus.OPEN
    working: bool = False  # Something is under way that may settle it.
    revision: int = 0
    basis: str = ""  # A fingerprint of everything that a decision rests on.
    actions: list[Action] = []
    approvers: list[str] = []
    opened_at: float
    resolved_at: float | None = None
    resolution: str = ""


class Event(Struct, kw_only=True, omit_defaults=True):
    run_id: str
    type: str
    at: float
    subject: str = ""  # The branch or effect that it is about.
    data: str = "{}"
    unannounced: bool = False


class Proposal(Struct):
    """A corrective as stored on the effect that it answers."""

    tool: str
    version: int
    args: dict[str, object]
    reason: str = ""
