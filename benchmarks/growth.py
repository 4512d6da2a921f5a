"""Whether cost stays flat as the ledger, a run, and a process's life grow."""

from collections.abc import Iterator

from benchmarks import agents, pages
from benchmarks.bench import Bench, Row, apart, at_least, at_most
from benchmarks.beside_dbos import median, rate
from benchmarks.load import Timing

_MOST_MEGABYTES = 200
_MOST_GROWTH = 1.1


def large_ledger(bench: Bench) -> Iterator[Row]:
    full_url = bench.postgres.new_database()
    reads = bench.in_django(full_url, pages.measure, bench.effects, bench.effects // 100)
    worst, slowest = max(reads, key=lambda read: read.ratio), max(reads, key=lambda read: read.large_ms)
    varying = [read.name for read in reads if read.large_queries > read.small_queries]
    row = at_most(
        f"Worst of {len(reads)} pages and reads at {bench.effects:,} effects",
        worst.ratio,
        2,
        f"{worst.name}: {worst.small_ms:.1f} to {worst.large_ms:.1f} ms. Slowest, {slowest.name}: "
        f"{slowest.large_ms:.1f} ms. More queries: {', '.join(varying) or 'none'}",
    )
    yield row._replace(met=row.met and not varying)

    empty: list[Timing] = []
    full: list[Timing] = []
    for _ in range(bench.rounds):
        for timings, url in ((empty, None), (full, full_url)):
            with bench.ledger(url) as stack:
                timings.append(apart(agents.under_load, stack.url, stack.agent_token, bench.seconds).timing)
    ratio = median(full).per_second / median(empty).per_second
    detail = f"{rate(full)} against {rate(empty)}"
    yield at_least(f"Throughput at {bench.effects:,} effects, over an empty ledger", ratio, 0.9, detail)


def large_run(bench: Bench) -> Iterator[Row]:
    with bench.ledger() as stack:
        small = apart(agents.seconds_an_effect, stack.url, stack.agent_token, 10, 10, 20)
        large = apart(agents.seconds_an_effect, stack.url, stack.agent_token, 100, 100, 1)
    detail = " against ".join(
        f"{calls * 1000:.2f} ms to call, {undos * 1000:.2f} to reconcile" for calls, undos in (large, small)
    )
    yield at_most("Time an effect in a run of 10,000, over a run of 100", sum(large) / sum(small), 2, detail)


def memory(bench: Bench) -> Iterator[Row]:
    with bench.ledger() as stack:
        pids = {part: processes[-1].pid for part, processes in bench.processes(stack).items()}
        sizes = apart(agents.memory_over, stack.url, stack.agent_token, bench.runs, pids)
    largest = max(map(max, sizes.values()))
    flat = all(each[-1] <= each[1] * _MOST_GROWTH for each in sizes.values())
    detail = ", ".join(f"{part} {each[1]:.0f} to {each[-1]:.0f}" for part, each in sizes.items())
    yield Row(
        f"Memory of the largest process over {bench.runs:,} runs",
        f"{largest:.0f} MB",
        f"flat, under {_MOST_MEGABYTES} MB",
        flat and largest < _MOST_MEGABYTES,
        f"From a fifth of the way to the end: {detail}",
    )
