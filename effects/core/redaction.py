"""A value that any call of a run has redacted is masked in all of that run's records.

A caller masks only what its own tool names, and cannot know what other tools and processes have seen.
"""

import json
from itertools import chain
from operator import attrgetter
from typing import TypeVar, get_args

from msgspec.structs import replace

from effects.core import masking
from effects.core.book import Book
from effects.core.commands import Command
from effects.core.rows import Effect, PayloadField
from effects.core.secret_index import SecretIndex
from effects.core.values import WILDCARD, Payload

AnyCommand = TypeVar("AnyCommand", bound=Command)

SHORTEST_IN_A_KEY = 6
"""A shorter value, such as a card's three digits, turns up in ids by chance, and must not get a call refused."""
IN_A_KEY = (
    "its key contains a value that is redacted in this run, and keys are shown to operators. Use an id in the key."
)
_PAYLOADS = get_args(PayloadField)
_MESSAGES = ("error", "reason", "passed_over")


def known(book: Book) -> SecretIndex:
    while book.unread_secrets:
        book.secrets.add(book.effects[book.unread_secrets.popitem()[0]].redacted())
    return book.secrets


def put(book: Book, effect: Effect, field: PayloadField, payload: Payload | None) -> None:
    """Store a payload on the effect, which the caller saves."""
    effect.put(field, payload)
    if payload is None:
        return
    _mask(effect, field, known(book))
    if new := masking.hidden_in(payload) - book.secrets.values:
        book.secrets.add(new)
        _mask_earlier(book, SecretIndex(new))


def without_secrets(book: Book, command: AnyCommand) -> AnyCommand:
    if not (secrets := known(book)).values:
        return command
    messages = {name: text for name in _MESSAGES if (text := getattr(command, name, ""))}
    return replace(command, **{name: _scrubbed(text, secrets) for name, text in messages.items()})


def in_keys(book: Book, keys: list[str]) -> bool:
    return any(_first_secret(book, key) is not None for key in keys)


def widened(book: Book, key: str) -> str:
    """A read has already happened and cannot be refused, so it is recorded as a read of every key that starts alike."""
    start = _first_secret(book, key)
    return key if start is None else key[:start] + WILDCARD


def _first_secret(book: Book, key: str) -> int | None:
    if not (secrets := known(book)).values:
        return None
    found = secrets.in_json(masking.to_json(key))
    return min((key.index(each) for each in found if each in key and len(each) >= SHORTEST_IN_A_KEY), default=None)


def _scrubbed(message: str, secrets: SecretIndex) -> str:
    return masking.scrub_message(message, secrets.in_message(message))


def _mask_earlier(book: Book, secrets: SecretIndex) -> None:
    effects = book.effects.values()
    # A new secret is seldom in earlier records, and one search of them all is far quicker than one of each.
    if secrets.in_json(f"[{','.join(filter(None, chain.from_iterable(map(attrgetter(*_PAYLOADS), effects))))}]"):
        for effect in effects:
            if [field for field in _PAYLOADS if _mask(effect, field, secrets)]:
                book.save(effect)
    for effect in filter(attrgetter("error"), effects):
        if (error := _scrubbed(effect.error, secrets)) != effect.error:
            effect.error = error
            book.save(effect)


def _mask(effect: Effect, field: PayloadField, index: SecretIndex) -> bool:
    """Whether it had anything to hide."""
    shown = getattr(effect, field)
    if shown is None or not (secrets := index.in_json(shown)):
        return False
    value = json.loads(shown)
    if field == "proposal":  # The rest of it names the tool.
        parts = value.keys() & {"args", "reason"}
        masked = value | {part: masking.masked(value[part], (), secrets) for part in parts}
    else:
        masked = masking.masked(value, (), secrets)
    if masked == value:
        return False
    effect.secrets.setdefault(field, shown)
    setattr(effect, field, masking.to_json(masked))
    return True
