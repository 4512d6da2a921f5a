"""One seed's universe: its clock, its processes, and the unreliable network between them and the ledger."""

import heapq
from copy import copy
from itertools import count
from random import Random

from effects.core.commands import Decide, Sweep
from effects.core.dispatch import Offer
from effects.core.leases import first_in_line
from effects.core.rows import Traits

from . import agents, people, weather, workers
from .promises import EVERY_RUN_ENDS, Judge
from .store import Store, Violation
from .timing import HEARTBEAT_TIMEOUT, SETTLE, START, TIMEOUT
from .trace import Trace
from .world import World

FAULTS = {
    "lost command": 0.08,
    "lost answer": 0.08,
    "duplicated command": 0.1,
    "rejected call": 0.15,
    "call with no answer": 0.25,
    "slow call": 0.15,
    "call beyond its window": 0.5,
    "failing check": 0.25,
    "death": 0.4,
    "pause": 0.5,
    "third party": 0.7,
    "far side down": 0.3,
    "ledger down": 0.3,
    "restore": 0.1,
}
"""The chance of each fault, in the seeds that have it. Each seed draws its own subset, so none masks the others."""

_CALM_AFTER = 40
_LONGEST = 2000
_SWEEP_EVERY = 0.5


class Simulation:
    """Tasks are generators. They yield seconds to wait, None to wait for work, or a message for the ledger: a command
    or a worker's offer. To a message they get its answer, or None if either was lost.
    """

    def __init__(self, seed, tracing=False):
        self.rng = rng = Random(seed)
        self.random = rng.random
        self.now = START
        self.trace = Trace(self) if tracing else None
        self.world, self.store = World(), Store(HEARTBEAT_TIMEOUT)
        self.judge = Judge(self)
        share = rng.choice((0, 0.15, 0.3, 0.3, 0.5, 0.5, 0.8))
        drawn = (fault for fault in FAULTS if self.random() < share)
        self.faults = {fault: FAULTS[fault] * rng.choice((1, 1, 2.5)) for fault in drawn}
        self.struck = set()
        self.keys = [f"k{number}" for number in range(rng.randint(1, 4))]
        self.tools = {f"tool{number}": self._draw_traits() for number in range(rng.randint(1, 4))}
        self.processes, self.idle_workers, self.flights = [], [], []
        self.far_side_down_until = self.ledger_down_until = 0
        self.queues_moved = False
        self._agenda, self._order, self._inbox = [], count(), []
        self._reloads = rng.choice((0.02, 0.02, 0.2))

    def _draw_traits(self):
        reversible = self.chance(0.6)
        return Traits(
            reversible=reversible,
            checkable=reversible or self.chance(0.5),
            proposes=self.chance(0.3),
            eager=not reversible and self.chance(0.5),
            stage=self.chance(0.05),
            overtake=self.chance(0.3),
            exclusive=self.chance(0.75),
            waits=self.chance(0.1),
            idempotent=self.chance(0.25),
            repeatable=self.chance(0.2),
            may_vanish=self.chance(0.3),
            settle=SETTLE,
            timeout=TIMEOUT,
        )

    def run(self):
        runs = [agents.Client(self, f"r{number}") for number in range(1, self.rng.randint(1, 3) + 1)]
        for _ in range(self.rng.randint(1, 2)):
            workers.Worker(self)
        for name in ("ann", "bob"):
            self.spawn(None, people.operator(self, name))
        weather.forecast(self)
        self.spawn(None, self._sweeper())
        while True:
            self.now, _, task, value = heapq.heappop(self._agenda)
            self._resume(task, value)
            if self.now > START + _CALM_AFTER:
                self.faults = {}
            if all(client.finished for client in runs) and self._is_quiet():
                return self.judge.at_the_end()
            if self.now > START + _LONGEST:
                stuck = next((run for run, saved in self.store.saved.items() if saved.run.ended_at is None), None)
                raise Violation(EVERY_RUN_ENDS, stuck, f"{stuck} has not ended, long after the last fault")

    def _is_quiet(self):
        return (
            all(saved.run.ended_at is not None for saved in self.store.saved.values())
            and not (self.flights or self._inbox)
            and not any(process.alive and process.inside for process in self.processes)
        )

    def chance(self, probability):
        return self.random() < probability

    def moment(self, longest=0.3):
        return self.random() * longest

    def strikes(self, fault):
        if fault in self.faults and self.random() < self.faults[fault]:
            self.struck.add(fault)
            return True
        return False

    def note(self, run, text):
        if self.trace:
            self.trace.add(run, text)

    def spawn(self, process, generator, after=0.0):
        self.resume_at(self.now + after, (process, generator))

    def resume_at(self, when, task, value=None):
        heapq.heappush(self._agenda, (when, next(self._order), task, value))

    def _resume(self, task, value):
        process, generator = task
        if process and not process.alive:
            return
        if process and process.paused_until > self.now:
            self.resume_at(process.paused_until, task, value)
            return
        try:
            wish = generator.send(value)
        except StopIteration:
            return
        if isinstance(wish, float | int):
            self.resume_at(self.now + wish, task)
        elif wish is None:
            self.idle_workers.append(task)
        else:
            self._send(wish, task)

    def _send(self, message, task):
        if self.now < self.ledger_down_until or self.strikes("lost command"):
            self.resume_at(self.now + self.moment(1), task)
            return
        if self.strikes("duplicated command") and not isinstance(message, Offer):
            self.spawn(None, _once(copy(message)), after=self.moment(self.rng.choice((0.1, 2, 12))))
        if not self._inbox:
            self.spawn(None, self._ledger())
        self._inbox.append((message, task))

    def _ledger(self):
        """Takes all that has queued up as one batch, with at most one worker's offer."""
        yield self.moment(0.06)
        inbox, self._inbox = self._inbox, []
        offer, taken = None, []
        for message, task in inbox:
            if isinstance(message, Offer) and offer is None:
                offer, offered_by = message, task
            elif isinstance(message, Offer) or (type(message) is Decide and people.is_untrue(self, message)):
                self.resume_at(self.now, task)
            else:
                taken.append((message, task))
        answers, assignments = self.submit([command for command, _ in taken], offer)
        replies = [(task, answer) for (_, task), answer in zip(taken, answers, strict=True)]
        for task, answer in replies + ([(offered_by, assignments)] if offer else []):
            lost = self.strikes("lost answer")
            self.resume_at(self.now + self.moment(1 if lost else 0.03), task, None if lost else answer)

    def submit(self, commands, offer=None):
        store = self.store
        for run in store.books:
            if self.random() < self._reloads:
                store.switch_process(run, cold=self.chance(0.3))
        if self.trace:
            self.trace.pending = commands
        batch, applied = store.submit(commands, self.now, offer)
        self.queues_moved |= batch.queues_moved
        if self.trace:
            self.trace.add_batch(batch, commands, applied)
        self.judge.after_batch(batch, commands, applied)
        if self.idle_workers and any(book.due for book in batch.books.values()):
            self._wake_workers()
        return applied

    def _wake_workers(self):
        if any(self.store.has_work(run, self.now + 1e-3) for run in self.store.saved):
            for task in self.idle_workers:
                self.resume_at(self.now + self.moment(), task)
            self.idle_workers = []

    def _sweeper(self):
        while True:
            yield _SWEEP_EVERY
            if self.now < self.ledger_down_until:
                continue
            moved, self.queues_moved = self.queues_moved, False
            waiters = first_in_line(self.store.live_leases()) if moved else ()
            runs = (saved.run for saved in self.store.saved.values())
            due = [Sweep(run.id) for run in runs if run.id in waiters or (run.due_at or 2**40) <= self.now]
            if due:
                self.submit(due)
            if self.idle_workers:
                self._wake_workers()


def _once(command):
    yield command


def simulate(seed):
    """Raises the seed's violation, if it has one, with the trace that led to it."""
    try:
        simulation = Simulation(seed)
        simulation.run()
    except Exception:
        again = Simulation(seed, tracing=True)
        try:
            again.run()
        except Exception as failure:
            failure.add_note(f"seed {seed}\n{again.trace.about(getattr(failure, 'run', None))}")
            raise failure from None
        raise
    return simulation
