"""DBOS doing ten durable steps in one workflow. It is a singleton, so each measurement needs a process of its own."""

import asyncio
import time
from typing import NamedTuple

from benchmarks.load import Timing, on_tasks, on_threads

STEPS = 10


class Setting(NamedTuple):
    at_once: int
    of: str

    def __str__(self) -> str:
        return f"{self.at_once} {self.of}"


ALONE = Setting(1, "threads")
SETTINGS = (ALONE, *(Setting(at_once, of) for of in ("threads", "tasks") for at_once in (2, 4, 16, 64)))


class Peer(NamedTuple):
    workflow: Timing
    step: Timing


def measure(database_url: str, setting: Setting, seconds: float) -> Peer:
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
            began = time.perf_counter()
            await astep()
            step_times.append(time.perf_counter() - began)

    DBOS.launch()
    try:
        if setting.of == "tasks":
            timing = asyncio.run(on_tasks(aworkflow, setting.at_once, seconds))
        else:
            timing = on_threads(workflow, setting.at_once, seconds)
    finally:
        DBOS.destroy()
    return Peer(timing, Timing.of(step_times))
