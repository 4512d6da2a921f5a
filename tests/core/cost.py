"""The core's cost per effect as a run grows, at one command a batch. `python -m tests.core.cost` prints it."""

import time

from effects.core import commands as c
from effects.core.dispatch import Offer
from effects.core.memory import MemoryStore
from effects.core.rows import Traits
from effects.core.values import Payload
from effects.core.words import Outcome, Status, Step

_NOTHING = Payload("{}")
_REVERSIBLE = Traits(reversible=True, checkable=True)
_COMMUTING = Traits(reversible=True, checkable=True, exclusive=False)

SHAPES = {
    "a key for each call": lambda branch, call: (_REVERSIBLE, f"{branch}:{call}"),
    "staged calls": lambda branch, call: (Traits(), f"{branch}:{call}"),
    "the same calls in every branch": lambda branch, call: (_REVERSIBLE, f"{call}"),
    "commuting calls on one key": lambda branch, call: (_COMMUTING, "stock"),
}


def race(shape, branches, calls, reconcile=True):
    """Each branch makes its calls, the first wins, and a worker with one thread settles the rest."""
    store, run = MemoryStore(), "run"

    def send(command):
        return store.submit([command], 1000).answers[0]

    send(c.Open(run, run, max_effects=branches * calls))
    names = [send(c.Fork(run, str(number))).branch for number in range(branches)]
    for call in range(calls):
        for number, branch in enumerate(names):
            traits, key = shape(number, call)
            name = f"{run}-{number}-{call}"
            answer = send(c.Call(run, branch, name, "tool", 1, traits, [key], f"{key} {call}", _NOTHING))
            if effect := getattr(answer, "effect", None):
                send(c.Confirm(run, branch, effect))
            else:
                send(c.Report(run, name, Outcome.ISSUED_OK, _NOTHING))
    send(c.Select(run, names[0]))
    while reconcile and (jobs := store.submit([], 1000, Offer("worker", {"tool": [1]}, 1)).assignments):
        (job,) = jobs
        if job.step is Step.UNDO:
            send(c.Undone(run, job.effect, job.attempt, Outcome.ISSUED_OK))
        else:
            send(c.Report(run, job.effect, Outcome.ISSUED_OK, _NOTHING, attempt=job.attempt))
    assert not reconcile or send(c.Describe(run)).status is Status.COMMITTED


def microseconds_an_effect(shape, branches, calls, reconcile):
    times = []
    for _ in range(3 if branches * calls > 1000 else 30):
        began = time.process_time()
        race(shape, branches, calls, reconcile)
        times.append(time.process_time() - began)
    return min(times) * 1e6 / (branches * calls)


def main():
    sizes = ((3, 2), (10, 10), (100, 100), (2, 5000))
    print(f"{'µs of CPU an effect, for branches x calls':<52}", *(f"{f'{b} x {n}':>10}" for b, n in sizes))
    for name, shape in SHAPES.items():
        # Each undo is shown all the run's other calls on its key, which no index can make flat.
        reconcile = not name.startswith("commuting")
        costs = (microseconds_an_effect(shape, *size, reconcile) for size in sizes)
        print(f"{name + ', up to selection' * (not reconcile):<52}", *(f"{cost:>10.0f}" for cost in costs))


if __name__ == "__main__":
    main()
