"""The CPU that the charts and the search index cost: `python -m benchmarks.followers`.

It adds runs to the configured database, which must be migrated and, if it is PostgreSQL, on this machine.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from django.db import connection

from benchmarks import plays
from benchmarks.fill import add_clones
from effects.server.data import DEFAULT_FOLDER, start_django


def measure(runs_a_pass: int = 600, passes: int = 20) -> dict[str, float]:
    """Milliseconds of CPU, in Python and the database together."""
    from escalations.overview import tallies
    from escalations.runs import terms

    readers, play = (tallies.reader, terms.reader), plays.ordinary()
    for reader in readers:
        reader.catch_up()
    spent = {reader.name: 0.0 for reader in readers}
    for _ in range(passes):
        add_clones([(play, time.time()) for _ in range(runs_a_pass)])
        for reader in readers:
            spent[reader.name] += _cpu_ms(reader.catch_up)
    idle = _cpu_ms(lambda: [reader.refresh() for _ in range(1000) for reader in readers]) / 1000
    return {f"{name}, a run": ms / passes / runs_a_pass for name, ms in spent.items()} | {"both, an idle look": idle}


def _cpu_ms(work: Callable[[], object]) -> float:
    backend = connection.vendor == "postgresql" and psutil.Process(connection.connection.info.backend_pid)

    def used() -> float:
        return time.process_time() + (sum(backend.cpu_times()[:2]) if backend else 0)

    before = used()
    work()
    return (used() - before) * 1000


if __name__ == "__main__":
    start_django(Path(os.environ.get("QUIESCE_DATA", DEFAULT_FOLDER)))
    for name, ms in measure().items():
        print(f"{name:20}{ms:7.3f} ms")
