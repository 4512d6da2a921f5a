"""The work that is timed: 3 branches with 2 reversible no-op effects each, one winner, and 4 checks and undos."""

import time
from typing import Any
from uuid import uuid4

from effects import Effect, Ledger, Present, effect

BRANCHES, EFFECTS_A_BRANCH = ("a", "b", "c"), 2


@effect(key="thing:{name}")
def touch(name: str) -> int:
    return 1


@effect(key="thing:{name}")
async def atouch(name: str) -> int:
    return 1


@effect(key="thing:{name}")
def touch_slowly_undone(name: str, seconds: float) -> int:
    return 1


@effect(key="thing:{name}")
def carry(name: str, text: str) -> int:
    return 1


@effect(key="thing:{name}")
def stamp(name: str) -> int:
    """Staged, since it has no undo. Returns when a worker issued it."""
    return time.time_ns()


def _check(e: Effect) -> Present:
    return Present(1)


def _undo(e: Effect) -> None:
    if seconds := e.args.get("seconds"):
        time.sleep(seconds)


for tool in (touch, atouch, touch_slowly_undone, carry):
    tool.check(_check)
    tool.undo(_undo)


def committed(result: Any) -> None:
    if result.status != "committed":
        raise RuntimeError(f"A run ended {result.status}: {result.url}")


def one_run(ledger: Ledger) -> float:
    """Returns the seconds from `select` to seeing `committed`."""
    prefix = uuid4().hex
    with ledger.run("benchmark") as run:
        for name in BRANCHES:
            with run.branch(name):
                for number in range(EFFECTS_A_BRANCH):
                    touch(f"{prefix}-{name}{number}")
        selecting_at = time.perf_counter()
        run.select("b")
    committed(run.wait(timeout=120))
    return time.perf_counter() - selecting_at


async def one_async_run(ledger: Ledger) -> None:
    prefix = uuid4().hex
    async with ledger.run("benchmark") as run:
        for name in BRANCHES:
            async with run.branch(name):
                for number in range(EFFECTS_A_BRANCH):
                    await atouch(f"{prefix}-{name}{number}")
        await run.aselect("b")
    committed(await run.await_result(timeout=120))
