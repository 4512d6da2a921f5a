"""Races recorded agent trials against a reservation service, with and without Quiesce, and counts wrong effects.

    python examples/airline_replay.py airline-trials.jsonl

It starts the service and a throwaway ledger, and stops them again. README.md describes the file.
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click
from airline import races, service, tools, trials
from airline.judge import Verdict, judge

from effects import Ledger

TASKS_AT_ONCE = 4


class Row(NamedTuple):
    task: trials.Task
    unprotected: Verdict
    protected: Verdict
    ending: races.Ending

    @property
    def as_promised(self) -> bool:
        return self.protected.exact and self.ending.status == ("committed" if self.task.winner else "aborted")


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(file: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        tasks = trials.load(file)
    except trials.BadTrials as error:
        raise click.ClickException(str(error)) from error

    click.echo(f"Racing {sum(len(task.trials) for task in tasks)} trials of {len(tasks)} tasks, unprotected.")
    with airline_service() as unprotected, task_pool() as pool:
        list(pool.map(races.race_unprotected, tasks))

    click.echo("Starting a ledger, to race them again through Quiesce.")
    with airline_service() as protected, throwaway_ledger() as (url, token), task_pool() as pool:
        ledger = Ledger(url, token)
        endings = []
        for task, ending in zip(
            tasks, pool.map(lambda task: races.race_protected(task, url, token, ledger), tasks), strict=True
        ):
            endings.append(ending)
            winner = f"trial {task.winner.trial} wins" if task.winner else "no winner"
            click.echo(f"  {len(endings):>3}/{len(tasks)}  task {task.number:<3} {winner:<13} {ending.status}")

    # Judged last, with the workers stopped, so that a write that came after its run's ending would count too.
    rows = [
        Row(task, judge(task, unprotected.holdings(task.number)), judge(task, protected.holdings(task.number)), ending)
        for task, ending in zip(tasks, endings, strict=True)
    ]
    summarise(rows)
    if broken := [row for row in rows if not row.as_promised]:
        raise click.ClickException(
            "\n".join(f"Task {r.task.number} is {r.ending.status}: {r.protected}" for r in broken)
        )


def summarise(rows: list[Row]) -> None:
    click.secho(f"\n{'What the service holds at the end':<42}{'unprotected':>12}{'Quiesce':>10}", bold=True)
    for label, field in (
        ("wrong effects", "wrong"),
        ("writes of a winner missing", "missing"),
        ("reservations with the wrong content", "spoiled"),
        (f"tasks exactly right, of {len(rows)}", "exact"),
    ):
        without = sum(getattr(row.unprotected, field) for row in rows)
        through = sum(getattr(row.protected, field) for row in rows)
        click.echo(f"  {label:<40}{without:>12}{through:>10}")

    statuses = Counter(row.ending.status for row in rows)
    counts = sum((row.ending.counts for row in rows), Counter[str]())
    click.echo("\nRuns:  " + ", ".join(f"{count} {status}" for status, count in statuses.most_common()))
    click.echo(
        f"Calls: {counts['issued']} issued at once, {counts['shared']} shared, "
        f"{counts['staged']} staged ({counts['dropped']} of them dropped), "
        f"{counts['undone']} undone, {counts['escalated']} escalated"
    )
    if counts["stale"]:
        click.echo(
            f"Winners refused for a stale read: {counts['stale']}. "
            "They were selected anyway, since a recording cannot have planned on another trial's write."
        )


@contextmanager
def task_pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(TASKS_AT_ONCE)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def airline_service() -> Iterator[service.Airline]:
    with service.serving() as airline:
        os.environ[service.URL_VARIABLE] = airline.url
        yield airline


@contextmanager
def throwaway_ledger() -> Iterator[tuple[str, str]]:
    """`quiesce up` on a temporary folder, whatever ledger the environment names. Gives its URL and a token."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_urlsafe(32)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("QUIESCE_", "DATABASE_URL", "REDIS_URL"))}
    with tempfile.TemporaryDirectory(prefix="airline-") as folder:
        log = Path(folder, "up.log")
        quiesce = Path(sysconfig.get_path("scripts"), "quiesce")
        with log.open("w") as output:
            up = subprocess.Popen(
                [sys.executable, quiesce, "up", f"--tools={tools.__name__}", f"--data={folder}", f"--port={port}"],
                cwd=Path(__file__).parent,
                env=env | {"QUIESCE_TOKEN": token},
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C lets the races in flight end before their ledger does.
            )
        try:
            while "Ready." not in log.read_text():
                if up.poll() is not None:
                    raise click.ClickException(f"quiesce up did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", token
        finally:
            up.terminate()
            up.wait()


if __name__ == "__main__":
    main()
