"""The chaos command. It starts private servers on loopback, and exits with 1 if the service's log shows a fault."""

import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.chaos.storm import Options, storm

DEFAULTS = Options()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--runs", type=click.IntRange(1), default=DEFAULTS.runs, help="At least this many.")
@click.option("--faults", type=click.IntRange(0), default=DEFAULTS.faults)
@click.option("--seed", default=DEFAULTS.seed, help="It fixes the requests and the faults, but not their timing.")
@click.option("--database", type=click.Choice(["postgresql", "sqlite"]), default=DEFAULTS.database)
@click.option("--heartbeat", type=click.FloatRange(1), default=DEFAULTS.heartbeat, help="Its timeout, in seconds.")
@click.option("--settle", type=click.FloatRange(2), default=DEFAULTS.settle, help="Pauses last up to half of it.")
def main(**options):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped too.
    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="quiesce-chaos-"))
    click.echo(f"The processes' logs are in {folder}.")
    verdict = storm(Options(**options), folder, lambda text: click.echo(f"{time.monotonic() - began:6.0f} s  {text}"))
    for title, counts in {
        "Runs": verdict.endings,
        "Faults": verdict.faults,
        "Changes in the service's log": Counter(entry.op for entry in verdict.log),
        "Violations": Counter(violation.kind for violation in verdict.violations),
    }.items():
        click.echo(f"{title}: {counts.total():,}")
        for name, count in counts.most_common():
            click.echo(f"  {count:8,}  {name}")
    for violation in verdict.violations[:20]:
        click.echo(f"Request {violation.request}: {violation.kind}: {violation.detail}")
        for entry in verdict.log:
            if entry.request == violation.request:
                click.echo(f"    {entry.op} {entry.effect} {entry.call}")
    sys.exit(bool(verdict.violations))


main()
