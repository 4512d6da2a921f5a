"""A key has one history: the order of a run's eager effects on it, and each branch's place in that order."""

from effects.core.book import Book
from effects.core.rows import Effect
from effects.core.words import BranchStatus, Fate, Mode, Outcome


def next_link(
    book: Book, branch_id: str, key: str, exclusive: bool, also_held: frozenset[str] | set[str]
) -> Effect | None:
    """The oldest link that the branch must get past to make a call on the key."""
    ahead, chain = None, book.chains[key]
    for link in book.newest_first(chain if exclusive else book.exclusive[key]):
        if branch_id in link.holders or link.id in also_held:
            if link.traits.exclusive:
                break  # To get this link, the branch had to hold all beneath it.
        elif link.id in chain:
            ahead = link
    return ahead


def same_next_link(
    book: Book, branch_id: str, keys: list[str], digest: str, also_held: frozenset[str] | set[str] = frozenset()
) -> Effect | None:
    """The link that is this same call, if it is next on every key."""
    link = next_link(book, branch_id, keys[0], True, also_held)
    if link is None or link.digest != digest or link.keys != keys or not link.traits.exclusive:
        return None
    return link if all(next_link(book, branch_id, key, True, also_held) is link for key in keys[1:]) else None


def is_intact(link: Effect) -> bool:
    """Nothing has been done to the link, or learnt about it, that forbids sharing it."""
    return link.fate in (Fate.STANDING, Fate.STRAY) and not (link.touched or link.halt or link.dispute or link.buried)


def staged_to_share(book: Book, branch_id: str) -> list[tuple[Effect, Effect]]:
    """The branch's staged calls that are the same as their next link, each with that link."""
    pairs = []
    held: set[str] = set()
    behind_a_call: set[str] = set()
    for call in book.each(book.staged[branch_id]):
        free = call.traits.exclusive and call.outcome is Outcome.NOT_ISSUED and behind_a_call.isdisjoint(call.keys)
        link = same_next_link(book, branch_id, call.keys, call.digest, held) if free else None
        if link and link.outcome is Outcome.ISSUED_OK and is_intact(link):
            pairs.append((call, link))
            held.add(link.id)
        else:
            behind_a_call.update(call.keys)
    return pairs


def share_winners_staged(book: Book, now: float) -> None:
    winner = book.winner
    if winner is None or book.run.committed_at is not None:
        return
    for call, link in staged_to_share(book, winner.id):
        call.fate, call.resolved_at, call.result = Fate.SHARED, now, link.result
        book.save(call)
        hold(book, link, winner.id, call.id)


def hold(book: Book, link: Effect, branch_id: str, call_id: str) -> None:
    link.holders[branch_id] = call_id
    book.save(link)
    classify(book, link)


def is_wanted(book: Book, effect: Effect, without: str = "") -> bool:
    """Whether any branch but `without` may still keep the effect."""
    issuer = book.branches[effect.branch_id]
    if issuer.status is BranchStatus.OPEN and issuer.id != without:
        return True
    return any(book.branches[held].status is not BranchStatus.LOST and held != without for held in effect.holders)


def classify(book: Book, effect: Effect) -> None:
    """Tell a stray from an effect that is still wanted, after its issuer or holders have changed."""
    if effect.mode is Mode.EAGER and effect.leased:
        fate = Fate.STANDING if is_wanted(book, effect) else Fate.STRAY
        if fate is not effect.fate:
            effect.fate = fate
            book.save(effect)
            if fate is Fate.STANDING:
                wake_neighbours(book, effect)


def waits_for_later_strays(book: Book, stray: Effect) -> bool:
    """Strays are undone newest first, on each key and in each branch."""
    for key in stray.keys:
        for later in book.newest_first(book.chains[key]):
            if later.seq <= stray.seq:
                break
            if _commute(stray, later):
                if _holds_up_others(book, later):
                    return True
            elif later.leased:
                return True
    newest = _newest_stray(book, stray.branch_id)
    return newest is not None and newest.seq > stray.seq


def beneath(book: Book, effect: Effect) -> list[Effect]:
    """The links that cannot be undone while this one stands."""
    return [
        link
        for key in effect.keys
        for link in book.each(book.chains[key])
        if link.seq < effect.seq and link.leased and not link.buried and not _commute(link, effect)
    ]


def wake_neighbours(book: Book, effect: Effect) -> None:
    """Review the strays that may have been waiting for this effect."""
    for key in effect.keys:
        for link in book.newest_first(book.chains[key]):
            if link.seq < effect.seq and link.fate is Fate.STRAY:
                book.unreviewed[link.id] = None
                if _holds_up_others(book, link):
                    break
    for link in book.newest_first(book.strays[effect.branch_id]):
        if link is not effect:
            book.unreviewed[link.id] = None
            if _holds_up_others(book, link):
                break


def _commute(one: Effect, other: Effect) -> bool:
    return not (one.traits.exclusive or other.traits.exclusive)


def _holds_up_others(book: Book, effect: Effect) -> bool:
    return effect.fate is Fate.STRAY and effect.id not in book.open_escalations


def _newest_stray(book: Book, branch_id: str) -> Effect | None:
    return next((e for e in book.newest_first(book.strays[branch_id]) if _holds_up_others(book, e)), None)
