"""DBOS doing the same ten durable steps in one workflow. Run it in a process of its own: DBOS is a singleton."""

import asyncio
import time
from typing import NamedTuple

from benchmarks.load import Timing, on_tasks, on_threads

STEPS = 10
CONCURRENCIES = (1, 4, 16, 64)


class Peer(NamedTuple):
    best: Timing
    how: str
    step: Timing
    workflow: Timing


def measure(database_url: str, seconds: float) -> Peer:
    from dbos import DBOS

    DBOS(config={"name": "peer", "system_database_url": database_url, "log_level": "ERROR", "sys_db_pool_size": 80})
    step_times: list[float] = []

    @DBOS.step()
    def step() -> int:
        return 1

    @DBOS.step()
    async def astep() -> int:
        return 1

    @DBOS.workflow()
    def workflow() -> None:
        for _ in range(STEPS):
            began = time.perf_counter()
            step()
            step_times.append(time.perf_counter() - began)

    @DBOS.workflow()
    async def aworkflow() -> None:
        for _ in range(STEPS):
            await astep()

    async def from_asyncio() -> dict[str, Timing]:
        return {f"{count} tasks": await on_tasks(aworkflow, count, seconds) for count in CONCURRENCIES[1:3]}

    DBOS.launch()
    try:
        alone = on_threads(workflow, 1, seconds)
        one_step = Timing.of(step_times)
        rates = {"1 thread": alone} | {f"{n} threads": on_threads(workflow, n, seconds) for n in CONCURRENCIES[1:]}
        rates |= asyncio.run(from_asyncio())
    finally:
        DBOS.destroy()
    how = max(rates, key=lambda name: rates[name].per_second)
    return Peer(rates[how], how, one_step, alone)
