"""Two JSON values side by side, field by field."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.text import Truncator

from effects.core.values import MASK

ROWS_SHOWN = 24
_VALUE_CHARS = 240


@dataclass(frozen=True)
class Row:
    """A side that lacks the field is None."""

    field: str
    left: str | None
    right: str | None
    differs: bool


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    left_out: int

    @property
    def has_redacted(self) -> bool:
        return any(MASK in (row.left or "") for row in self.rows)


def compare(left: Any, right: Any, *, only_differences: bool = False) -> Comparison:
    """When there are too many fields to show, those that differ go first."""
    lefts, rights = dict(_leaves(left)), dict(_leaves(right))
    differing = dict.fromkeys(path for path in lefts | rights if lefts.get(path) != rights.get(path))
    paths = list(differing if only_differences else lefts | rights)
    if len(paths) > ROWS_SHOWN:
        paths.sort(key=lambda path: path not in differing)
    rows = [_row(path, lefts.get(path), rights.get(path), path in differing) for path in paths[:ROWS_SHOWN]]
    return Comparison(rows, len(paths) - len(rows))


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, (*path, str(key)))
    elif path or value is not None:
        yield path, json.dumps(value, ensure_ascii=False)


def _row(path: tuple[str, ...], left: str | None, right: str | None, differs: bool) -> Row:
    # Long values are cut around their first difference, so that it is never the part left out.
    first = next((at for at, (a, b) in enumerate(zip(left or "", right or "", strict=False)) if a != b), None)
    if first is None:
        first = min(len(left or ""), len(right or "")) if differs else 0
    start = first - _VALUE_CHARS // 4 if first > _VALUE_CHARS // 2 else 0
    return Row(_cut(".".join(path)) or "value", _cut(left, start), _cut(right, start), differs)


def _cut(text: str | None, start: int = 0) -> str | None:
    return text and ("…" if start else "") + Truncator(text[start : start + _VALUE_CHARS + 1]).chars(_VALUE_CHARS)
