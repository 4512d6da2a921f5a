"""`python -m benchmarks` prints the table of `docs/performance.md`."""

import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import beside_dbos, growth, overheads, waiting
from benchmarks.bench import Bench, Row
from tests.support import Postgres

PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        beside_dbos.throughput,
        beside_dbos.latency,
        growth.large_ledger,
        growth.large_run,
        waiting.slow_undos,
        waiting.one_key,
        growth.memory,
        overheads.start_up,
        overheads.idle,
        overheads.large_arguments,
        overheads.webhooks,
        overheads.bulk_decisions,
        overheads.more_workers,
    )
}


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seconds", type=click.FloatRange(2), default=6, help="How long each round is timed.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="How many rounds a median is taken from.")
@click.option("--effects", type=click.IntRange(400_000), default=1_000_000, help="The size of the large ledger.")
@click.option("--runs", type=click.IntRange(1000), default=100_000, help="How many runs memory is watched over.")
def main(parts: tuple[str, ...], seconds: float, rounds: int, effects: int, runs: int) -> None:
    """Measure all PARTS, or those named, on private servers. Exits with 1 if a target is missed."""
    click.echo(f"{os.cpu_count()} cores, Python {platform.python_version()}, DBOS {version('dbos')}\n")
    click.echo("| Measure | Result | Target | Detail |\n| --- | --- | --- | --- |")
    missed = False
    with Postgres(durable=True) as postgres, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(postgres, Path(scratch), seconds, rounds, effects, runs)
        for part in parts or PARTS:
            for row in list(PARTS[part](bench)):
                missed |= row.met is False
                target = f"{row.must}{': MISSED' * (row.met is False)}"
                click.echo(f"| {row.measure} | {row.result} | {target} | {row.detail} |")
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
