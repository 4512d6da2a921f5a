"""What every measurement shares: private servers with their own defaults, fresh processes, and the table's rows."""

import itertools
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import psutil
from django.core.management import call_command

from effects.server.data import start_django
from tests.support import Postgres, Stack

P = ParamSpec("P")
T = TypeVar("T")


class Row(NamedTuple):
    measure: str
    result: str
    must: str = ""
    met: bool | None = None
    detail: str = ""


def at_least(measure: str, ratio: float, floor: float, detail: str) -> Row:
    return Row(measure, f"{ratio:.2f}x", f"at least {floor:g}x", ratio >= floor, detail)


def at_most(measure: str, ratio: float, ceiling: float, detail: str) -> Row:
    return Row(measure, f"{ratio:.2f}x", f"at most {ceiling:g}x", ratio <= ceiling, detail)


@dataclass
class Bench:
    postgres: Postgres
    scratch: Path
    seconds: float
    rounds: int
    effects: int
    runs: int
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def folder(self) -> Path:
        (folder := self.scratch / str(next(self._numbers))).mkdir()
        return folder

    @contextmanager
    def ledger(self, database_url: str | None = None, **options: Any) -> Iterator[Stack]:
        """`quiesce up` with its defaults, on a new PostgreSQL database unless one is given. "" means SQLite."""
        env = {"DATABASE_URL": self.postgres.new_database() if database_url is None else database_url}
        with (
            redirect_stdout(StringIO()),
            Stack("benchmarks.workload", self.folder(), env=env, heartbeat=30, **options) as up,
        ):
            yield up

    def in_django(self, database_url: str, function: Callable[..., T], *args: object) -> T:
        """Call it in a new interpreter that has Django started on the database, migrated."""
        return apart(_in_django, database_url, self.folder(), function, *args)

    def processes(self, stack: Stack) -> dict[str, list[psutil.Process]]:
        parts = {part: list(map(psutil.Process, stack.pids(part))) for part in ("web", "worker", "webhooks", "redis")}

        return parts | {"up": parts["worker"][0].parents()[:1]}

    def cpu_seconds(self, stack: Stack) -> dict[str, float]:
        used = {part: sum(sum(p.cpu_times()[:2]) for p in each) for part, each in self.processes(stack).items()}
        server = psutil.Process(self.postgres.popen.pid)
        return used | {"PostgreSQL": sum(sum(p.cpu_times()[:4]) for p in (server, *server.children()))}


def apart(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call it in a new interpreter, so that nothing measured before weighs on it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def _in_django(database_url: str, folder: Path, function: Callable[..., T], *args: object) -> T:
    os.environ["DATABASE_URL"] = database_url
    start_django(folder)
    call_command("migrate", verbosity=0)
    return function(*args)
