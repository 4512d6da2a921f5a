"""Costs that have no target: imports, start-up, idling, large arguments, webhooks, bulk decisions and more workers."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks import agents, bulk, deliveries
from benchmarks.bench import Bench, Row, apart

_TIME_THE_IMPORT = "import time; began = time.perf_counter(); import effects; print(time.perf_counter() - began)"


def start_up(bench: Bench) -> Iterator[Row]:
    imports = [float(subprocess.check_output([sys.executable, "-c", _TIME_THE_IMPORT])) for _ in range(5)]
    yield Row("import effects", f"{statistics.median(imports) * 1000:.0f} ms")

    began = time.perf_counter()
    with bench.ledger("") as stack:
        first = time.perf_counter() - began
        stack.stop()
        began = time.perf_counter()
        stack.start()
        again = time.perf_counter() - began
    yield Row("quiesce up, until ready", f"{again:.1f} s", detail=f"{first:.1f} s the first time, with migrations")


def idle(bench: Bench) -> Iterator[Row]:
    for name, url, redis in (("PostgreSQL and Redis", None, True), ("SQLite and no Redis", "", False)):
        with bench.ledger(url, redis=redis) as stack:
            time.sleep(3)
            before = bench.cpu_seconds(stack)
            time.sleep(bench.seconds)
            shares = {part: (used - before[part]) / bench.seconds for part, used in bench.cpu_seconds(stack).items()}
        detail = ", ".join(f"{part} {share:.1%}" for part, share in shares.items() if share > 0.001)
        yield Row(f"Idle, with {name}", f"{sum(shares.values()):.1%} of a core", detail=detail)


def large_arguments(bench: Bench) -> Iterator[Row]:
    with bench.ledger() as stack:
        for size, calls in ((10_000, 300), (1_000_000, 50)):
            timing = apart(agents.calls_alone, stack.url, stack.agent_token, calls, size)
            yield Row(f"A call with {size:,} bytes of arguments", f"{timing.p50_ms:.1f} ms", detail=timing.percentiles)


def webhooks(bench: Bench) -> Iterator[Row]:
    figures = apart(deliveries.measure, bench.postgres.new_database(), samples=50)
    for event, timing in (("escalation.opened", figures.warning), ("run.finished", figures.routine)):
        yield Row(f"From {event} to its receiver", f"{timing.p50_ms:.0f} ms", detail=timing.percentiles)
    detail = f"{figures.worker_cpu_ms:.2f} ms of the worker's CPU each"
    yield Row("Webhooks a second, from a backlog", f"{figures.per_second:,.0f}", detail=detail)


def bulk_decisions(bench: Bench) -> Iterator[Row]:
    decided = bench.in_django(bench.postgres.new_database(), bulk.measure)
    detail = ", ".join(f"{each.action} {each.ms:.0f} ms and {each.queries} queries" for each in decided)
    yield Row("Deciding 300 of 10,000 cases at once", f"{max(each.ms for each in decided):.0f} ms", detail=detail)


def more_workers(bench: Bench) -> Iterator[Row]:
    for workers in (1, 2):
        with bench.ledger(workers=workers) as stack:
            timing = apart(agents.under_load, stack.url, stack.agent_token, bench.seconds).timing
        yield Row(f"Runs a second with --workers {workers}", f"{timing.per_second:.0f}", detail=timing.percentiles)
