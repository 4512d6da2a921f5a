"""A value that any call of a run has redacted is masked in all of that run's records.

A caller masks only what its own tool names, and cannot know what other tools and processes have seen.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from effects.core import masking
from effects.core.book import Book
from effects.core.commands import Command
from effects.core.errors import InvalidRequest
from effects.core.rows import Effect, PayloadField
from effects.core.values import MASK, WILDCARD, Payload

AnyCommand = TypeVar("AnyCommand", bound=Command)

SHORTEST_IN_A_KEY = 6
"""A shorter value, such as a card's three digits, turns up in ids by chance, and must not get a call refused."""
_MESSAGES = ("error", "reason", "passed_over")


def known(book: Book) -> set[str]:
    while book.unread_secrets:
        effect = book.effects[book.unread_secrets.popitem()[0]]
        for field, whole in effect.secrets.items():
            book.secrets.update(_redacted_in(getattr(effect, field), whole))
    return book.secrets


def put(book: Book, effect: Effect, field: PayloadField, payload: Payload | None) -> None:
    """Store a payload on the effect, which the caller saves."""
    effect.put(field, payload)
    if payload is None:
        return
    _mask(effect, field, known(book))
    if payload.unmasked and (new := _redacted_in(payload.json, payload.unmasked) - book.secrets):
        book.secrets |= new
        _mask_earlier(book, new)


def without_secrets(book: Book, command: AnyCommand) -> AnyCommand:
    if secrets := known(book):
        messages = {name: text for name in _MESSAGES if (text := getattr(command, name, ""))}
        return replace(command, **{name: masking.scrub_message(text, secrets) for name, text in messages.items()})
    return command


def refuse_in_keys(book: Book, tool: str, keys: list[str]) -> None:
    if any(_first_secret(book, key) is not None for key in keys):
        raise InvalidRequest(
            f"{tool} was not called: its key contains a value that is redacted in this run, and keys are shown to "
            "operators. Use an id in the key instead."
        )


def widened(book: Book, key: str) -> str:
    """A read has already happened and cannot be refused, so it is recorded as a read of every key that starts alike."""
    start = _first_secret(book, key)
    return key if start is None else key[:start] + WILDCARD


def _first_secret(book: Book, key: str) -> int | None:
    return min(
        (key.index(each) for each in known(book) if each in key and len(each) >= SHORTEST_IN_A_KEY), default=None
    )


def _mask_earlier(book: Book, secrets: set[str]) -> None:
    spellings = [masking.to_json(secret)[1:-1] for secret in secrets]
    for effect in book.effects.values():
        for field in get_args(PayloadField):
            shown = getattr(effect, field)
            if shown and any(text in shown for text in spellings) and _mask(effect, field, secrets):
                book.save(effect)
        if effect.error and (error := masking.scrub_message(effect.error, secrets)) != effect.error:
            effect.error = error
            book.save(effect)


def _mask(effect: Effect, field: PayloadField, secrets: Collection[str]) -> bool:
    """Whether it had anything to hide."""
    if not secrets:
        return False
    value = json.loads(shown := getattr(effect, field))
    if field == "proposal":  # The rest of it names the tool.
        masked = value | {
            part: masking.masked(value[part], (), secrets) for part in ("args", "reason") if part in value
        }
    else:
        masked = masking.masked(value, (), secrets)
    if masked == value:
        return False
    effect.secrets.setdefault(field, shown)
    setattr(effect, field, masking.to_json(masked))
    return True


def _redacted_in(shown: str, whole: str) -> set[str]:
    return set(_masked_whole(json.loads(shown), json.loads(whole)))


def _masked_whole(shown: Any, whole: Any) -> Iterator[str]:
    """Not a text that only contains a secret: the rest of that text is no secret."""
    if shown == MASK != whole:
        yield from masking.secrets_in({MASK: whole}, [MASK])
    elif isinstance(shown, dict) and isinstance(whole, dict):
        for name in shown.keys() & whole.keys():
            yield from _masked_whole(shown[name], whole[name])
    elif isinstance(shown, list) and isinstance(whole, list):
        for parts in zip(shown, whole, strict=False):
            yield from _masked_whole(*parts)
