"""Everything that the pages of a case show."""

import json
from functools import cached_property
from typing import Any

from effects.core.rows import Proposal
from effects.core.values import fingerprint
from effects.core.words import Action, Finding, Mode, Outcome
from effects.models import Effect, Escalation
from escalations import correctives
from escalations.cases import documents, history, queries, story
from escalations.cases.advice import Advice, Adviser, Option
from escalations.cases.comparison import Comparison, compare
from escalations.models.decisions import Decision
from escalations.overview.workforce import Workforce


class CasePage:
    """Each part is read once, when a template first asks for it."""

    def __init__(self, case: Escalation, reader: str) -> None:
        self.case, self.effect, self.run, self.reader = case, case.effect, case.run, reader
        self.is_open = queries.is_open(case)
        self.cause = story.CAUSES[case.cause]
        self.outcome = story.OUTCOMES[case.effect.outcome]
        self.headline = story.headline(case)
        self.resolution = story.resolution(case)
        self.proposal: Proposal | None = correctives.read(case.effect.proposal)

    @cached_property
    def waiting(self) -> queries.Waiting:
        return queries.waiting_on([self.run.id])[self.run.id]

    @property
    def waiting_runs(self) -> list[tuple[str, tuple[str, str]]]:
        return sorted(self.waiting.runs.items())

    @property
    def held_up(self) -> str:
        return story.held_up(self.case, self.waiting)

    @cached_property
    def on_same_keys(self) -> list[Effect]:
        return queries.winners_calls_on_same_keys(self.case)

    @cached_property
    def winners_calls(self) -> list[Effect]:
        return queries.winners_unsettled_calls(self.case)

    @cached_property
    def elsewhere(self) -> list[Effect]:
        calls = queries.winners_kept_calls(self.case) + self.winners_calls
        return [call for call in calls if call.id != self.effect.id and set(call.keys).isdisjoint(self.effect.keys)]

    @cached_property
    def rivalry(self) -> Comparison | None:
        """This call's arguments beside the winner's, where a lost branch and the winner asked one tool for one key."""
        rivals = [call for call in self.on_same_keys if call.tool == self.effect.tool]
        if len(rivals) != 1 or self.effect.mode != Mode.EAGER or self.effect.finding == Finding.CHANGED:
            return None
        return compare(documents.value(self.effect.args), documents.value(rivals[0].args))

    @property
    def skippable(self) -> list[tuple[Effect, bool]]:
        """The staged calls that this effect could stand in for, and whether each shares a key with it."""
        unissued = (call for call in self.winners_calls if call.outcome == Outcome.NOT_ISSUED)
        return [(call, not set(call.keys).isdisjoint(self.effect.keys)) for call in unissued]

    @cached_property
    def comparison(self) -> Comparison | None:
        """What the call left, or else asked for, beside what the last check saw."""
        effect = self.effect
        if effect.finding is None or (effect.finding != Finding.ABSENT and effect.observed in (None, "null")):
            return None
        expected = documents.value(effect.result)
        return compare(documents.value(effect.args) if expected is None else expected, documents.value(effect.observed))

    @cached_property
    def decisions(self) -> list[Decision]:
        return history.decisions(self.case)

    @cached_property
    def entries(self) -> list[history.Entry]:
        return history.entries(self.case, self.decisions)

    @cached_property
    def approvals(self) -> int:
        return correctives.Catalogue.of(queries.tools_involved(self.case)).approvals(self.effect, self.proposal)

    @cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self.case, self.winners_calls, self.approvals, self.reader)

    @cached_property
    def options(self) -> dict[Action, Option]:
        return self._adviser.options()

    @cached_property
    def advice(self) -> Advice | None:
        return self._adviser.advice(self.decisions[0].action if self.decisions else None) if self.is_open else None

    @property
    def answers(self) -> list[Option]:
        return [self.options[action] for action in self.advice.answers] if self.advice else []

    @property
    def other_options(self) -> list[Option]:
        advice, others = self.advice, dict(self.options)
        if advice and advice.until:  # The ledger refuses the rest until then.
            return [others[action] for action in (Action.CHECK, Action.RETRY) if action in others]
        shown = [advice.option.action] if advice and advice.option else advice.answers if advice else ()
        if Action.APPROVE in shown:
            del others[Action.PROPOSE]  # It has a button beside that one.
        return [option for action, option in others.items() if action not in shown]

    @cached_property
    def obstacle(self) -> str:
        call = queries.corrective_under_way(self.case) or self.effect
        reason = Workforce.now().obstacle(call.tool, call.version, call.signature)
        if reason and self.is_open and call.step and not call.running:
            return f"Work for {call.tool} cannot start: {reason}."
        return ""

    @cached_property
    def basis(self) -> str:
        """The case as the reader sees it. Forms send it back, so that a stale one can say what has changed."""
        return json.dumps(_basis(documents.state(self.case)), ensure_ascii=False)

    def changes_since(self, basis: str) -> Comparison | None:
        try:
            return compare(json.loads(basis), json.loads(self.basis), only_differences=True)
        except (ValueError, RecursionError):
            return None

    def deeds_since(self, revision: int) -> list[history.Entry]:
        return [entry for entry in self.entries if entry.decision and entry.decision.revision >= revision]

    @cached_property
    def version(self) -> str:
        """Changes whenever the page would."""
        case, newest = self.case, [(entry.at.timestamp(), entry.times) for entry in self.entries[:1]]
        advised = self.advice and self.advice.title
        calls = [(call.id, call.fate) for call in self.winners_calls]
        state = case.revision, case.working, vars(case)["assignee"], self.run.status, self.effect.error
        return fingerprint(state, newest, advised, calls, self.waiting_runs, self.obstacle)


def _basis(state: documents.EscalationState) -> dict[str, Any]:
    facts = {
        "status": state.status,
        "cause": state.cause,
        "winner": state.winner,
        **state.effect.model_dump(include={"outcome", "fate", "finding", "observed"}),
        "corrective": state.corrective,
        "approved by": ", ".join(state.approvers),
        "choices": ", ".join(state.actions),
    }
    return {name: value for name, value in facts.items() if value not in (None, "")}
