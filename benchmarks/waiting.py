"""Whether slow tools and a wanted key hold anything else up."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import agents
from benchmarks.bench import Bench, Row, apart, at_least
from benchmarks.load import WARM_UP_SECONDS

UNDOS, UNDO_SECONDS = 1000, 0.2
WAITERS = 200


def slow_undos(bench: Bench) -> Iterator[Row]:
    with bench.ledger() as stack:
        seconds = apart(agents.slow_undos, stack.url, stack.agent_token, UNDOS, UNDO_SECONDS)
    measure = f"{UNDOS:,} undos of {UNDO_SECONDS * 1000:.0f} ms on one worker, over in series"
    yield at_least(measure, UNDOS * UNDO_SECONDS / seconds, 50, f"{seconds:.2f} s")


def one_key(bench: Bench) -> Iterator[Row]:
    rounds = sorted(_one_key_round(bench) for _ in range(bench.rounds))
    ratio, detail, _ = rounds[len(rounds) // 2]
    in_order = all(oldest_first for *_, oldest_first in rounds)
    detail += f", {'oldest first' if in_order else 'OUT OF ORDER'}. Rounds: {rounds[0][0]:.2f} to {rounds[-1][0]:.2f}"
    row = at_least(f"Other keys' rate while {WAITERS} runs want one", ratio, 0.8, detail)
    yield row._replace(met=row.met and in_order)


def _one_key_round(bench: Bench) -> tuple[float, str, bool]:
    with (
        bench.ledger() as stack,
        multiprocessing.get_context("spawn").Manager() as shared,
        ThreadPoolExecutor() as pool,
    ):
        stop = shared.Event()
        others = pool.submit(apart, agents.endings_until, stack.url, stack.agent_token, stop)
        time.sleep(2 * WARM_UP_SECONDS)
        calm_from = time.time()
        time.sleep(bench.seconds)
        calm_until = time.time()
        try:
            line = apart(agents.line_up_for_one_key, stack.url, stack.agent_token, WAITERS)
        finally:
            stop.set()
        ended_at = others.result()
    calm, contended = (
        sum(began <= at < ended for at in ended_at) / (ended - began)
        for began, ended in ((calm_from, calm_until), (line.began_at, line.ended_at))
    )
    detail = f"{contended:.0f} against {calm:.0f} runs/s. All committed in {line.ended_at - line.began_at:.0f} s"
    return contended / calm, detail, line.oldest_first
