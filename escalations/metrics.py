"""`/metrics`, for Prometheus. Every figure comes from the database, so each web process gives the same answer."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from effects.api.auth import Bearer
from effects.core.words import ENDINGS
from effects.models import Role
from effects.store import uptime
from escalations.overview import present, tallies
from escalations.overview.figures import UNDO_BOUNDS
from escalations.overview.workforce import Workforce
from escalations.webhooks.queries import with_backlog


class LedgerCollector(Collector):
    def collect(self) -> Iterable[Metric]:
        tallies.reader.refresh()
        return [*_counters(), *_open_work(), *_workforce(), *_webhooks()]


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    token = Bearer()(request)
    if token is None:
        return _refusal(401, "Send a viewer's token as a bearer token. `quiesce token add` makes one.")
    if token.role not in (Role.VIEWER, Role.OPERATOR) or token.scope is not None:
        return _refusal(403, "Metrics cover the whole ledger, so they take a viewer's token that has no scope.")
    return HttpResponse(generate_latest(LedgerCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _refusal(status: int, message: str) -> HttpResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return HttpResponse(f"{message}\n", "text/plain", status, headers=headers)


def _counter(name: str, meaning: str, values: Mapping[Any, float] | float, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"quiesce_{name}", meaning, labels=labels), values, len(labels))


def _gauge(name: str, meaning: str, values: Mapping[Any, float] | float, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"quiesce_{name}", meaning, labels=labels), values, len(labels))


def _filled(
    family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Any, float] | float, labels: int
) -> Metric:
    """A key holds its labels' values, joined by spaces as in `Figures`."""
    for key, value in sorted(values.items()) if isinstance(values, Mapping) else [("", values)]:
        family.add_metric(str(key).split(" ", labels - 1)[:labels], value)
    return family


def _age(since: datetime | None) -> float:
    return max((uptime.now() - since).total_seconds(), 0) if since else 0


def _counters() -> Iterator[Metric]:
    total = tallies.all_time()
    # Prometheus sees no increase in a series that is born at 1, so those that alerts watch start at 0.
    endings = dict.fromkeys(map(str, ENDINGS), 0) | total.endings
    undos = dict.fromkeys(("done", "refused", "failed"), 0) | total.undos
    budgets = dict.fromkeys(("max_effects", "max_branch_effects", "max_irreversible"), 0)
    for budget_and_tool, count in total.refusals_by_tool.items():
        budgets[budget_and_tool.partition(" ")[0]] += count
    yield _counter("runs", "Runs that have ended.", endings, "status")
    yield _counter("effects", "Effects of runs that have ended.", total.effects_by_tool, "outcome", "fate", "tool")
    yield _counter("budget_refusals", "Calls refused because a budget was used up.", budgets, "budget")
    yield _counter("undo_attempts", "Attempts to undo an effect.", undos, "result")
    yield _counter("escalations_opened", "Escalations opened.", total.opened)
    yield _counter("escalations_resolved", "Escalations resolved.", total.resolved)
    bounds = [*map(str, UNDO_BOUNDS), "+Inf"]
    yield HistogramMetricFamily(
        "quiesce_undo_latency_seconds",
        "From a branch's loss until its effect was undone, for runs that have ended.",
        buckets=list(zip(bounds, accumulate(total.undo_latency.get(bound, 0) for bound in bounds), strict=True)),
        sum_value=total.undo_seconds,
    )
    yield _gauge("counter_lag_seconds", "How far the counters are behind.", _age(tallies.reader.unread_since()))


def _open_work() -> Iterator[Metric]:
    queue = present.queue()
    yield _gauge("open_escalations", "Escalations that are open.", queue.size)
    yield _gauge("oldest_escalation_age_seconds", "The age of the oldest open escalation, or 0.", _age(queue.oldest))
    yield _gauge("runs_under_way", "Runs that are neither ended nor escalated.", present.runs_under_way(), "status")


def _workforce() -> Iterator[Metric]:
    workforce = Workforce.now()
    tools = workforce.tools()
    paused = {control.name: control.paused for control in (workforce.everything, *(tool.control for tool in tools))}
    due = {tool.name: _age(tool.backlog and tool.backlog.since) for tool in tools}
    yield _gauge("workers", "Workers that are alive.", len(workforce.workers))
    yield _gauge("tool_paused", "1 if the tool is paused. The tool * is every tool.", paused, "tool")
    yield _gauge("oldest_due_step_age_seconds", "How long a step has waited for a worker, or 0.", due, "tool")


def _webhooks() -> Iterator[Metric]:
    endpoints: list[Any] = list(with_backlog().prefetch_related(None))
    pending, failed = ({e.id: getattr(e, status) for e in endpoints} for status in ("pending", "failed"))
    yield _gauge("webhook_backlog", "Deliveries that are still to be sent.", pending, "endpoint")
    yield _gauge("webhook_failed_deliveries", "Deliveries that used up their retries.", failed, "endpoint")
