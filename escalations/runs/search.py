"""Finding runs. Each search reads a bounded number of rows, and says how far it got."""

import re
from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.db.models import QuerySet

from effects.core.values import run_of
from effects.core.words import Status
from effects.models import Effect, Run
from escalations.paging import EXACT_TIME, Place, beyond
from escalations.runs import terms

PAGE = 25
SCANNED_RUNS = 200
SCANNED_EFFECTS = 2000
SCANNED_BYTES = 4_000_000
_LOOKED_UP = 200
_ID = re.compile(r"[0-9a-z]{8,32}|[0-9a-z]{16,32}-[0-9a-z-]+")


@dataclass
class Found:
    runs: list[Run]
    older: Place | None = None
    """Where the next page starts, if there may be more."""
    scanned_to: Place | None = None
    """Runs older than this were matched by whole values only."""
    unindexed_since: datetime | None = None
    """Set if the index lags so far that it has not reached the runs that were scanned."""


def find(q: str = "", status: str = "", scope: str = "", before: Place | None = None, limit: int = PAGE) -> Found:
    """The newest runs that have the text `q`, the status and the scope. Any of them may be empty."""
    runs = beyond(Run.objects.order_by("-opened_at", "-id"), before)
    if status:
        runs = runs.filter(status=status)
        if status != Status.COMMITTED:
            runs = runs.exclude(status=Status.COMMITTED)  # The condition of the index `run_by_status`.
    if not q and not scope:
        return _page([Place(*row) for row in runs.values_list(EXACT_TIME, "id")[: limit + 1]], limit)

    scanned, scanned_to = _scan(runs, q, scope)
    unread_since = _unindexed_since(scanned_to)
    if unread_since:
        terms.reader.refresh()
        unread_since = _unindexed_since(scanned_to)
    indexed, indexed_to = _look_up(q, status, scope, before)
    found = _page(sorted(scanned | indexed, reverse=True), limit)
    if scanned_to and indexed_to:
        found.older = found.older or min(scanned_to, indexed_to)
    found.unindexed_since = unread_since
    if q or found.unindexed_since:
        found.scanned_to = scanned_to
    return found


def with_id(text: str) -> QuerySet[Run]:
    """The runs whose id starts with this, or the one whose branch, effect or escalation it names."""
    if not _ID.fullmatch(text := text.lower()):
        return Run.objects.none()
    return Run.objects.filter(id__gte=run_of(text), id__lt=run_of(text) + "~")


def _unindexed_since(scanned_to: Place | None) -> datetime | None:
    since = terms.reader.unread_since()
    return since if since and scanned_to and since < scanned_to.moment else None


def _page(places: list[Place], limit: int) -> Found:
    ids = [place.id for place in places[:limit]]
    runs = Run.objects.in_bulk(ids)
    return Found([runs[name] for name in ids if name in runs], places[limit - 1] if len(places) > limit else None)


def _scan(runs: QuerySet[Run], q: str, scope: str) -> tuple[set[Place], Place | None]:
    """Look for `q` in any part of the newest runs. Returns the matches, and the last run read if more remain."""
    columns = ("id", "scope", "effects_used", "payload_size", "name", "key", "labels")
    newest = list(runs.values_list(EXACT_TIME, *columns)[: SCANNED_RUNS + 1])
    needle = q.casefold()
    matches: set[Place] = set()
    unmatched: dict[str, Place] = {}
    effects = size = 0
    place = stopped_at = None
    for number, (at, run_id, its_scope, its_effects, its_size, name, key, labels) in enumerate(newest):
        effects, size = effects + its_effects, size + its_size
        if place and (number == SCANNED_RUNS or effects > SCANNED_EFFECTS or size > SCANNED_BYTES):
            stopped_at = place
            break
        place = Place(at, run_id)
        if scope and its_scope != scope:
            continue
        if any(needle in text.casefold() for text in (name, key or "", *labels.values())):
            matches.add(place)
        else:
            unmatched[run_id] = place
    escaped = msgspec.json.encode(needle).decode()[1:-1]
    for run_id, tool, keys, args in Effect.objects.filter(run__in=unmatched).values_list("run", "tool", "keys", "args"):
        if escaped in args.casefold() or any(needle in text.casefold() for text in (tool, *keys)):
            matches.add(unmatched[run_id])
    return matches, stopped_at


def _look_up(q: str, status: str, scope: str, before: Place | None) -> tuple[set[Place], Place | None]:
    """Find whole values and ids at any age. Returns the matches, and the last entry read if more remain."""
    entries = beyond(terms.having(q or terms.scope_term(scope)), before, id="run_id")
    places = [Place(*row) for row in entries.values_list(EXACT_TIME, "run_id")[:_LOOKED_UP]]
    ids = Run.objects.filter(id__in=[place.id for place in places]) | with_id(q)
    # Filtering here leaves the planner no other index to prefer.
    matches = {
        Place(at, run_id)
        for at, run_id, its_status, its_scope in ids.values_list(EXACT_TIME, "id", "status", "scope")
        if status in ("", its_status) and scope in ("", its_scope) and (before is None or (at, run_id) < before)
    }
    return matches, places[-1] if len(places) == _LOOKED_UP else None
