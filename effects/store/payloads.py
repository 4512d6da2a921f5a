"""An effect's payloads on disk: secrets are sealed, and a large one is written once, not with each change."""

from weakref import WeakKeyDictionary

import msgspec

from effects.core.book import Book
from effects.core.rows import Effect
from effects.store.secrets import seal, unseal
from effects.store.tables import EFFECTS, UNCHANGED

_LARGE = 2000

_on_disk: WeakKeyDictionary[Book, dict[tuple[str, str], str]] = WeakKeyDictionary()


def loaded(book: Book, effect: Effect) -> None:
    if effect.secrets:
        effect.secrets = {field: unseal(sealed) for field, sealed in effect.secrets.items()}
    _unchanged_and_large(book, effect)


def to_store(book: Book, effect: Effect) -> Effect:
    changes: dict[str, object] = dict.fromkeys(_unchanged_and_large(book, effect), UNCHANGED)
    if effect.secrets:
        changes["secrets"] = {field: seal(text) for field, text in effect.secrets.items()}
    return msgspec.structs.replace(effect, **changes) if changes else effect


def _unchanged_and_large(book: Book, effect: Effect) -> list[str]:
    """It also notes that the effect's payloads are on disk as they now are."""
    if book.run.payload_size < _LARGE:
        return []
    known, unchanged = _on_disk.setdefault(book, {}), []
    for field in EFFECTS.may_be_unchanged:
        text = getattr(effect, field) or ""
        if known.pop((effect.id, field), None) == text:
            unchanged.append(field)
        if len(text) >= _LARGE:
            known[effect.id, field] = text
    return unchanged
