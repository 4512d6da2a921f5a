"""The small pieces that every page is built from."""

import json
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
from django import template
from django.forms import BoundField
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from effects.core.notes import readable, without_notes

register = template.Library()

_PAGES = {"Queue": "queue", "Runs": "runs", "Overview": "overview", "Reports": "reports"}
_ADMIN_PAGES = {"Webhooks": "webhooks", "Tokens": "tokens", "People": "people"}
_TONES = {
    word: tone
    for tone, listed in {
        "good": "committed kept won issued_ok present resolved done delivered live active",
        "bad": "escalated partial leftover stray failed issued_err late unknown irreversible corrective_failed "
        "unreadable relied_on",
        "warn": "issued_unknown in_doubt changed refused not_found rejected overdue restored failing paused skipped",
        "info": "open reconciling committing queued staged standing shared corrected working",
    }.items()
    for word in listed.split()
}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))
_ARGUMENTS_SHOWN = 8
_UNSEEN = re.compile(r"[\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]")
_exact = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number")


@register.inclusion_tag("components/navigation.html", takes_context=True)
def navigation(context: template.Context) -> dict[str, Any]:
    pages = _PAGES | _ADMIN_PAGES if context.get("can_admin") else _PAGES
    urls = {label: reverse(name) for label, name in pages.items()}
    return {"links": [(label, url, context["request"].path.startswith(url)) for label, url in urls.items()]}


@register.inclusion_tag("components/field.html")
def field(field: BoundField) -> dict[str, Any]:
    return {"field": field}


@register.simple_tag
def badge(word: str, label: str = "", tone: str = "") -> SafeString:
    """A state, shown by word as well as colour."""
    return format_html('<span class="badge {}">{}</span>', tone or _TONES.get(word, ""), label or words(word))


@register.filter
def words(word: str) -> str:
    return capfirst(str(word).replace("_", " "))


@register.filter
def duration(span: timedelta | float | None) -> str:
    if span is None:
        return "none"
    seconds = max(span.total_seconds() if isinstance(span, timedelta) else span, 0)
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{int(seconds // size)} {unit}"
    return f"{int(seconds)} s" if seconds >= 1 else f"{int(seconds * 1000)} ms"


@register.filter
def ago(moment: datetime | None) -> str:
    """Such as "4 min ago" or "in 20 s". The browser keeps it current."""
    if moment is None:
        return "never"
    seconds = (timezone.now() - moment).total_seconds()
    text = "just now" if abs(seconds) < 1 else ("{} ago" if seconds > 0 else "in {}").format(duration(abs(seconds)))
    return format_html('<time datetime="{}" data-ago>{}</time>', moment.isoformat(), text)


@register.filter
def moment(at: datetime | None) -> str:
    if at is None:
        return ""
    return format_html('<time datetime="{}">{}</time>', at.isoformat(), f"{at:%Y-%m-%d %H:%M:%S} UTC")


@register.simple_tag
def call(tool: str, args: str | dict[str, Any], limit: int = 60) -> SafeString:
    """`tool(name=value, ...)`, each value cut to `limit` characters. With a limit of 0, nothing is left out."""
    values = without_notes(_exact.decode(args) if isinstance(args, str) else args)
    pairs = [(name, _encoder.encode(value).decode()) for name, value in values.items()]
    closing = ", …)" if limit and len(pairs) > _ARGUMENTS_SHOWN else ")"
    if limit:
        pairs = [(name, text if len(text) <= limit else f"{text[:limit]}…") for name, text in pairs[:_ARGUMENTS_SHOWN]]
    parts = [
        (visible(name), visible(text), "," if at < len(pairs) else closing) for at, (name, text) in enumerate(pairs, 1)
    ]
    listed = format_html_join(" ", '<span class="arg"><span class="name">{}=</span>{}{}</span>', parts)
    return format_html('<code class="call"><b>{}</b>({}</code>', tool, listed or closing)


@register.filter
def visible(text: str) -> str:
    """Characters that take no room, or reorder their neighbours, could make one value pass for another."""
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


@register.simple_tag
def raw_json(label: str, value: object) -> str:
    """JSON text, or a value, behind a disclosure."""
    if value is None:
        return ""
    text = readable(value) if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    markup = '<details class="json"><summary>{}</summary><pre tabindex="0">{}</pre></details>'
    return format_html(markup, label, msgspec.json.format(text))
