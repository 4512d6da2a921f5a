"""Escalations over HTTP."""

from dataclasses import replace
from typing import Annotated

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from effects.api.auth import Bearer, token_of
from effects.api.problems import responses
from effects.core import limits
from effects.core.words import Action, Cause, EscalationStatus
from effects.models import Escalation, Role
from escalations import decisions
from escalations.cases import documents, queries
from escalations.cases.documents import EscalationInFull, EscalationOut, NoteOut
from escalations.correctives import Draft
from escalations.queue import queries as queue

router = Router(tags=["escalations"], auth=Bearer(Role.VIEWER, Role.OPERATOR))
_operators = Bearer(Role.OPERATOR)

Searched = Annotated[str, Field(max_length=limits.KEY_CHARS, pattern=r"^[^\x00]*$")]
Written = Annotated[str, Field(max_length=limits.MESSAGE_CHARS)]


class Listing(BaseModel):
    status: EscalationStatus = EscalationStatus.OPEN
    cause: Cause | None = None
    tool: Searched = ""
    scope: Searched | None = None
    assignee: Searched = Field(default="", description=f"A name, or `{queue.NOBODY}` for unclaimed cases.")
    q: Searched = Field(default="", description="A key, a run's id, name or label, or an argument's value.")
    deep: bool = Field(default=False, description="Look for `q` inside the values of every case, not only the newest.")
    after: Searched = Field(default="", description="The `next` of the page before.")
    limit: int = Field(default=queue.PAGE, ge=1, le=decisions.BULK_LIMIT)


class EscalationPage(BaseModel):
    escalations: list[EscalationOut]
    next: str | None


class DecisionIn(BaseModel, extra="forbid"):
    action: Action
    revision: int = Field(description="The revision that you saw.")
    note: Written = ""
    corrective: Draft | None = Field(default=None, description="For `propose`, or to edit and `approve` in one step.")
    skip: list[Searched] = Field(default=[], description="For `skip` on a stray: the ids of the staged calls.")

    def choice(self, escalation: str) -> decisions.Choice:
        return decisions.Choice(escalation, self.revision, self.action, self.note, self.corrective, self.skip)


class NamedDecision(DecisionIn):
    escalation: Searched


class BulkDecisions(BaseModel, extra="forbid"):
    decisions: Annotated[list[NamedDecision], Field(max_length=decisions.BULK_LIMIT)]


class BulkResult(BaseModel):
    escalation: str
    error: str | None = Field(description="Why it was refused, or null if it was decided.")
    message: str

    @classmethod
    def of(cls, choice: decisions.Choice, refusal: Exception | None) -> "BulkResult":
        error = type(refusal).__name__ if refusal else None
        return cls(escalation=choice.escalation, error=error, message=str(refusal or ""))


class BulkResults(BaseModel):
    results: list[BulkResult]


class Takeover(BaseModel):
    taking_over_from: Searched = ""


class NoteIn(BaseModel, extra="forbid"):
    text: Written


def _case(request: HttpRequest, case_id: str) -> Escalation:
    return queries.get(case_id, token_of(request).scope)


def _name(request: HttpRequest) -> str:
    """No person's name has a colon, so a token never passes for one."""
    return f"token:{token_of(request).name}"


@router.get("/escalations", response=responses(EscalationPage, 422))
def list_escalations(request: HttpRequest, listing: Query[Listing]) -> EscalationPage:
    """Open cases oldest first, or resolved ones newest first."""
    filters = queue.Filters(**listing.model_dump(exclude={"after", "limit"}, exclude_none=True))
    if (scope := token_of(request).scope) is not None:
        if filters.scope not in (None, scope):
            return EscalationPage(escalations=[], next=None)
        filters = replace(filters, scope=scope)
    resolved = listing.status is EscalationStatus.RESOLVED
    page = queue.page(queue.matching(filters), listing.after, listing.limit, newest_first=resolved)
    return EscalationPage(escalations=[documents.escalation(case) for case in page.cases], next=page.after)


@router.post("/escalations/decisions", auth=_operators, response=responses(BulkResults, 400, 413, 422))
def decide_in_bulk(request: HttpRequest, body: BulkDecisions) -> BulkResults:
    """Each decision is bound to its own revision, and a refusal of one leaves the rest alone."""
    choices = [each.choice(each.escalation) for each in body.decisions]
    refusals = decisions.decide_each(choices, by=_name(request), scope=token_of(request).scope)
    return BulkResults(results=list(map(BulkResult.of, choices, refusals)))


@router.get("/escalations/{case_id}", response=responses(EscalationInFull, 404))
def get_escalation(request: HttpRequest, case_id: str) -> EscalationInFull:
    """A case with its latest decisions and notes."""
    return documents.in_full(_case(request, case_id))


@router.post(
    "/escalations/{case_id}/decisions", auth=_operators, response=responses(EscalationInFull, 400, 404, 409, 413, 422)
)
def decide(request: HttpRequest, case_id: str, body: DecisionIn) -> EscalationInFull:
    """Answers with the case as it then stands. It closes on the outcome, which may come later."""
    decisions.decide(body.choice(case_id), by=_name(request), scope=token_of(request).scope)
    return documents.in_full(_case(request, case_id))


@router.post("/escalations/{case_id}/notes", auth=_operators, response=responses(NoteOut, 400, 404, 413, 422))
def add_note(request: HttpRequest, case_id: str, body: NoteIn) -> NoteOut:
    """A note leaves the revision alone."""
    return documents.note(decisions.add_note(_case(request, case_id), body.text, by=_name(request)))


@router.put("/escalations/{case_id}/claim", auth=_operators, response=responses(EscalationOut, 404, 422))
def claim(request: HttpRequest, case_id: str, takeover: Query[Takeover]) -> EscalationOut:
    """`assignee` says who has the case. Someone else's claim is taken over only by naming them."""
    decisions.claim(_case(request, case_id), by=_name(request), taking_over_from=takeover.taking_over_from)
    return documents.escalation(_case(request, case_id))


@router.delete("/escalations/{case_id}/claim", auth=_operators, response=responses(EscalationOut, 404))
def release(request: HttpRequest, case_id: str) -> EscalationOut:
    """Give up your own claim."""
    decisions.release(_case(request, case_id), by=_name(request))
    return documents.escalation(_case(request, case_id))
