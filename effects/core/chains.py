"""A key has one history: the order of a run's eager effects on it, and each branch's place in that order."""

from collections.abc import Iterator

from effects.core.book import Book, Line
from effects.core.rows import Effect
from effects.core.words import LEFT_OVER, BranchStatus, Fate, Mode, Outcome


def place(book: Book, branch_id: str, key: str) -> int:
    """The `seq` of the newest exclusive link that the branch holds. To get it, the branch had to hold all beneath."""
    if exclusive := book.exclusive[key]:
        for link in book.newest_first(book.branch_on_key[branch_id, key], before=exclusive[-1] + 1):
            if link.traits.exclusive and branch_id in link.holders and link.is_link:
                return link.seq
    return -1


def next_link(book: Book, branch_id: str, key: str, exclusive: bool, after: int | None = None) -> Effect | None:
    """The oldest link that the branch must get past to make a call on the key."""
    if line := _conflicting(book, key, exclusive):
        for link in book.oldest_first(line, place(book, branch_id, key) if after is None else after):
            if branch_id not in link.holders and link.is_link:
                return link
    return None


def same_next_link(
    book: Book, branch_id: str, keys: list[str], digest: str, places: dict[str, int] | None = None
) -> Effect | None:
    """The link that is this same call, if it is next on every key. `places` overrides the branch's own."""
    links = (next_link(book, branch_id, key, True, places.get(key) if places else None) for key in keys)
    link = next(links)
    if link is None or link.digest != digest or link.keys != keys or not link.traits.exclusive:
        return None
    return link if all(other is link for other in links) else None


def is_intact(link: Effect) -> bool:
    """Nothing has been done to the link, or learnt about it, that forbids sharing it."""
    return link.fate in (Fate.STANDING, Fate.STRAY) and not (link.touched or link.halt or link.dispute or link.buried)


def staged_to_share(book: Book, branch_id: str) -> list[tuple[Effect, Effect]]:
    """The branch's staged calls that are the same as their next link, each with that link."""
    pairs = []
    places: dict[str, int] = {}
    behind_a_call: set[str] = set()
    for call in book.in_order(book.staged[branch_id]):
        free = call.traits.exclusive and call.outcome is Outcome.NOT_ISSUED and behind_a_call.isdisjoint(call.keys)
        link = same_next_link(book, branch_id, call.keys, call.digest, places) if free else None
        if link and link.outcome is Outcome.ISSUED_OK and is_intact(link):
            pairs.append((call, link))
            places.update(dict.fromkeys(link.keys, link.seq))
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
    for asker in (effect.branch_id, *effect.askers):
        if book.branches[asker].status is BranchStatus.OPEN and asker != without:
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
    """Strays are undone newest first, on each key and in each branch. One that has escalated holds up only the links
    that it was built on.
    """
    for key in stray.keys:
        for later in book.oldest_first(_conflicting(book, key, stray.traits.exclusive), stray.seq):
            if later.leased and later.is_link:
                return True
    for line in _lines_of_strays(book, stray):
        for later in book.oldest_first(line, stray.seq):
            if later.id not in book.open_escalations:
                return True
    return False


def beneath(book: Book, effect: Effect) -> Iterator[Effect]:
    """The links that cannot be undone while this one stands, newest first."""
    for key in effect.keys:
        for link in book.newest_first(_conflicting(book, key, effect.traits.exclusive), before=effect.seq):
            if link.leased and link.is_link and not link.buried:
                yield link
            elif link.buried and link.traits.exclusive and link.fate in LEFT_OVER:
                break  # It has buried the rest itself.


def wake_neighbours(book: Book, effect: Effect) -> None:
    """Review the strays that may have been waiting for this effect."""
    for line in _lines_of_strays(book, effect):
        for earlier in book.newest_first(line, before=effect.seq):
            if earlier.step or not earlier.stalled:  # Otherwise it waits for a person, whatever its neighbours do.
                book.unreviewed[earlier.id] = None
            if earlier.id not in book.open_escalations:
                break


def _conflicting(book: Book, key: str, exclusive: bool) -> Line:
    """What a call on the key does not commute with. Not all of these need be links."""
    return book.chains[key] if exclusive else book.exclusive[key]


def _lines_of_strays(book: Book, effect: Effect) -> list[Line]:
    return [book.strays[effect.branch_id], *map(book.strays_on_key.__getitem__, effect.keys)]
