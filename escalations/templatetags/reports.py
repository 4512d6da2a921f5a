"""Filters for the report page."""

from django import template
from msgspec import Raw

from effects.core.words import Outcome

register = template.Library()

_OUTCOMES = {
    Outcome.NOT_ISSUED: "Never sent",
    Outcome.ISSUED_UNKNOWN: "Sent, and may or may not have landed",
    Outcome.ISSUED_OK: "Landed",
    Outcome.ISSUED_ERR: "Sent, and did not land",
}


@register.filter
def text(payload: Raw) -> str:
    """A report carries its payloads as raw JSON, so that no number is rounded on the way."""
    return bytes(payload).decode()


@register.filter
def outcome(word: Outcome) -> str:
    return _OUTCOMES[word]
