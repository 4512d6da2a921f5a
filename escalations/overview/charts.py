"""The overview's figures over time, and their bars."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from django.utils.safestring import SafeString

from effects.store import uptime
from escalations.cases.story import counted
from escalations.models.insight import Tally
from escalations.overview.figures import DAY, HOUR, MINUTE, Figures
from escalations.runs.timeline import elapsed, round_span, round_step


class Period(NamedTuple):
    label: str
    width: int
    bars: int
    time_format: str


PERIODS = {
    "hour": Period("Last hour", MINUTE, 60, "%H:%M"),
    "day": Period("24 hours", HOUR, 24, "%a %H:%M"),
    "month": Period("30 days", DAY, 30, "%d %b"),
}
_ENDINGS = {"committed": "good", "aborted": "plain", "corrected": "info", "partial": "bad"}
_UNDOS = {"done": "good", "refused": "warn", "failed": "bad"}


class Series(NamedTuple):
    name: str
    tone: str
    values: Sequence[float | None]


def _number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


@dataclass
class Chart:
    title: str
    headline: str
    note: str
    times: list[str]
    series: list[Series]
    show: Callable[[float], str] = _number
    unit: str = ""
    """What the bars count, where the headline is something else."""

    def __post_init__(self) -> None:
        self.columns = list(zip(*(series.values for series in self.series), strict=True))
        highest = max(sum(filter(None, column)) for column in self.columns)
        self.empty = not highest
        self.top = (round_span if self.show is elapsed else round_step)(highest or 1)
        self.top_label = f"{self.show(self.top)} {self.unit}".rstrip()

    @property
    def legend(self) -> list[tuple[str, str, str]]:
        stacked = [series for series in self.series if series.name and any(series.values)]
        return [(series.name, series.tone, self.show(sum(filter(None, series.values)))) for series in stacked]

    @property
    def svg(self) -> SafeString:
        """Bars in a box of one unit a column by 100, each with its figures as a tooltip. It holds no user's text."""
        bars = []
        for x, (when, column) in enumerate(zip(self.times, self.columns, strict=True)):
            y, parts, shapes = 100.0, [], ""
            for series, value in zip(self.series, column, strict=True):
                if value:
                    height = max(100 * value / self.top, 1.5)  # One failure in a million must still show.
                    y -= height
                    shapes += f'<rect class="{series.tone}" x="{x}.12" y="{y:.1f}" width=".76" height="{height:.1f}"/>'
                    parts.append(f"{self.show(value)} {series.name}".rstrip())
            tooltip = f"<title>{when} UTC: {', '.join(parts) or 'none'}</title>"
            bars.append(f'<g>{tooltip}<rect class="column" x="{x}" width="1" height="100"/>{shapes}</g>')
        return SafeString("".join(bars))


class Trends(NamedTuple):
    since: float
    total: Figures
    charts: list[Chart]


def trends(period: Period, oldest_open: datetime | None) -> Trends:
    now, width = uptime.database_time(), period.width
    starts = [(int(now // width) - back) * width for back in reversed(range(period.bars))]
    stored = dict(Tally.objects.filter(width=width, start__gte=starts[0]).values_list("start", "figures"))
    spans = [Figures.parse(stored.get(start, "{}")) for start in starts]
    total = Figures.sum(spans)
    times = [datetime.fromtimestamp(start, UTC).strftime(period.time_format) for start in starts]
    ends = [min(start + width, now) for start in starts]
    ages = queue_ages(spans, ends, oldest_open.timestamp() if oldest_open else None)

    def single(values: Sequence[float | None], tone: str = "accent") -> list[Series]:
        return [Series("", tone, values)]

    def shown(value: float | None, show: Callable[[float], str]) -> str:
        return "" if value is None else show(value)

    endings = [Series(name, tone, [s.endings.get(name) for s in spans]) for name, tone in _ENDINGS.items()]
    undos = [Series(name, tone, [s.undos.get(name) for s in spans]) for name, tone in _UNDOS.items()]
    charts = [
        Chart("Endings", _number(total.runs), "runs ended", times, endings),
        Chart("Undo success", shown(total.undo_success, _percentage), "of attempts", times, undos, unit="tried"),
        Chart(
            "Effects a run",
            shown(total.effects_a_run, _number),
            "on average",
            times,
            single([span.effects_a_run for span in spans]),
        ),
        Chart("Queue age", shown(ages[-1], elapsed), "for the oldest open case", times, single(ages), elapsed),
        Chart(
            "Time to resolve",
            shown(total.time_to_resolve, elapsed),
            f"on average, over {counted(total.resolved, 'case')}",
            times,
            single([span.time_to_resolve for span in spans]),
            elapsed,
        ),
        Chart("Budget refusals", _number(total.refusals), "calls refused", times, single([s.refusals for s in spans])),
    ]
    return Trends(starts[0], total, charts)


def queue_ages(spans: list[Figures], ends: list[float], oldest_open: float | None) -> list[float | None]:
    """The age of the oldest open escalation at each span's end: it is open still, or was resolved in a later span."""
    ages = []
    for span, end in zip(reversed(spans), reversed(ends), strict=True):
        ages.append(end - oldest_open if oldest_open and oldest_open <= end else None)
        oldest_open = min(filter(None, (oldest_open, span.longest_open_since)), default=None)
    return ages[::-1]


def _percentage(share: float) -> str:
    return f"{_number(int(share * 1000) / 10)}%"  # Rounded down, so that 100% means all.
