"""A run as lanes over time. A small run has a row for each effect; a large one has each lane's effects merged."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from django.db.models import ExpressionWrapper, F, FloatField
from django.utils.safestring import SafeString

from effects.core.words import BranchStatus, Fate, Outcome
from effects.models import Branch, Compensation, Event, Run
from effects.store import uptime
from escalations.runs.states import TONES, effects_of
from escalations.runs.timeline import Timeline

DETAILED_UP_TO = 40
ROW_HEIGHT = 30
_STRIP_HEIGHT = 9
_MERGED_LANES = 16
_TOUCHING = 2.0  # Strokes closer than this percentage are drawn as one.
_STAYS = frozenset({Fate.STANDING, Fate.STRAY, Fate.KEPT, Fate.LEFTOVER, Fate.CORRECTED})
_LAYERS = ("queued", "doubt", "landed", "undo", "call", "share")
_RANK = {state: rank for rank, state in enumerate(TONES)}


class Mark(NamedTuple):
    """One effect in one lane. A span with no end reaches the right edge."""

    effect_id: str
    tool: str
    state: str
    spans: list[tuple[str, float, float | None]]


class Stroke(NamedTuple):
    kind: str
    tone: str
    x1: float
    x2: float
    y: float

    @property
    def svg(self) -> SafeString:
        """Made here, since a template takes ten times as long over thousands of them. It holds no user's text."""
        if self.kind == "share":
            return SafeString(f'<circle class="share" cx="{self.x1}%" cy="{self.y}" r="4"/>')
        return SafeString(
            f'<line class="{self.kind} {self.tone}" x1="{self.x1}%" x2="{self.x2}%" y1="{self.y}" y2="{self.y}"/>'
        )


class Row(NamedTuple):
    mark: Mark
    key: str
    tone: str
    strokes: list[Stroke]


@dataclass
class Lane:
    branch: Branch
    height: int = ROW_HEIGHT
    strokes: list[Stroke] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    counts: list[tuple[str, str, int]] = field(default_factory=list)


@dataclass
class Picture:
    lanes: list[Lane]
    timeline: Timeline
    detailed: bool
    decided_x: float | None
    counts: list[tuple[str, str, int]]
    """The run's effects, as state, tone and how many."""
    unfolded: int
    """The lanes after so many are behind a disclosure."""


def _seconds(*columns: str) -> list[Any]:
    """Making a `datetime` of each would take most of a large picture's time."""
    return [ExpressionWrapper(F(column), output_field=FloatField()) for column in columns]


def draw(run: Run, branches: list[Branch]) -> Picture:
    marks, states = _marks(run, branches)
    lives = {b.id: (b.opened_at.timestamp(), b.closed_at and b.closed_at.timestamp()) for b in branches}
    decided_at = run.decided_at and run.decided_at.timestamp()
    moments = [
        run.opened_at.timestamp(),
        decided_at,
        run.ended_at.timestamp() if run.ended_at else uptime.database_time(),
    ]
    moments += (at for life in lives.values() for at in life)
    moments += (at for lane in marks.values() for mark in lane for span in mark.spans for at in span[1:])
    timeline = Timeline(at for at in moments if at)

    detailed = len(branches) + sum(map(len, marks.values())) <= DETAILED_UP_TO
    keys = dict(effects_of(run).values_list("id", "keys")[:DETAILED_UP_TO])
    lanes = []
    for branch in branches:
        lane, its_marks = Lane(branch), marks[branch.id]
        if detailed:
            for mark in its_marks:
                strokes = _strokes([mark], timeline, ROW_HEIGHT / 2)
                lane.rows.append(Row(mark, ", ".join(keys.get(mark.effect_id, ())), TONES[mark.state], strokes))
        else:
            lane.counts = _counted(Counter(mark.state for mark in its_marks))
            lane.height += _STRIP_HEIGHT * max(len(lane.counts) - 1, 0)
            for strip, (state, _, _) in enumerate(lane.counts):
                alike = [mark for mark in its_marks if mark.state == state]
                lane.strokes += _strokes(alike, timeline, ROW_HEIGHT / 2 + strip * _STRIP_HEIGHT)
        opened_at, closed_at = lives[branch.id]
        end = timeline.x(closed_at) if closed_at else 100
        lane.strokes.insert(0, Stroke("life", "plain", timeline.x(opened_at), end, ROW_HEIGHT / 2))
        lanes.append(lane)
    if not detailed:
        lanes.sort(key=_attention)
    decided_x = timeline.x(decided_at) if decided_at else None
    return Picture(lanes, timeline, detailed, decided_x, _counted(states), len(lanes) if detailed else _MERGED_LANES)


