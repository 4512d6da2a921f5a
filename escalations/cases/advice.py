"""What each action would do to a case, and which one to recommend. The core alone says which are allowed."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from effects.core.words import Action, Cause, Fate, Finding, Mode, Outcome, Step
from effects.models import Effect, Escalation
from effects.store import uptime
from escalations import correctives
from escalations.cases.queries import CALLS_SHOWN, case_of_corrective

_UNDER_WAY: dict[str | None, str] = {
    Step.CHECK: "A check is under way",
    Step.UNDO: "The undo is under way",
    Step.ISSUE: "The call is under way",
    Step.PROPOSE: "Its tool is proposing a corrective",
}


@dataclass(frozen=True)
class Call:
    """A call that an action makes, or keeps from being made."""

    verb: str
    tool: str
    args: str | dict[str, Any]
    limit: int = 200
    """Characters shown of each value. A corrective's is 0, for all: nobody approves what they cannot read."""
    later: bool = False
    """It is not the action itself, but goes out once the run can move."""


@dataclass(frozen=True)
class Option:
    action: Action
    label: str
    consequence: str
    calls: list[Call] = field(default_factory=list)
    more_calls: bool = False


@dataclass(frozen=True)
class Advice:
    """One option to take or, with none, a reason to wait or to go and look."""

    title: str
    why: str
    option: Option | None = None
    until: datetime | None = None
    answers: tuple[Action, ...] = ()
    other_case: str | None = None

    @property
    def has_form(self) -> bool:
        return self.option is not None and self.option.action is not Action.PROPOSE


