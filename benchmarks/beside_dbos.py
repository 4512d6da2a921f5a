"""Throughput and latency beside DBOS. The two take turns, and each figure is the median round."""

from collections.abc import Iterator, Sequence

from benchmarks import agents, peer
from benchmarks.bench import Bench, Row, apart, at_least, at_most
from benchmarks.load import Timing

_TRIAL_SECONDS = 3


def median(timings: Sequence[Timing]) -> Timing:
    return sorted(timings)[len(timings) // 2]


def rate(timings: Sequence[Timing]) -> str:
    middle = median(timings)
    spread = f"{min(timings).per_second:.0f} to {max(timings).per_second:.0f}"
    return f"{middle.per_second:.0f} runs/s ({spread}; {middle.percentiles})"


def throughput(bench: Bench) -> Iterator[Row]:
    yield from _throughput(bench, "PostgreSQL", None, bench.postgres.new_database())
    yield from _throughput(bench, "SQLite", "", f"sqlite:///{bench.folder()}/dbos.sqlite3")


def _throughput(bench: Bench, database: str, our_url: str | None, peer_url: str) -> Iterator[Row]:
    best = max(peer.SETTINGS, key=lambda setting: apart(peer.measure, peer_url, setting, _TRIAL_SECONDS).workflow)
    theirs: list[Timing] = []
    ours: dict[str, list[agents.Load]] = {"threads": [], "asyncio": []}
    with bench.ledger(our_url) as stack:
        for _ in range(bench.rounds):
            theirs.append(apart(peer.measure, peer_url, best, bench.seconds).workflow)
            for how, loads in ours.items():
                before = bench.cpu_seconds(stack)
                loads.append(apart(agents.under_load, stack.url, stack.agent_token, bench.seconds, how == "asyncio"))
        used = {part: seconds - before[part] for part, seconds in bench.cpu_seconds(stack).items()}
    for how, loads in ours.items():
        timings = [load.timing for load in loads]
        ratio = median(timings).per_second / median(theirs).per_second
        detail = f"{rate(timings)} against {rate(theirs)} at its best, {best}"
        yield at_least(f"Runs a second from {how}, {database}", ratio, 2, detail)
    last = ours["asyncio"][-1]
    each = {part: seconds / last.runs * 1000 for part, seconds in {"agent": last.cpu_seconds, **used}.items()}
    shares = ", ".join(f"{part} {ms:.2f}" for part, ms in each.items() if ms >= 0.01)
    yield Row(f"CPU a run from asyncio, {database}", f"{sum(each.values()):.1f} ms", detail=shares)


def latency(bench: Bench) -> Iterator[Row]:
    peer_url = bench.postgres.new_database()
    with bench.ledger() as stack:
        rounds = [
            (
                *apart(peer.measure, peer_url, peer.ALONE, bench.seconds / 2),
                apart(agents.calls_alone, stack.url, stack.agent_token, 1000),
                apart(agents.selections_alone, stack.url, stack.agent_token, 100),
            )
            for _ in range(bench.rounds)
        ]
    workflow, step, call, selection = map(median, zip(*rounds, strict=True))
    for measure, ours, theirs in (
        ("Time added to an eager call, over a DBOS step", call, step),
        ("From select to committed, over a DBOS workflow", selection, workflow),
    ):
        yield at_most(measure, ours.p50_ms / theirs.p50_ms, 3, f"{ours.percentiles} against {theirs.percentiles}")
