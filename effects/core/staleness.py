"""Stale reads: a branch must not win on a plan that rests on an effect which is undone, or may be."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from math import inf

from effects.core import chains
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.rows import Effect, Lease, Read
from effects.core.values import WILDCARD
from effects.core.words import Fate, Mode, Outcome

Span = tuple[float, float]
"""From when until when an effect that is undone, or may be, stood on a key."""

_GONE = frozenset({Fate.UNDONE, Fate.FIXED, Fate.ABSENT})


def stale_keys(batch: Batch, book: Book, branch_id: str) -> list[str]:
    reads: defaultdict[str, list[Read]] = defaultdict(list)
    for read in book.reads_of[branch_id].values():
        for key in read.keys:
            reads[key].append(read)
    if not reads:
        return []
    will_hold = {link.id for _, link in chains.staged_to_share(book, branch_id)}
    stale = set()
    leased = (key for scope, key in batch.leases if scope == book.run.scope)
    known = sorted({*book.on_key, *leased}) if any(key.endswith(WILDCARD) for key in reads) else []
    for read_key, its_reads in reads.items():
        for key in _covered(read_key, known):
            ours = (e for e in book.in_order(book.on_key[key]) if not _is_own(e, branch_id) and e.id not in will_hold)
            foreign = (lease for lease in batch.leases[book.run.scope, key].values() if lease.run_id != book.run.id)
            spans = chain(*map(_effect_stood, ours), *map(_lease_stood, foreign))
            if any(since <= read.ended_at and until >= read.began_at for since, until in spans for read in its_reads):
                stale.add(key)
    return sorted(stale)


def _covered(read_key: str, known: list[str]) -> list[str]:
    if not read_key.endswith(WILDCARD):
        return [read_key]
    prefix = read_key[:-1]
    return known[bisect_left(known, prefix) : bisect_right(known, prefix, key=lambda key: key[: len(prefix)])]


def _is_own(effect: Effect, branch_id: str) -> bool:
    """A call of its own that never answered is not undone without a person: see `unanswered`."""
    return branch_id in effect.holders or (effect.branch_id == branch_id and effect.leased)


def _effect_stood(effect: Effect) -> Iterator[Span]:
    if effect.mode is Mode.EAGER:
        if effect.leased:
            yield effect.created_at, inf
        elif effect.fate in _GONE and effect.outcome is not Outcome.ISSUED_ERR:
            yield effect.created_at, effect.resolved_at or 0


def _lease_stood(lease: Lease) -> Iterator[Span]:
    if lease.provisional_since is not None:
        yield lease.provisional_since, inf
    if lease.undone_until is not None:
        yield lease.undone_from or 0, lease.undone_until
