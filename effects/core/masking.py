"""Redaction: a field is masked by its name at any depth, and its value wherever else it turns up."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from effects.core import spellings
from effects.core.values import MASK, Payload

SHORTEST_SECRET = 3
"""A shorter value is masked only under its own name: looking for "a" or 1 everywhere would mask everything."""

REDACTED_NAMES = "x-redacted"
"""In the JSON Schema of a tool's arguments: its redacted names, with their aliases."""

_SLICE_COST = 100
"""About how many searches of a text cost as much as looking up each of its slices of one length."""

to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def payload(value: Any, redact: Collection[str] = (), secrets: Collection[str] = ()) -> Payload:
    """`value` must be ready for JSON. `secrets` are values to hide besides those that it has under `redact`."""
    return pair(masked(value, redact, secrets) if redact or secrets else value, value)


def pair(shown: Any, whole: Any) -> Payload:
    whole_text = to_json(whole)
    shown_text = whole_text if shown is whole else to_json(shown)
    return Payload(shown_text, None if shown_text == whole_text else whole_text)


def masked(value: Any, redact: Collection[str], secrets: Collection[str] = ()) -> Any:
    hidden = usual_spellings({*secrets, *secrets_in(value, redact)})
    lengths = set(map(len, hidden))

    def hide(text: str) -> str:
        return scrub(text, found_in(text, hidden, lengths))

    def mask(item: Any) -> Any:
        if isinstance(item, dict):
            return {hide(name): MASK if name in redact else mask(part) for name, part in item.items()}
        if isinstance(item, list):
            return [mask(part) for part in item]
        if isinstance(item, str):
            return hide(item)
        return MASK if str(item) in hidden else item

    return mask(value)


def found_in(text: str, needles: Collection[str], lengths: Collection[int]) -> list[str]:
    """In a long list of records, each with a secret of its own, trying every secret on every text is quadratic."""
    if len(needles) <= _SLICE_COST * len(lengths):
        return [needle for needle in needles if needle in text]
    return list({part for n in lengths for at in range(len(text) - n + 1) if (part := text[at : at + n]) in needles})


def usual_spellings(secrets: Collection[str]) -> set[str]:
    printed = _spelt_out(secrets)
    return printed | {text for secret in printed for text in spellings.quoted(secret)}


def scrub(text: str, secrets: Collection[str]) -> str:
    for secret in sorted((secret for secret in secrets if secret in text), key=len, reverse=True):
        parts = text.split(MASK) if secret in MASK else [text]
        text = MASK.join(part.replace(secret, MASK) for part in parts)
    return text


def scrub_message(text: str, secrets: Collection[str]) -> str:
    """Mask secrets in an error or other free text, where they may be quoted, escaped or printed as Python values."""
    hidden = _spelt_out(secrets)
    for secret in sorted(hidden, key=len, reverse=True):
        text = scrub(text, [secret])
        if pattern := spellings.escaped(secret, text):
            text = re.sub(pattern, MASK, text)
    return text


def _spelt_out(secrets: Collection[str]) -> set[str]:
    return {
        *secrets,
        *(text for secret in secrets for text in spellings.printed(secret) if len(text) >= SHORTEST_SECRET),
    }


def secrets_in(value: Any, redact: Collection[str]) -> Iterator[str]:
    """The values under redacted names, as text."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part) if name in redact else secrets_in(part, redact)
    elif isinstance(value, list):
        for part in value:
            yield from secrets_in(part, redact)


def hidden_by(shown: str, whole: str) -> set[str]:
    """The values that a payload's masked form leaves out."""
    return set(_hidden(json.loads(shown), json.loads(whole)))


def _hidden(shown: Any, whole: Any) -> Iterator[str]:
    if shown == whole:
        return
    if isinstance(shown, dict) and isinstance(whole, dict) and shown.keys() == whole.keys():
        shown, whole = [shown[name] for name in whole], list(whole.values())
    if isinstance(shown, list) and isinstance(whole, list) and len(shown) == len(whole):
        for parts in zip(shown, whole, strict=True):
            yield from _hidden(*parts)
    elif isinstance(shown, str) and isinstance(whole, str) and MASK in shown:
        yield from leaves(_behind_masks(shown, whole))
    else:
        yield from set(leaves(whole)) - set(leaves(shown))


def _behind_masks(shown: str, whole: str) -> list[str]:
    """The text around a mask is no secret. An id that holds a card's three digits by chance must stay usable."""
    first, *between, last = shown.split(MASK)
    rest, hidden = whole.removeprefix(first).removesuffix(last), []
    for text in filter(None, between):
        secret, _, rest = rest.partition(text)
        hidden.append(secret)
    return [*hidden, rest]


def hidden_in(payload: Payload | None) -> set[str]:
    return hidden_by(payload.json, payload.unmasked) if payload and payload.unmasked else set()


def leaves(value: Any) -> Iterator[str]:
    """The values in some JSON that are long enough to look for, as text."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part)
    elif value is not None and not isinstance(value, bool) and len(text := str(value)) >= SHORTEST_SECRET:
        yield text
