"""An agent's process: `python -m tests.chaos.agent SEED`. It plays requests until it is killed."""

import random
import sys
import threading
import time
from contextlib import suppress

from effects import Ledger, SpeculativeEffectViolation
from tests.chaos import tools
from tests.chaos.plans import plan
from tests.chaos.service import ask

THREADS = 6


def play(ledger, plan):
    """Branches take turns, call by call. One whose call raises is given up, as a careful agent would."""
    turns = [name for name, steps in plan.branches.items() for _ in steps]
    random.Random(plan.request).shuffle(turns)
    remaining = {name: iter(steps) for name, steps in plan.branches.items()}
    failed = set()
    with ledger.run("chaos", key=str(plan.request)) as run:
        for name in (name for name in turns if name not in failed):
            step = next(remaining[name])
            try:
                with run.branch(name):
                    getattr(tools, step.tool)(plan.request, step.key, step.value, step.twist)
            except (SpeculativeEffectViolation, ConnectionError):
                failed.add(name)
        if plan.pruned:
            run.branch(plan.pruned).compensate()
        if plan.winner and plan.winner not in failed:
            run.select(run.branch(plan.winner))
            ask("tell", request=plan.request, winner=plan.winner)


def play_for_ever(ledger, seed):
    while True:
        if request := ask("take"):
            with suppress(SpeculativeEffectViolation):
                play(ledger, plan(seed, request))
        else:
            time.sleep(0.2)


if __name__ == "__main__":
    shared = Ledger()
    for _ in range(THREADS):
        threading.Thread(target=play_for_ever, args=[shared, int(sys.argv[1])]).start()
