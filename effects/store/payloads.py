"""An effect's payloads on disk: secrets are sealed, and a large one is written once, not with each change."""

from dataclasses import dataclass, field
from operator import attrgetter
from sys import getsizeof
from weakref import WeakKeyDictionary

import msgspec

from effects.core.book import Book
from effects.core.rows import Effect
from effects.store.secrets import seal, unseal
from effects.store.tables import EFFECTS, PAYLOADS, UNCHANGED

_LARGE = 2000
_payloads_of = attrgetter(*PAYLOADS)


@dataclass(slots=True)
class _Payloads:
    """One book's. A run's `payload_size` counts only some of them."""

    on_disk: dict[tuple[str, str], object] = field(default_factory=dict)  # The large ones, by effect and column.
    sizes: dict[str, int] = field(default_factory=dict)  # By effect.
    bytes_held: int = 0


_of_book: WeakKeyDictionary[Book, _Payloads] = WeakKeyDictionary()


def bytes_held(book: Book) -> int:
    return _of_book[book].bytes_held if book in _of_book else 0


def loaded(book: Book, effect: Effect) -> None:
    if effect.secrets:
        effect.secrets = {name: unseal(sealed) for name, sealed in effect.secrets.items()}
    _unchanged_and_large(book, effect)


def to_store(book: Book, effect: Effect) -> Effect:
    changes: dict[str, object] = dict.fromkeys(_unchanged_and_large(book, effect), UNCHANGED)
    if effect.secrets and "secrets" not in changes:
        changes["secrets"] = {name: seal(text) for name, text in effect.secrets.items()}
    return msgspec.structs.replace(effect, **changes) if changes else effect


def _unchanged_and_large(book: Book, effect: Effect) -> list[str]:
    """It also notes the effect's size, and that its payloads are on disk as they now are."""
    size = sum(map(getsizeof, filter(None, (*_payloads_of(effect), *effect.secrets.values()))))
    known = _of_book.get(book)
    if known is None:
        if size < _LARGE:
            return []  # A row's own allowance covers it.
        known = _of_book[book] = _Payloads()
    known.bytes_held += size - known.sizes.get(effect.id, 0)
    known.sizes[effect.id] = size
    unchanged = []
    for column in EFFECTS.may_be_unchanged:
        value = dict(effect.secrets) if column == "secrets" else getattr(effect, column) or ""
        if known.on_disk.pop((effect.id, column), None) == value:
            unchanged.append(column)
        if (sum(map(len, value.values())) if isinstance(value, dict) else len(value)) >= _LARGE:
            known.on_disk[effect.id, column] = value
    return unchanged
