"""Stale reads: a branch must not win on a plan that rests on an effect which is undone, or may be."""

from effects.core import chains, limits
from effects.core.answers import DONE, Answer
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Looked
from effects.core.errors import InvalidRequest
from effects.core.rows import Effect, Lease, Read
from effects.core.words import BranchStatus, Fate, Mode, Outcome

_GONE = frozenset({Fate.UNDONE, Fate.FIXED, Fate.ABSENT})


def record_read(batch: Batch, book: Book, look: Looked) -> Answer:
    branch = book.branch(look.branch)
    if branch.status is not BranchStatus.OPEN or look.id in book.reads:
        return DONE
    if len(book.reads_of[branch.id]) >= limits.READS:
        raise InvalidRequest(f"A branch can make at most {limits.READS:,} keyed reads.")
    began_at = min(max(look.began_at, book.run.opened_at), batch.now)
    book.save(
        Read(
            id=look.id,
            run_id=look.run,
            branch_id=branch.id,
            tool=look.tool,
            keys=look.keys,
            began_at=began_at,
            ended_at=batch.now,
        )
    )
    return DONE


def stale_keys(batch: Batch, book: Book, branch_id: str) -> list[str]:
    reads = book.reads_of[branch_id].values()
    if not reads:
        return []
    will_hold = {link.id for _, link in chains.staged_to_share(book, branch_id)}
    stale = set()
    for read in reads:
        for key in read.keys:
            own = (e for e in book.each(book.on_key[key]) if branch_id not in e.holders and e.id not in will_hold)
            foreign = (lease for lease in batch.leases[book.run.scope, key].values() if lease.run_id != book.run.id)
            if any(_effect_misled(e, read) for e in own) or any(_lease_misled(lease, read) for lease in foreign):
                stale.add(key)
    return sorted(stale)


def _effect_misled(effect: Effect, read: Read) -> bool:
    if effect.mode is not Mode.EAGER or effect.created_at > read.ended_at:
        return False
    stood = effect.fate in _GONE and effect.outcome is not Outcome.ISSUED_ERR
    return effect.leased or (stood and (effect.resolved_at or 0) >= read.began_at)


def _lease_misled(lease: Lease, read: Read) -> bool:
    if lease.provisional_since is not None and lease.provisional_since <= read.ended_at:
        return True
    return (lease.undone_until or 0) >= read.began_at and (lease.undone_from or 0) <= read.ended_at