def _attention(lane: Lane) -> tuple[bool, int]:
    troubles = (_RANK[state] for state, tone, _ in lane.counts if tone in ("bad", "warn"))
    return lane.branch.status != BranchStatus.WON, min(troubles, default=len(_RANK))


def _counted(states: Counter[str]) -> list[tuple[str, str, int]]:
    return [(state, TONES[state], states[state]) for state in sorted(states, key=_RANK.__getitem__)]


def _marks(run: Run, branches: list[Branch]) -> tuple[defaultdict[str, list[Mark]], Counter[str]]:
    undos = dict(Compensation.objects.filter(run=run).values_list("effect", *_seconds("started_at")))
    columns = ("id", "branch", "tool", "state", "fate", "outcome", *_seconds("created_at", "issued_at", "resolved_at"))
    marks: defaultdict[str, list[Mark]] = defaultdict(list)
    tools: dict[str, str] = {}
    states: Counter[str] = Counter()
    for name, branch, tool, state, fate, outcome, created, issued, resolved in effects_of(run).values_list(*columns):
        spans: list[tuple[str, float, float | None]] = []
        if issued is None or issued - created > 1e-4:
            spans.append(("queued", created, issued or resolved))
        if issued is not None:
            spans.append(("call", issued, issued))
            if outcome in (Outcome.ISSUED_OK, Outcome.ISSUED_UNKNOWN):
                kind = "landed" if outcome == Outcome.ISSUED_OK else "doubt"
                spans.append((kind, issued, None if fate in _STAYS else resolved))
        if (undo_began := undos.get(name)) and state in ("undone", "undoing"):
            spans.append(("undo", undo_began, resolved))
        if fate == Fate.SHARED:
            spans.append(("share", resolved, resolved))
        marks[branch].append(Mark(name, tool, state, spans))
        tools[name] = tool
        states[state] += 1

    ids = {branch.name: branch.id for branch in branches}
    shares = Event.objects.filter(run=run, type="effect.shared").values_list("subject", "data", *_seconds("at"))
    sharers = set()
    for name, data, at in shares:
        # An open run may have grown since the queries above.
        if name in tools and (sharer := ids.get(msgspec.json.decode(data)["branch"])):
            marks[sharer].append(Mark(name, tools[name], "shared", [("share", at, at)]))
            sharers.add(sharer)
    for sharer in sharers:
        marks[sharer].sort(key=lambda mark: mark.spans[0][1])
    return marks, states


def _strokes(marks: list[Mark], timeline: Timeline, y: float) -> list[Stroke]:
    """The marks are all in one state."""
    layers: dict[str, list[tuple[float, float]]] = {kind: [] for kind in _LAYERS}
    for mark in marks:
        for kind, start, end in mark.spans:
            layers[kind].append((timeline.x(start), 100 if end is None else timeline.x(end)))
    strokes: list[Stroke] = []
    for kind, spans in layers.items():
        merged: list[list[float]] = []
        for x1, x2 in sorted(spans):
            # A share is a ring, which cannot stretch.
            if merged and x1 <= merged[-1][0 if kind == "share" else 1] + _TOUCHING:
                merged[-1][1] = max(merged[-1][1], x2)
            else:
                merged.append([x1, x2])
        strokes += (Stroke(kind, TONES[marks[0].state], x1, x2, y) for x1, x2 in merged)
    return strokes
