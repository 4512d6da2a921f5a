"""An escalation in plain words, for someone who does not know the agent."""

from typing import TYPE_CHECKING, NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.text import Truncator, get_text_list

from effects.core.words import Cause, Fate, Mode, Outcome
from effects.models import Escalation

if TYPE_CHECKING:
    from escalations.cases.queries import Waiting

CAUSES: dict[str, str] = {
    Cause.LATE: "Late outcome",
    Cause.UNREADABLE: "Cannot be loaded",
    Cause.UNKNOWN: "Outcome unknown",
    Cause.RELIED_ON: "Winner may rely on it",
    Cause.IRREVERSIBLE: "Cannot be undone",
    Cause.CORRECTIVE_FAILED: "Corrective failed",
    Cause.REJECTED: "Call rejected",
    Cause.CHANGED: "Changed since",
    Cause.REFUSED: "Undo refused",
    Cause.NOT_FOUND: "Never found",
    Cause.OVERDUE: "Still running",
    Cause.RESTORED: "Restored ledger",
    Cause.FAILING: "Keeps failing",
}
OUTCOMES: dict[str, str] = {
    Outcome.NOT_ISSUED: "Not issued",
    Outcome.ISSUED_UNKNOWN: "Unknown",
    Outcome.ISSUED_OK: "Took effect",
    Outcome.ISSUED_ERR: "Did not take effect",
}
_TROUBLES = {
    Cause.LATE: "and a late answer contradicts what was known of it",
    Cause.UNREADABLE: "and the ledger cannot load its run",
    Cause.RELIED_ON: "and got no answer, but may have seen that it took effect",
    Cause.NOT_FOUND: "and it succeeded, but its check has never found it",
    Cause.UNKNOWN: "and nobody knows whether it took effect",
    Cause.IRREVERSIBLE: "and it cannot be undone",
    Cause.CORRECTIVE_FAILED: "and the corrective for it failed",
    Cause.REJECTED: "and the far side rejected it",
    Cause.CHANGED: "and someone else has since changed what it touched",
    Cause.REFUSED: "and the far side refused to undo it",
    Cause.OVERDUE: "and an attempt ran past its time-out",
    Cause.RESTORED: "and the restored ledger cannot know whether it has been dealt with already",
}
_RESOLUTIONS = {
    Fate.STANDING: "It is known to have landed, and it stands unless its branch loses.",
    Fate.KEPT: "It landed, and it stands.",
    Fate.SHARED: "An identical call had already been made.",
    Fate.WITHDRAWN: "It was never sent.",
    Fate.DROPPED: "It was dropped, and will not be issued.",
    Fate.SKIPPED: "It was skipped, and the winner went on without it.",
    Fate.FAILED: "It was rejected, and left nothing behind.",
    Fate.ABSENT: "It is not in the world.",
    Fate.UNDONE: "It was undone.",
    Fate.FIXED: "It was fixed by hand.",
    Fate.LEFTOVER: "It was left in the world, and the run's report lists it.",
    Fate.CORRECTED: "A corrective answered it.",
}
_KEY_CHARS = 48


class Headline(NamedTuple):
    """One sentence, in parts, so that a page can set the tool and the key apart."""

    who: str
    tool: str
    key: str
    rest: str

    def __str__(self) -> str:
        if not self.tool:
            return f"{self.who}{self.rest}"
        return f"{self.who} called {self.tool}{self.key and f' on {self.key}'}{self.rest}"


def headline(case: Escalation) -> Headline:
    effect, winner = case.effect, case.run.winner
    if effect.mode == Mode.UNRECORDED:
        return Headline("This run", "", "", " was open when the backup was made, and may have made calls since.")
    if effect.mode == Mode.CORRECTIVE:
        who = "An approved corrective"
    elif effect.mode == Mode.STAGED or (winner and vars(case)["branch_name"] == winner):
        who = "The winner" if winner else "A branch"
    else:
        who = "A branch" if effect.fate == Fate.STANDING and not winner else "A lost branch"
    key = Truncator(effect.keys[0]).chars(_KEY_CHARS) if effect.keys else ""
    others = f" and {counted(len(effect.keys) - 1, 'other key')}" if effect.keys[1:] else ""
    trouble = "" if case.resolved_at else f", {_trouble(case)}"
    return Headline(who, effect.tool, key, f"{others}{trouble}.")


def _trouble(case: Escalation) -> str:
    if case.cause != Cause.FAILING:
        return _TROUBLES[Cause(case.cause)]
    if case.effect.outcome == Outcome.ISSUED_UNKNOWN:
        return "and the check of whether it took effect keeps failing"
    return "and its undo keeps failing" if case.effect.mode == Mode.EAGER else "and the call keeps failing"


def resolution(case: Escalation) -> str:
    if case.resolution:
        return _RESOLUTIONS.get(Fate(case.resolution), "")
    return "Its run could be loaded again, and went on." if case.resolved_at else ""


def held_up(case: Escalation, waiting: "Waiting") -> str:
    """What waits on the case, such as "2 staged calls of the winner and 1 other run"."""
    run = case.run
    staged = waiting.staged - (case.effect.mode == Mode.STAGED and case.effect.fate == Fate.QUEUED)
    parts = []
    if staged > 0:
        parts.append(f"{counted(staged, 'staged call')} of the winner")
    elif run.winner and run.committed_at is None and not run.reason:
        parts.append("the winner's commit")
    else:
        parts.append("the end of its run" if run.decided_at else "its run, which is still open")
    if waiting.runs:
        parts.append(counted(len(waiting.runs), "other run"))
    return str(get_text_list([*parts], "and"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"