@dataclass(frozen=True)
class Adviser:
    case: Escalation
    winners_calls: list[Effect]
    """The winner's calls that are still queued or standing."""
    approvals: int
    reader: str

    @property
    def effect(self) -> Effect:
        effect: Effect = self.case.effect
        return effect

    def options(self) -> dict[Action, Option]:
        offered = [Action(action) for action in self.case.actions]
        return {action: self._option(action) for action in offered if action != Action.APPROVE or self._can_approve()}

    def _can_approve(self) -> bool:
        return self.effect.proposal is not None and self.reader not in self.case.approvers

    def _option(self, action: Action) -> Option:
        effect = self.effect
        queued = effect.fate == Fate.QUEUED
        match action:
            case Action.CHECK:
                looks = "A worker looks at the world again. Nothing is changed."
                return Option(action, "Check again", looks, [_call("Checks on", effect)])
            case Action.RETRY if queued:
                sends = "A worker sends the call again, once it is sure that no earlier attempt landed."
                return Option(action, "Retry the call", sends, [_call("Makes this call", effect)])
            case Action.RETRY if self.case.cause == Cause.RELIED_ON:
                without = "A worker undoes the effect, and the winner commits without it."
                then, more = self._then_issued()
                return Option(action, "Undo it", without, [_call("Undoes", effect), *then], more)
            case Action.KEEP:
                own = "The effect counts as the winner's own, and the winner commits with it."
                return Option(action, "Keep it for the winner", own, *self._then_issued())
            case Action.RETRY:
                undoes = "A worker checks first, and undoes the effect only if it is still there and still ours."
                return Option(action, "Retry the undo", undoes, [_call("Undoes", effect)])
            case Action.PROPOSE:
                label = "Edit the corrective" if effect.proposal else "Write a corrective"
                return Option(action, label, "Answer the effect with a call to any registered tool.")
            case Action.APPROVE:
                return self._approve()
            case Action.REJECT:
                return Option(action, "Reject the corrective", "It is discarded without running. The case stays open.")
            case Action.HAPPENED:
                return Option(action, "It happened", "You have seen that the call took effect. It counts as landed.")
            case Action.NEVER_HAPPENED if effect.mode == Mode.UNRECORDED:
                nothing = "You have seen that nothing that the run did after the backup is still in the world."
                return Option(action, "Nothing else remains", nothing)
            case Action.NEVER_HAPPENED if queued and effect.mode == Mode.STAGED:
                resent = "You have seen that the call had no effect. It may then be sent again."
                return Option(action, "It never happened", resent, [_call("Makes this call", effect)])
            case Action.NEVER_HAPPENED:
                gone = "You have seen that the call had no effect. The run goes on without it."
                return Option(action, "It never happened", gone, *self._then_issued())
            case Action.FIXED:
                done = "You made this call yourself" if queued else "The effect is gone, or has been made up for"
                return Option(action, "Fixed by hand", f"{done}. The run goes on.", *self._then_issued())
            case Action.SKIP if queued:
                goes_on = "The winner goes on without it, and the run ends partial, with a report."
                return Option(action, "Skip this call", goes_on, *self._then_issued())
            case Action.SKIP:
                covers = (
                    "The effect stays and stands in for staged calls that you pick. The winner commits without them."
                )
                return Option(action, "Keep it and skip a staged call", covers)
            case Action.COMMIT:
                stays = "The effect stays, the winner commits all the same, and the run's report lists what is left."
                return Option(action, "Leave it and commit the winner", stays, *self._then_issued())
            case Action.REPORT:
                return self._report()

    def _approve(self) -> Option:
        proposal = correctives.read(self.effect.proposal)
        assert proposal is not None
        run = Call("Makes this call", proposal.tool, proposal.args, limit=0)
        if (missing := self.approvals - len(self.case.approvers) - 1) > 0:
            others = "one more person has" if missing == 1 else f"{missing} more people have"
            return Option(Action.APPROVE, "Approve", f"It runs once {others} approved it.", [run])
        then, more = self._then_issued()
        closes = "A worker makes the call. The case closes when it has landed."
        if self.effect.restored:
            closes = f"It may have been made already, after the backup. {closes}"
        return Option(Action.APPROVE, "Approve and run", closes, [run, *then], more)

    def _report(self) -> Option:
        run = self.case.run
        calls = [
            _call(f"{_fate_if_reported(call)} the winner's call", call)
            for call in self.winners_calls[:CALLS_SHOWN]
            if call.outcome != Outcome.ISSUED_UNKNOWN or call.id != self.effect.id
        ]
        more = len(self.winners_calls) > CALLS_SHOWN
        if run.committed_at is None and (calls or run.decided_at is None or (run.winner and not run.reason)):
            fails = "The effect stays, the request fails with no winner, and a report of what is left goes out."
            return Option(Action.REPORT, "Report and fail the request", fails, calls, more)
        if calls:
            stops = "What has landed stays, the winner's unissued calls are dropped, and a report goes out."
            return Option(Action.REPORT, "Report and stop", stops, calls, more)
        return Option(Action.REPORT, "Report", "The effect is left as it is, and a report of it goes out.")

    def _then_issued(self) -> tuple[list[Call], bool]:
        """The staged calls that go out once nothing holds the run back."""
        then = [
            Call("Then the winner issues", call.tool, call.args, limit=60, later=True)
            for call in self.winners_calls[:CALLS_SHOWN]
            if call.fate == Fate.QUEUED and call.id != self.effect.id
        ]
        return then, len(self.winners_calls) > CALLS_SHOWN

    def advice(self, last_action: str | None) -> Advice:
        options = self.options()
        return self._wait() or self._look_first(options, last_action) or self._act(options, last_action)

    def _wait(self) -> Advice | None:
        case, effect = self.case, self.effect
        if case.cause == Cause.UNREADABLE:
            why = "The run is set aside and tried again slowly. Once it loads, it goes on by itself."
            return Advice("Mend the error shown on this page", why)
        if not case.actions and (other := case_of_corrective(case)):
            why = "It is not known to have landed. This case follows whatever is decided there."
            return Advice("The corrective has a case of its own", why, other_case=other)
        if not case.actions:
            return Advice("The corrective is on its way", "The case closes when it lands. If it fails, it comes back.")
        if effect.overdue:
            return Advice(
                "Look at the process",
                f"The attempt is still running on {effect.actor}, and may yet land. If that process is stuck, stop it.",
            )
        if effect.outcome == Outcome.ISSUED_UNKNOWN and effect.settles_at > uptime.now():
            why = "Until its settle window ends, nothing proves that it did not."
            return Advice("Wait: it may still land", why, until=effect.settles_at)
        if case.working:
            doing = _UNDER_WAY.get(effect.step, "Other work on the run comes first")
            return Advice(doing, "This page follows it. It may settle the case by itself.")
        if self.reader in case.approvers:
            return Advice("Waiting for another approver", "You have approved it. Send this page to another operator.")
        return None

    def _look_first(self, options: dict[Action, Option], last_action: str | None) -> Advice | None:
        """Where the right action depends on something that only a person can find out."""
        effect = self.effect
        if effect.mode == Mode.UNRECORDED:
            why = (
                "It may have won and committed since. Look in the old database or the agent's logs. If anything "
                "that it did still stands, report it."
            )
            return Advice("Check how the run really ended", why, answers=(Action.NEVER_HAPPENED, Action.REPORT))
        if effect.restored and effect.outcome == Outcome.ISSUED_OK and self.case.cause != Cause.FAILING:
            why = (
                "It may be done already: someone may have undone, corrected or accepted it after the backup. Look in "
                "the old database, or in the system that the call went to, before you send anything."
            )
            title = "Check what was done after the backup"
            if Action.CHECK in options and last_action != Action.CHECK:
                return Advice(title, why, options[Action.CHECK])
            return Advice(title, why, answers=(Action.FIXED, Action.REPORT))
        if Action.KEEP in options:
            why = (
                "The winner never got this call's result, but it may have seen the effect and gone on as if it had. "
                "Keep it if the winner's other calls assume it."
            )
            answers = tuple(action for action in (Action.KEEP, Action.RETRY) if action in options)
            return Advice("Decide whether the winner needs it", why, answers=answers)
        if self.case.cause == Cause.NOT_FOUND and effect.finding == Finding.ABSENT:
            why = (
                "Its check may be looking in the wrong place, such as another account or region. Look for it where "
                "the agent's call went. If such effects expire by themselves, declare the tool may_vanish."
            )
            return Advice("Find out whether it is still there", why, answers=(Action.FIXED, Action.REPORT))
        return None

    def _act(self, options: dict[Action, Option], last_action: str | None) -> Advice:
        for action, why in self._candidates(last_action):
            if action is Action.HAPPENED and action in options:
                return Advice("Find out whether it happened", why, answers=(action, Action.NEVER_HAPPENED))
            if option := options.get(action):
                return Advice("Approve the corrective" if action is Action.APPROVE else option.label, why, option)
        why = "It cannot be removed safely, so the cautious course is to stop here."
        return Advice(options[Action.REPORT].label, why, options[Action.REPORT])

    def _candidates(self, last_action: str | None) -> list[tuple[Action, str]]:
        """Best first. The first that the case offers is recommended, and reporting if none is."""
        effect, cause = self.effect, self.case.cause
        proposal = correctives.read(effect.proposal)
        failed = "The last attempt failed and left nothing behind. Mend its cause or edit it first."
        approve = Action.APPROVE, failed if cause == Cause.CORRECTIVE_FAILED else proposal.reason if proposal else ""
        retry = Action.RETRY, "Mend the cause of the error first, or it will fail the same way."
        check = Action.CHECK, "A fresh look may settle it with no decision from you."
        write = Action.PROPOSE, "It has no undo, but another call can make up for it."
        ask = (
            Action.HAPPENED,
            "Quiesce cannot tell. Look for the call in the system that it went to, and say what you found.",
        )
        if effect.outcome == Outcome.ISSUED_UNKNOWN:
            return [ask] if effect.finding == Finding.CHANGED or last_action == Action.CHECK else [check, ask]
        if cause == Cause.FAILING and effect.fate == Fate.STRAY:
            patient = "Quiesce goes on trying, and closes the case when it works. If the outage is over, try now."
            return [*[approve] * (not effect.restored), (Action.RETRY, patient)]
        if cause == Cause.REFUSED:
            return [approve, (Action.RETRY, "It changed between the check and the undo. A retry checks it afresh.")]
        if cause in (Cause.FAILING, Cause.REJECTED):
            return [approve, retry]
        if cause in (Cause.CHANGED, Cause.NOT_FOUND) and effect.finding == Finding.PRESENT:
            return [approve, (Action.RETRY, "The last check found it as the call had left it.")]
        unseen = cause == Cause.LATE and effect.finding is None
        answerable = cause in (Cause.IRREVERSIBLE, Cause.CORRECTIVE_FAILED, Cause.LATE) and last_action != Action.REJECT
        return [approve, *[check] * unseen, *[write] * answerable]


def _fate_if_reported(call: Effect) -> str:
    if call.fate == Fate.QUEUED:
        return "Drops"
    return "Undoes" if call.traits.get("reversible") else "Escalates"


def _call(verb: str, effect: Effect) -> Call:
    return Call(verb, effect.tool, effect.args)
