"""Plays generated agent programs against private servers on loopback, and exits with 1 if one breaks a promise.

A seed fixes the program, but not its timing or which statements fail.
"""

import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import click

from tests.support import DATABASE, Postgres
from tests.whole_stack.removed_mends import FAULTS, VARIABLE
from tests.whole_stack.runner import play

SEEDS_PER_STACK = 500


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seeds", type=click.IntRange(1), default=1000, help="How many.")
@click.option("--first", type=click.IntRange(0), default=0)
@click.option("--database", type=click.Choice(["postgresql", "sqlite"]), default=DATABASE)
@click.option("--bring-back", type=click.Choice(list(FAULTS)), help="Take the mend of this fault out of the product.")
def main(seeds, first, database, bring_back):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped too.
    began, occurred, failed = time.monotonic(), Counter(), 0
    with Postgres() if database == "postgresql" else nullcontext() as postgres:
        for start in range(first, first + seeds, SEEDS_PER_STACK):
            batch = range(start, min(start + SEEDS_PER_STACK, first + seeds))
            folder = Path(tempfile.mkdtemp(prefix="quiesce-whole-stack-"))
            verdict = play(batch, folder, postgres.new_database() if postgres else "", {VARIABLE: bring_back or ""})
            occurred += verdict.occurred
            failed += len(verdict.violations)
            click.echo(f"{time.monotonic() - began:6.0f} s  {batch.stop - first:,} seeds, {failed} failed")
            if verdict.violations:
                click.echo(verdict.explain())
            else:
                shutil.rmtree(folder)
    for name, count in sorted(occurred.items()):
        click.echo(f"{count:10,}  {name}")
    sys.exit(bool(failed))


main()
