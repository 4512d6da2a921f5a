"""What each request's branches do. It follows from the seed and the request's number alone."""

import random
from typing import NamedTuple

TWISTS = {
    None: 96,
    "unanswered": 1.5,  # The service applies the call, and hangs up.
    "late": 1.5,  # It hangs up, and applies the call a second later.
    "meddled": 1,  # A third party overwrites the change at once.
}
TOOLS = {"book": 45, "edit": 20, "hold": 20, "notify": 14, "refund": 1}
KEY_OF = {"book": "slot", "edit": "slot", "hold": "stock", "notify": "inbox", "refund": "order"}
NEARBY_KEYS = 24


class Step(NamedTuple):
    tool: str
    key: str
    value: str
    twist: str | None = None

    @property
    def call(self):
        return self[:3]


class Plan(NamedTuple):
    request: int
    branches: dict[str, list[Step]]
    winner: str | None
    pruned: str | None = None

    @property
    def may_need_a_person(self):
        steps = [step for steps in self.branches.values() for step in steps]
        return any(step.tool == "refund" or step.twist == "meddled" for step in steps)


def plan(seed, request):
    """Branches draw on a few common steps, so they share calls. Neighbouring requests meet on the same keys."""
    rng = random.Random(f"{seed}:{request}")

    def pick(weights):
        return rng.choices(list(weights), list(weights.values()))[0]

    def step(number):
        tool, twist = pick(TOOLS), pick(TWISTS)
        key = f"{KEY_OF[tool]}:{request + rng.randrange(NEARBY_KEYS)}"
        return Step(tool, key, f"v{number}", None if twist == "meddled" and KEY_OF[tool] != "slot" else twist)

    steps = [step(number) for number in range(6)]
    branches = {name: rng.sample(steps, rng.randint(1, 3)) for name in "abc"}
    winner, other = rng.sample(sorted(branches), 2)
    return Plan(request, branches, winner if rng.random() < 0.9 else None, other if rng.random() < 0.2 else None)
