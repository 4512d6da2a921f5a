"""Keeping a number of jobs going at once, and timing those that finish after a warm-up."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

WARM_UP_SECONDS = 2.0


class Timing(NamedTuple):
    per_second: float
    p50_ms: float
    p95_ms: float
    p99_ms: float

    @classmethod
    def of(cls, latencies: Sequence[float], seconds: float | None = None) -> "Timing":
        cuts = statistics.quantiles(latencies, n=100, method="inclusive")
        return cls(len(latencies) / (seconds or sum(latencies)), *(cuts[share - 1] * 1000 for share in (50, 95, 99)))

    @property
    def percentiles(self) -> str:
        return f"p50 {self.p50_ms:,.1f}, p95 {self.p95_ms:,.1f}, p99 {self.p99_ms:,.1f} ms"


class _Window:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._opens = seconds, time.perf_counter() + WARM_UP_SECONDS
        self._latencies: list[float] = []

    def time_each(self) -> Iterator[None]:
        """Each turn of a loop over this is one job."""
        while (began := time.perf_counter()) < self._opens + self._seconds:
            yield
            if 0 <= (ended := time.perf_counter()) - self._opens < self._seconds:
                self._latencies.append(ended - began)

    def timing(self) -> Timing:
        return Timing.of(self._latencies, self._seconds)


def on_threads(job: Callable[[], object], at_once: int, seconds: float) -> Timing:
    window = _Window(seconds)

    def repeat() -> None:
        for _ in window.time_each():
            job()

    with ThreadPoolExecutor(at_once) as pool:
        for future in [pool.submit(repeat) for _ in range(at_once)]:
            future.result()
    return window.timing()


async def on_tasks(job: Callable[[], Awaitable[object]], at_once: int, seconds: float) -> Timing:
    window = _Window(seconds)

    async def repeat() -> None:
        for _ in window.time_each():
            await job()

    await asyncio.gather(*(repeat() for _ in range(at_once)))
    return window.timing()
