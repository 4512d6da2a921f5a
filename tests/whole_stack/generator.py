"""Makes a program from a seed. Each uses only some of the features, so that rare combinations are not drowned out."""

import itertools
import random
from dataclasses import replace

from tests.whole_stack import programs as p
from tests.whole_stack.tools import READS, SERVICES, TOOLS
from tests.whole_stack.values import ROWS

RACES = ("race of tasks", "race of threads", "staggered race")
STYLES = (*RACES, "one by one", "threads", "tasks", "generators", "generators that stay in their branch")
CONTEXTS = ("copied", "entered again", "lost")
REACTIONS = ("go on", "go on", "raise", "retry", "look", "look")
STEPS = (p.Look, p.TimeOut, p.Together, p.InThread, p.InProcess, p.RetriedTask, p.NestedRun, p.Sleep)
OFTEN_HARMLESS = ("is hidden from checks", "calls another tool") * 3 + ("is overwritten", "times out after acting")
"""These matter only to a call that is eager and ends up stray, so they are drawn more often."""


def generate(seed):
    return _Generator(seed).program()


class _Generator(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.number = seed
        self.things = [f"{seed}:{letter}" for letter in "abcde"[: self.randint(1, 5)]]
        self.tools = self.some(list(TOOLS), 3) + self.some(["book", "abook", "sign_up", "refund"], 3)
        self.services = self.some(SERVICES + OFTEN_HARMLESS, 2)
        self.rows = self.some(ROWS, 3)
        self.kinds = self.some(STEPS, 3)
        self.numbers = itertools.count(1)

    def some(self, choices, most):
        return self.sample(choices, self.randint(1, most))

    def chance(self, probability):
        return self.random() < probability

    def program(self):
        requests = tuple(self.request(f"r{number}") for number in range(self.choice([1, 1, 1, 2])))
        return p.Program(self.number, requests, self.choice([0, 0.05, 0.15, 0.3]))

    def request(self, name):
        plan, keyed = self.steps(self.randint(1, 4)), self.chance(0.4)
        count = self.choice([1, 2, 2, 3]) if keyed else 1
        style = self.choice(STYLES)
        deliveries = tuple(self.delivery(style, plan, is_last=number == count - 1) for number in range(count))
        return p.Request(
            name, deliveries, keyed, self.chance(0.1), self.choice([0.1, 1]) if self.chance(0.05) else None
        )

    def delivery(self, style, plan, is_last):
        branches = [self.variation(plan) for _ in range(self.choice([1, 2, 2, 3, 3]))]
        for number, steps in enumerate(branches):
            if self.chance(0.05 if is_last else 0.3):
                at = self.randint(0, len(steps))
                branches[number] = (*steps[:at], self.choice([p.Fail(), p.Die()]))
        chooses = self.chance(0.5 if style in RACES else 0.9)
        cancelled = style in (*RACES, "tasks") and self.chance(0.05 if is_last else 0.3)
        return p.Delivery(
            style,
            tuple(branches),
            self.randrange(len(branches)) if chooses else None,
            after_the_last=self.chance(0.5),
            cancelled_after=self.choice([0.01, 0.05, 0.2]) if cancelled else None,
            patience=self.choice([1, 10, 10]),
        )

    def variation(self, plan):
        """Branches are attempts at one request, so much of what they do is the same."""
        steps = []
        for step in plan:
            if self.chance(0.55):
                steps.append(step)
            elif isinstance(step, p.Call) and self.chance(0.4):
                steps.append(replace(step, value=self.choice([*next(row for row in ROWS if step.value in row)])))
            else:
                steps += self.steps(self.choice([0, 1, 1, 2]), like=type(step))
        return tuple(steps)

    def steps(self, count, like=None):
        kinds = [like] if like and self.chance(0.7) else [p.Call] * len(self.kinds) + self.kinds
        return tuple(self.step(self.choice(kinds)) for _ in range(count))

    def step(self, kind):
        match kind:
            case p.Look:
                return p.Look(self.choice([*READS]), self.choice(self.things))
            case p.Sleep:
                return p.Sleep(self.choice([0.01, 0.1]))
            case p.TimeOut:
                call = replace(self.call(), tool=self.choice(["abook", *self.tools[:1]]), service="is slow")
                return p.TimeOut(self.choice([0.002, 0.02, 0.08, 0.15, 0.3]), call)
            case p.Together:
                return p.Together(tuple(self.call() for _ in range(self.randint(2, 3))))
            case p.InThread:
                return p.InThread(self.choice(CONTEXTS), self.inner_steps())
            case p.InProcess:
                return p.InProcess(self.chance(0.5), self.inner_steps())
            case p.RetriedTask:
                steps = self.inner_steps()
                return p.RetriedTask(f"task-{next(self.numbers)}", self.randint(1, len(steps)), steps)
            case p.NestedRun:
                return p.NestedRun(self.call())
        return self.call()

    def inner_steps(self):
        kinds = [p.Call] * 3 + [kind for kind in self.kinds if kind in (p.Look, p.TimeOut, p.Together)]
        return tuple(self.step(self.choice(kinds)) for _ in range(self.randint(1, 2)))

    def call(self):
        return p.Call(
            self.choice(self.tools),
            self.choice(self.things),
            next(self.numbers),
            self.choice([*self.choice(self.rows)]) if self.chance(0.7) else "nothing",
            self.choice(self.services) if self.chance(0.5) else "works",
            self.choice(REACTIONS),
        )
