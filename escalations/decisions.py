"""Everything that a person does to an escalation. The pages and the API both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from effects import store
from effects.core import limits
from effects.core.answers import Refused
from effects.core.commands import Decide
from effects.core.errors import InvalidRequest, NotFound, SpeculativeEffectViolation, StaleDecision
from effects.core.points import reached
from effects.core.values import storable
from effects.core.words import Action
from effects.models import Escalation
from effects.store.connecting import taking_turns
from escalations import correctives
from escalations.cases import documents, queries
from escalations.correctives import Catalogue, Draft
from escalations.models.decisions import Claim, Decision, Note

BULK_LIMIT = 500
_TAKES_A_CORRECTIVE = frozenset({Action.PROPOSE, Action.APPROVE})


@dataclass(frozen=True)
class Choice:
    """What a person chose for the revision that they saw."""

    escalation: str
    revision: int
    action: Action
    note: str = ""
    corrective: Draft | None = None
    skip: Sequence[str] = ()


def decide(choice: Choice, *, by: str, scope: str | None = None) -> None:
    """Record the decision and act on it, or raise the ledger's refusal."""
    if refusal := decide_each([choice], by=by, scope=scope)[0]:
        raise refusal


def decide_each(
    choices: Sequence[Choice], *, by: str, scope: str | None = None
) -> list[SpeculativeEffectViolation | None]:
    """Decide in one transaction, and return each choice's refusal or None. One refusal does not stop the rest."""
    if len(choices) > BULK_LIMIT:
        raise InvalidRequest(f"At most {BULK_LIMIT} escalations can be decided at once.")
    choices = [replace(choice, escalation=storable(choice.escalation)) for choice in choices]
    cases = queries.cases(scope).in_bulk([choice.escalation for choice in choices])
    tools = Catalogue.of(
        [name for case in cases.values() for name in queries.tools_involved(case)]
        + [choice.corrective.tool for choice in choices if choice.corrective]
    )
    refusals: list[SpeculativeEffectViolation | None] = [None] * len(choices)
    commands: dict[int, Decide] = {}
    for index, choice in enumerate(choices):
        try:
            commands[index] = _command(choice, cases.get(choice.escalation), tools, by)
        except SpeculativeEffectViolation as refusal:
            refusals[index] = refusal
    if not commands:
        return refusals

    records = {index: _record(command, cases[command.escalation]) for index, command in commands.items()}
    with taking_turns():
        answers = store.submit(list(commands.values()), scope=scope).answers
        for index, answer in zip(commands, answers, strict=True):
            if isinstance(answer, Refused):
                refusals[index] = answer.exception()
                del records[index]
        Decision.objects.bulk_create(records.values())
        reached("decision.before_commit")
    reached("decision.after_commit")
    return refusals


def _command(choice: Choice, case: Escalation | None, tools: Catalogue, by: str) -> Decide:
    if case is None:
        raise NotFound(f"There is no escalation {choice.escalation}.")
    # The core checks this again under the run's lock. Here it proves that `case` is what the person saw.
    if case.revision != choice.revision:
        raise StaleDecision(f"The escalation changed after revision {choice.revision}; it is at {case.revision}.")
    if choice.skip and choice.action is not Action.SKIP:
        raise InvalidRequest(f"'{choice.action}' skips no calls. Leave out 'skip'.")
    proposed, edited, signature = correctives.read(case.effect.proposal), None, ""
    if draft := choice.corrective:
        if choice.action not in _TAKES_A_CORRECTIVE:
            raise InvalidRequest(f"'{choice.action}' takes no corrective. Use 'propose' or 'approve'.")
        tool = tools.find(draft.tool, draft.version, proposed)
        edited = correctives.compose(case.effect, draft, tool)
        # Editing its arguments must not move a corrective to another team's tool of the same name.
        same_tool = proposed and (proposed.tool, proposed.version) == (tool.name, tool.version)
        signature = case.effect.proposal_signature if same_tool else tool.signature
        if edited is None and choice.action is Action.PROPOSE:
            raise InvalidRequest("That is the corrective that is already proposed.")
    return Decide(
        run=case.run_id,
        escalation=case.id,
        action=choice.action,
        revision=choice.revision,
        by=by,
        note=_text(choice.note),
        proposal=edited,
        signature=signature,
        approvals=tools.approvals(case.effect, correctives.read(edited.json) if edited else proposed),
        skip=list(choice.skip),
    )


def _record(command: Decide, case: Escalation) -> Decision:
    corrective = command.proposal.json if command.proposal else case.effect.proposal
    return Decision(
        escalation=case,
        revision=command.revision,
        action=command.action,
        by=command.by,
        note=command.note,
        saw=documents.state(case).model_dump_json(),
        corrective=corrective if command.action in _TAKES_A_CORRECTIVE else None,
    )


def _text(text: str) -> str:
    if len(text) > limits.MESSAGE_CHARS:
        raise InvalidRequest(f"A note can have at most {limits.MESSAGE_CHARS:,} characters.")
    return storable(text)


def add_note(case: Escalation, text: str, *, by: str) -> Note:
    """A note changes nothing that a decision rests on, so it leaves the revision alone."""
    if not text.strip():
        raise InvalidRequest("The note is empty.")
    return Note.objects.create(escalation=case, by=by, text=_text(text))


def claim(case: Escalation, *, by: str, taking_over_from: str = "") -> str:
    """Returns who has the case. Of two people who claim at once, the second learns of the first."""
    Claim.objects.filter(escalation=case, assignee=taking_over_from).update(assignee=by)
    return Claim.objects.get_or_create(escalation=case, defaults={"assignee": by})[0].assignee


def release(case: Escalation, *, by: str) -> None:
    Claim.objects.filter(escalation=case, assignee=by).delete()
