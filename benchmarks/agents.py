"""The agent's side of each measurement. Each function is run in a process of its own."""

import asyncio
import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from uuid import uuid4

import psutil

from benchmarks import workload
from benchmarks.load import Timing, on_tasks, on_threads
from benchmarks.workload import committed, one_async_run, one_run
from effects import Ledger

AT_ONCE = 64


class Load(NamedTuple):
    timing: Timing
    runs: int
    cpu_seconds: float


def under_load(url: str, token: str, seconds: float, from_asyncio: bool = False) -> Load:
    ledger, started, began = Ledger(url, token), itertools.count(), time.process_time()
    if from_asyncio:
        timing = asyncio.run(on_tasks(lambda: (next(started), one_async_run(ledger))[1], AT_ONCE, seconds))
    else:
        timing = on_threads(lambda: (next(started), one_run(ledger)), AT_ONCE, seconds)
    return Load(timing, next(started), time.process_time() - began)


def calls_alone(url: str, token: str, calls: int, size: int = 0) -> Timing:
    """Back to back, so that each also carries the outcome of the one before."""
    times: list[float] = []
    ledger, text = Ledger(url, token), "".join(uuid4().hex for _ in range(size // 32))
    while len(times) < calls:
        with ledger.run("benchmark") as run:
            with run.branch("a"):
                for _ in range(10):
                    name, began = uuid4().hex, time.perf_counter()
                    workload.carry(name, text) if size else workload.touch(name)
                    times.append(time.perf_counter() - began)
            run.select("a")
        committed(run.wait(timeout=60))
    return Timing.of(times)


def selections_alone(url: str, token: str, runs: int) -> Timing:
    ledger = Ledger(url, token)
    return Timing.of([one_run(ledger) for _ in range(runs)])


def seconds_an_effect(url: str, token: str, branches: int, each: int, repeats: int) -> tuple[float, float]:
    """For making the calls one after another, and for reconciling them."""
    ledger, calling, reconciling = Ledger(url, token), 0.0, 0.0
    for _ in range(repeats):
        began = time.perf_counter()
        with ledger.run("benchmark", max_effects=branches * each) as run:
            for _ in range(branches):
                with run.branch() as branch:
                    for _ in range(each):
                        workload.touch(uuid4().hex)
            selecting_at = time.perf_counter()
            run.select(branch)
        committed(run.wait(timeout=600))
        calling, reconciling = calling + selecting_at - began, reconciling + time.perf_counter() - selecting_at
    return calling / (repeats * branches * each), reconciling / (repeats * branches * each)


def slow_undos(url: str, token: str, undos: int, seconds_each: float) -> float:
    with Ledger(url, token).run("benchmark", max_effects=undos) as run:
        for _ in range(undos):
            with run.branch():
                workload.touch_slowly_undone(uuid4().hex, seconds_each)
        began = time.perf_counter()
    if (status := run.wait(timeout=600).status) != "aborted":
        raise RuntimeError(f"The run ended {status}.")
    return time.perf_counter() - began


class Line(NamedTuple):
    began_at: float
    ended_at: float
    oldest_first: bool


def line_up_for_one_key(url: str, token: str, runs: int) -> Line:
    """All are selected in turn while another run holds the key, which it then lets go."""
    ledger, key, waiting = Ledger(url, token), uuid4().hex, []
    began_at = time.time()
    with ledger.run("holder") as holder:
        with holder.branch():
            workload.touch(key)
        for _ in range(runs):
            with ledger.run("waiter") as run:
                with run.branch() as branch:
                    workload.stamp(key)
                run.select(branch)
            waiting.append(run)
    with ThreadPoolExecutor(runs) as pool:
        results = list(pool.map(lambda run: run.wait(timeout=600), waiting))
    for result in results:
        committed(result)
    issued_at = [result.staged[0].result for result in results]
    return Line(began_at, time.time(), issued_at == sorted(issued_at))


def endings_until(url: str, token: str, stop: threading.Event) -> list[float]:
    ledger, ended_at = Ledger(url, token), []

    def repeat(_: int) -> None:
        while not stop.is_set():
            one_run(ledger)
            ended_at.append(time.time())

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(repeat, range(AT_ONCE)))
    return ended_at


def memory_over(url: str, token: str, runs: int, pids: dict[str, int]) -> dict[str, list[float]]:
    """Each process's resident megabytes after each tenth of the runs."""
    ledger = Ledger(url, token)
    processes = {part: psutil.Process(pid) for part, pid in pids.items()} | {"agent": psutil.Process()}
    sizes: dict[str, list[float]] = {part: [] for part in processes}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for _ in range(10):
            tickets = iter(range(runs // 10))
            for done in [pool.submit(_runs_for, ledger, tickets) for _ in range(AT_ONCE)]:
                done.result()
            for part, process in processes.items():
                sizes[part].append(process.memory_info().rss / 1e6)
    return sizes


def _runs_for(ledger: Ledger, tickets: Iterator[int]) -> None:
    for _ in tickets:
        one_run(ledger)
