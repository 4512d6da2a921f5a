"""Alerts for people, through Apprise. One message covers every group of cases that is news."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Count, Max, Min
from django.urls import reverse

from effects import outbound
from effects.core.words import Cause, EscalationStatus
from effects.models import Escalation
from escalations.models.webhooks import Delivery, Endpoint

if TYPE_CHECKING:
    from apprise import NotifyBase

TRIGGER = "escalation.opened"
TYPE = "alert"
GATHER_SECONDS = 5
REMIND_SECONDS = 3600
MOST_GROUPS = 10

_TROUBLE = {
    Cause.LATE: "a late outcome contradicts the evidence",
    Cause.UNREADABLE: "a run cannot be loaded",
    Cause.RELIED_ON: "the winner may rely on a call that never answered",
    Cause.NOT_FOUND: "a lost branch's call succeeded, but cannot be found",
    Cause.UNKNOWN: "a call may or may not have landed",
    Cause.IRREVERSIBLE: "a lost branch's call has no undo",
    Cause.CORRECTIVE_FAILED: "a corrective failed",
    Cause.REJECTED: "the winner's call was rejected",
    Cause.CHANGED: "someone else changed what was to be undone",
    Cause.REFUSED: "an undo was refused",
    Cause.OVERDUE: "a call has outrun its timeout",
    Cause.RESTORED: "the ledger was restored from a backup",
    Cause.FAILING: "a check, undo or staged call keeps failing",
}


class Alert(msgspec.Struct):
    title: str
    text: str


class Group(NamedTuple):
    """The open cases of one tool and cause, as in the queue."""

    tool: str
    cause: str
    cases: int
    oldest: datetime
    newest: datetime

    @property
    def name(self) -> str:
        return f"{self.cause} {self.tool}"

    def is_news(self, alerted_at: float | None, now: float) -> bool:
        """While a case that people were told of is still open, more of its kind are the same outage."""
        if alerted_at is None or self.oldest.timestamp() > alerted_at:
            return True
        return self.newest.timestamp() > alerted_at and now - alerted_at >= REMIND_SECONDS


def gather(endpoints: list[Endpoint]) -> None:
    """A case has opened. Its alert is written a little later, so that it covers those that open with it."""
    for endpoint in endpoints:
        if endpoint.kind == Endpoint.Kind.ALERT and not endpoint.deliveries.pending().filter(body="").exists():
            Delivery.objects.create(endpoint=endpoint, type=TYPE, due_at=time.time() + GATHER_SECONDS)


def write(endpoint: Endpoint) -> str:
    """The body of the alert that is due, or "" if there is no news."""
    now = time.time()
    cases = Escalation.objects.filter(status=EscalationStatus.OPEN)
    counted = cases.values_list("tool", "cause").annotate(Count("id"), Min("opened_at"), Max("opened_at"))
    groups = [Group(*row) for row in counted.order_by("urgency", "tool")]
    news = [group for group in groups if group.is_news(endpoint.alerted.get(group.name), now)]
    if not news:
        return ""
    endpoint.alerted = {group.name: now if group in news else endpoint.alerted[group.name] for group in groups}
    endpoint.save(update_fields=["alerted"])

    lines = []
    for group in news[:MOST_GROUPS]:
        oldest = cases.filter(tool=group.tool, cause=group.cause).order_by("opened_at").values_list("id").first()
        link = _link("escalation", *oldest) if oldest else _link("queue")
        many = f" ({group.cases:,} cases)" if group.cases > 1 else ""
        lines.append(f"{group.tool}: {_TROUBLE[Cause(group.cause)]}{many}. {link}")
    total = sum(group.cases for group in news)
    if total > 1:
        lines.append(f"The whole queue: {_link('queue')}")
    title = "Quiesce: 1 case needs a decision" if total == 1 else f"Quiesce: {total:,} cases need a decision"
    return msgspec.json.encode(Alert(title, "\n".join(lines))).decode()


def trial() -> str:
    text = f"Alerts will arrive here when a case needs a decision. {_link('queue')}"
    return msgspec.json.encode(Alert("Quiesce: this is a test", text)).decode()


def _link(page: str, *arguments: str) -> str:
    return f"{settings.QUIESCE_PUBLIC_URL}{reverse(page, args=arguments)}"


def service(url: str) -> "NotifyBase":
    import apprise  # It is slow to import, which only those who use alerts should pay for.

    asset = apprise.AppriseAsset(app_id="Quiesce", app_desc="Quiesce", app_url=settings.QUIESCE_PUBLIC_URL)
    if (found := apprise.Apprise.instantiate(url, asset=asset)) is None:
        raise ValidationError("That is not a URL that Apprise can use, such as slack://TOKEN_A/TOKEN_B/TOKEN_C.")
    return found


def send(url: str, body: str) -> None:
    import apprise

    target, alert = service(url), msgspec.json.decode(body, type=Alert)
    if not apprise.Apprise(target).notify(
        alert.text, alert.title, apprise.NotifyType.FAILURE, body_format=apprise.NotifyFormat.TEXT
    ):
        raise outbound.NoAnswer(f"{target.service_name} did not take the alert. The worker's log has its reason.")
