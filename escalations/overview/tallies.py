"""Counting events into tallies by the minute, hour and day. The database does the grouping."""

import json
from collections import defaultdict
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Max, Q

from effects.core.words import Fate, Finding, Outcome, Step
from effects.store import uptime
from escalations.models.insight import Contention, Tally
from escalations.overview.figures import ALL_TIME, KEPT_FOR, MINUTE, UNDO_BOUNDS, Figures
from escalations.overview.following import IN_SPAN, Reader, Save, Span, events_with, rows

CONTENTIONS_KEPT = 500
_BUSY = " is in use by "
# A late outcome escalates and reopens a run, which then ends again. It is counted once, as it first ended.
_FIRST_ENDING = """event.type = 'run.finished' AND CASE
    WHEN (SELECT count(*) FROM effects_escalation WHERE run_id = event.run_id) > 0
    THEN 0 = (
        SELECT count(*) FROM effects_event earlier
        WHERE earlier.run_id = event.run_id AND earlier.type = 'run.finished' AND earlier.id < event.id
    ) ELSE true END"""

ByMinute = defaultdict[int, Figures]


class _Ending(msgspec.Struct):
    status: str


def _minute() -> str:
    return f"floor(event.at / {MINUTE})" if connection.vendor == "postgresql" else f"CAST(event.at / {MINUTE} AS int)"


def _bump(counts: dict[str, int], key: str, count: int = 1) -> None:
    counts[key] = counts.get(key, 0) + count


def _count_endings(span: Span, minutes: ByMinute) -> None:
    decode = msgspec.json.Decoder(_Ending).decode
    for at, data in rows(f"SELECT at, data FROM effects_event event WHERE {IN_SPAN} AND {_FIRST_ENDING}", span):
        _bump(minutes[int(at // MINUTE)].endings, decode(data).status)


def _count_effects(span: Span, minutes: ByMinute, total: Figures) -> None:
    bounds = " ".join(f"WHEN latency <= {bound} THEN '{bound}'" for bound in UNDO_BOUNDS)
    sql = f"""
        WITH ended AS MATERIALIZED (
            SELECT {_minute()} AS minute, effect.tool, effect.outcome, effect.fate,
                CASE WHEN effect.fate = 'undone'
                THEN effect.resolved_at - (SELECT closed_at FROM effects_branch WHERE id = effect.branch_id)
                END AS latency
            FROM {events_with("effect", "run_id", "run_id")}
            WHERE {IN_SPAN} AND {_FIRST_ENDING}
        )
        SELECT minute, tool, outcome, fate, CASE {bounds} ELSE '+Inf' END, count(*), sum(latency)
        FROM ended GROUP BY 1, 2, 3, 4, 5
    """
    for minute, tool, outcome, fate, bound, count, seconds in rows(sql, span):
        minutes[int(minute)].effects += count
        _bump(total.effects_by_tool, f"{outcome} {fate} {tool}", count)
        if fate == Fate.UNDONE:
            _bump(total.undo_latency, bound, count)
            total.undo_seconds += seconds or 0


def _count_the_rest(span: Span, minutes: ByMinute) -> list[Contention]:
    """All in one scan, since these events are few or alike. Returns the calls that found their key busy."""
    sql = f"""
        SELECT max(at), type, data, CASE type
            WHEN 'effect.staged' THEN (SELECT scope FROM effects_run WHERE id = event.run_id)
        END, CASE type
            WHEN 'escalation.resolved' THEN (
                SELECT max(opened_at) FROM effects_escalation
                WHERE run_id = event.run_id AND effect_id = event.subject AND opened_at <= event.at
            )
        END, count(*)
        FROM effects_event event
        WHERE {IN_SPAN} AND (
            type IN ('undo.reported', 'undo.refused', 'effect.checked', 'budget.refused')
            OR type IN ('escalation.opened', 'escalation.resolved')
            OR type = 'effect.staged' AND data LIKE %s
        )
        GROUP BY {_minute()}, 2, 3, 4, 5 ORDER BY 1
    """
    contentions = []
    for at, kind, data, scope, opened_at, count in rows(sql, (*span, f"%{_BUSY}%")):
        figures = minutes[int(at // MINUTE)]
        match kind, json.loads(data):
            case "budget.refused", {"budget": budget, "tool": tool}:
                figures.refusals += count
                _bump(figures.refusals_by_tool, f"{budget} {tool}", count)
            case "undo.reported", {"outcome": outcome}:
                _bump(figures.undos, "done" if outcome == Outcome.ISSUED_OK else "failed", count)
            # An undo that its own check stops is never reported.
            case ("undo.refused", _) | ("effect.checked", {"step": Step.UNDO, "finding": Finding.CHANGED}):
                _bump(figures.undos, "refused", count)
            case "effect.checked", {"step": Step.UNDO, "finding": None}:
                _bump(figures.undos, "failed", count)
            case "escalation.opened", _:
                figures.opened += count
            case "escalation.resolved", _ if opened_at is not None:
                figures.add(Figures(resolved=1, resolving_seconds=at - opened_at, longest_open_since=opened_at))
            case "effect.staged", {"reason": reason}:
                contentions.append(Contention(scope=scope or "", key=reason.rpartition(_BUSY)[0], at=at, calls=count))
    return contentions[-CONTENTIONS_KEPT:]


def _read(span: Span, state: dict[str, Any]) -> Save:
    minutes: ByMinute = defaultdict(Figures)
    total = Figures()
    _count_endings(span, minutes)
    _count_effects(span, minutes, total)
    contentions = _count_the_rest(span, minutes)

    now = uptime.database_time()
    news: defaultdict[tuple[int, int], Figures] = defaultdict(Figures, {(ALL_TIME, 0): total})
    for minute, figures in minutes.items():
        at = minute * MINUTE
        total.add(figures)
        for width, kept_for in KEPT_FOR.items():
            if at > now - kept_for:
                news[width, at - at % width].add(figures)

    def save() -> None:
        for stored in Tally.objects.filter(pk__in=list(news)):
            news[stored.width, stored.start].add(Figures.parse(stored.figures))
        Tally.objects.bulk_create(
            [Tally(pk=key, figures=msgspec.json.encode(figures).decode()) for key, figures in news.items()],
            update_conflicts=True,
            unique_fields=["width", "start"],
            update_fields=["figures"],
        )
        expired = (Q(width=width, start__lt=now - kept_for) for width, kept_for in KEPT_FOR.items())
        Tally.objects.filter(Q(*expired, _connector=Q.OR)).delete()
        if contentions:
            Contention.objects.bulk_create(contentions)
            newest = Contention.objects.aggregate(id=Max("id"))["id"]
            Contention.objects.filter(id__lte=newest - CONTENTIONS_KEPT).delete()

    return save


reader = Reader("tallies", _read)
sweep = reader.sweep


def all_time() -> Figures:
    stored = Tally.objects.filter(width=ALL_TIME).first()
    return Figures.parse(stored.figures) if stored else Figures()
