"""What the ledger announces: the payloads of its public events. Redacted values are already masked."""

from datetime import UTC, datetime

from msgspec import Raw, Struct
from msgspec.structs import asdict

from effects.core.book import Book
from effects.core.notes import readable
from effects.core.rows import Effect, Escalation
from effects.core.words import LEFT_OVER, Cause, Fate, Finding, Mode, Outcome, Status

_NOT_GOT = frozenset({Fate.DROPPED, Fate.SKIPPED, Fate.FAILED, Fate.UNDONE, Fate.FIXED, Fate.ABSENT})


class Call(Struct):
    id: str
    branch: str
    tool: str
    args: Raw
    keys: list[str]
    issued_at: datetime | None
    outcome: Outcome
    fate: Fate


class Leftover(Call):
    finding: Finding | None
    observed: Raw
    why: str
    corrective: Call | None
    decided_by: str
    note: str


class Ending(Struct):
    run_id: str
    name: str
    scope: str
    labels: dict[str, str]
    status: Status
    reason: str
    winner: str | None
    winner_committed: bool


class PartialEffectsReport(Ending):
    """What a run left in the world, when that is neither exactly its winner's effects nor nothing."""

    version: int
    written_at: datetime
    leftovers: list[Leftover]
    winner_got: list[Call]
    winner_did_not_get: list[Call]


class EscalationNotice(Struct):
    escalation_id: str
    run_id: str
    scope: str
    cause: Cause
    resolution: str
    error: str
    effect: Call
    corrective: Raw


def ending(book: Book) -> Ending:
    run = book.run
    return Ending(run.id, run.name, run.scope, run.labels, run.status, run.reason, run.winner, run.winner_committed)


def leftovers(book: Book) -> list[Effect]:
    """If the winner was cut short, what it did get is left over too: it is half of a request."""
    half_done = book.run.cut_short
    return [
        effect
        for effect in book.effects.values()
        if effect.fate in LEFT_OVER or (half_done and effect.fate is Fate.KEPT and effect.mode is not Mode.CORRECTIVE)
    ]


def report(book: Book, now: float) -> PartialEffectsReport:
    winner = next((branch for branch in book.branches.values() if branch.name == book.run.winner), None)
    asked_for = [
        effect
        for effect in (book.effects_of(winner.id) if winner else ())
        if winner and (effect.mode is Mode.STAGED or winner.id in effect.holders)
    ]
    return PartialEffectsReport(
        **asdict(ending(book)),
        version=book.run.report_version,
        written_at=datetime.fromtimestamp(now, UTC),
        leftovers=[_leftover(book, effect) for effect in leftovers(book)],
        winner_got=[_call(book, effect) for effect in asked_for if effect.fate is Fate.KEPT],
        winner_did_not_get=[_call(book, effect) for effect in asked_for if effect.fate in _NOT_GOT],
    )


def announce(book: Book, case: Escalation) -> EscalationNotice:
    effect = book.effects[case.effect_id]
    corrective = Raw(readable(effect.proposal))
    return EscalationNotice(
        case.id, case.run_id, case.scope, case.cause, case.resolution, effect.error, _call(book, effect), corrective
    )


def _call(book: Book, effect: Effect) -> Call:
    issued_at = None if effect.issued_at is None else datetime.fromtimestamp(effect.issued_at, UTC)
    branch, args = book.branches[effect.branch_id].name, Raw(readable(effect.args))
    return Call(effect.id, branch, effect.tool, args, effect.keys, issued_at, effect.outcome, effect.fate)


def _leftover(book: Book, effect: Effect) -> Leftover:
    corrective = book.effects.get(effect.corrective_id or "")
    return Leftover(
        **asdict(_call(book, effect)),
        finding=effect.finding,
        observed=Raw(readable(effect.observed)),
        why=_why_it_remains(effect),
        corrective=_call(book, corrective) if corrective else None,
        decided_by=effect.decided_by,
        note=effect.note,
    )


def _why_it_remains(effect: Effect) -> str:
    match effect:
        case Effect(fate=Fate.KEPT):
            return "It was committed before a later call of the winner was given up."
        case Effect(fate=Fate.CORRECTED):
            return "It could not be undone, and a corrective answered it."
        case Effect(mode=Mode.UNRECORDED):
            return "The run was open at a backup, and what it did afterwards is not known."
        case Effect(outcome=Outcome.ISSUED_UNKNOWN):
            return "It is not known whether it took effect."
        case Effect(corrective_id=str()):
            return "A corrective was sent for it, and may have landed."
        case Effect(finding=Finding.ABSENT):
            return "It succeeded, but its check never found it."
        case Effect(buried=True, decided_by=""):
            return "It lies beneath another leftover on the same key."
        case Effect(finding=Finding.CHANGED):
            return "Someone else had changed it, so undoing it was not safe."
        case Effect(traits=traits) if not traits.reversible:
            return "Its tool has no undo."
    return f"It was not undone: {effect.error}" if effect.error else "A person chose to leave it."
