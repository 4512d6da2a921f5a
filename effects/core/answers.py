"""What the ledger says back."""

from msgspec import Raw, Struct

from effects.core.errors import SpeculativeEffectViolation, refusal_named
from effects.core.notes import readable
from effects.core.rows import Effect
from effects.core.words import BranchStatus, Fate, Outcome, Status


class Answer(Struct, tag_field="answer", tag=str.lower):
    pass


class Done(Answer):
    pass


class Refused(Answer):
    error: str
    message: str

    @classmethod
    def because(cls, refusal: SpeculativeEffectViolation) -> "Refused":
        return cls(type(refusal).__name__, str(refusal))

    def exception(self) -> SpeculativeEffectViolation:
        return refusal_named(self.error)(self.message)


class Pending(Answer):
    """Not yet: ask again."""

    reason: str
    awaits: str | None = None


class Next(Answer):
    """This run of the key left nothing behind. Send the `open` again with the id of the next."""

    run: str


class Forked(Answer):
    branch: str


class Granted(Answer):
    """The call is on record. Make it now, and report its outcome."""


class Staged(Answer):
    effect: str
    reason: str


class Shared(Answer):
    effect: str
    result: str | None


class EffectView(Struct):
    id: str
    branch: str
    tool: str
    args: Raw
    keys: list[str]
    outcome: Outcome
    fate: Fate
    result: Raw
    error: str

    @classmethod
    def of(cls, effect: Effect, branch: str) -> "EffectView":
        args, result = Raw(readable(effect.args)), Raw(readable(effect.result))
        return cls(effect.id, branch, effect.tool, args, effect.keys, effect.outcome, effect.fate, result, effect.error)


class BranchView(Struct):
    id: str
    name: str
    index: int
    status: BranchStatus


class Described(Answer):
    run: str
    name: str
    scope: str
    status: Status
    reason: str
    winner: str | None
    winner_committed: bool
    branches: list[BranchView]
    leftovers: list[EffectView]
    staged: list[EffectView]
    preferred: str | None = None
    passed_over: str = ""


class Previewed(Answer):
    keep: list[EffectView]
    undo: list[EffectView]
    issue: list[EffectView]
    escalate: list[EffectView]
    stale: list[str]


AnyAnswer = Done | Refused | Pending | Next | Forked | Granted | Staged | Shared | Described | Previewed
DONE = Done()
