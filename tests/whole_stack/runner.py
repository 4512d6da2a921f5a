"""Plays many programs at once against one deployment, and judges each when its runs have ended."""

import json
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from effects import LedgerUnavailable
from effects.core.words import ENDINGS
from tests.support import eventually
from tests.whole_stack import sql_faults
from tests.whole_stack.deployment import Deployment
from tests.whole_stack.generator import generate
from tests.whole_stack.judge import Ending, Violation, judge
from tests.whole_stack.occurrences import what_occurred
from tests.whole_stack.processes import AT_ONCE, HUNG_AFTER
from tests.whole_stack.programs import readable
from tests.whole_stack.scripted_operator import Operator
from tests.whole_stack.values import secrets_in
from tests.whole_stack.world import World

STUCK_AFTER = 90
"""Seconds after its agents have finished in which a program's runs must end."""


@dataclass
class Verdict:
    worlds: Path
    violations: defaultdict = field(default_factory=lambda: defaultdict(list))
    """By seed."""
    occurred: Counter = field(default_factory=Counter)

    @property
    def kinds(self):
        return {violation.kind for found in self.violations.values() for violation in found}

    def explain(self, programs=3):
        lines = [f"Seed {s}: {v.kind}: {v.detail}" for s, found in self.violations.items() for v in found[:3]]
        for seed in list(self.violations)[:programs]:
            lines += ["", readable(generate(seed)), f"What happened is in {World(seed, self.worlds).path}"]
        return "\n".join(lines)


def play(seeds, folder, database_url="", env=None, enough=lambda verdict: False, stop=lambda verdict: False):
    """Once there is `enough`, no more programs begin. At `stop`, those under way are left unjudged too."""
    with Deployment(folder, database_url, env or {}) as deployment:
        deployment.start()
        runner, seeds = _Runner(deployment), iter(seeds)
        while not stop(runner.verdict):
            if not enough(runner.verdict):
                runner.begin_some_of(seeds)
            runner.require_a_live_ledger()
            if not (runner.playing or runner.ending):
                break
            time.sleep(0.2)
            runner.operator.settle_what_it_can()
            runner.judge_those_that_ended()
        for where, text in deployment.everything_stored():
            runner.look_for_secrets(where, text)
    return runner.verdict


class _Runner:
    def __init__(self, deployment):
        self.deployment, self.worlds, self.ledger = deployment, deployment.worlds, deployment.stack.ledger()
        self.operator = Operator(deployment.api, self.worlds)
        self.verdict = Verdict(self.worlds)
        self.playing, self.ending = {}, {}
        """Since when, by seed: programs whose agents are at work, and those that only wait for their runs to end."""
        self.sql_faults_counted = 0

    def require_a_live_ledger(self):
        """Otherwise every program would wait out its own time, one after another."""
        eventually(partial(self.deployment.api, "GET", "/escalations?limit=1"), timeout=STUCK_AFTER)

    def begin_some_of(self, seeds):
        for seed in islice(seeds, AT_ONCE - len(self.playing)):
            self.deployment.begin(seed)
            self.playing[seed] = time.monotonic()

    def judge_those_that_ended(self):
        for seed, since in list(self.playing.items()):
            if World(seed, self.worlds).events("finished"):
                del self.playing[seed]
                self.ending[seed] = time.monotonic()
            assert time.monotonic() < since + 2 * HUNG_AFTER, (self.deployment.folder / "agents.log").read_text()
        runs = defaultdict(dict)
        for run_id, name, status in self.deployment.query("SELECT id, name, status FROM effects_run"):
            runs[int(name.split()[0])][run_id] = status
        for seed, since in list(self.ending.items()):
            if ENDINGS.issuperset(runs[seed].values()):
                with suppress(LedgerUnavailable, TimeoutError):
                    self._judge(seed, [self._ending(run_id) for run_id in runs[seed]])
                    del self.ending[seed]
            if seed in self.ending and time.monotonic() > since + STUCK_AFTER:
                self.verdict.violations[seed].append(Violation("stuck", f"Its runs are {runs[seed]}."))
                del self.ending[seed]
        for fault in World(sql_faults.LOG, self.worlds).events()[self.sql_faults_counted :]:
            self.verdict.occurred.update([fault.kind, f"SQL fault {fault.moment}", f"SQL fault in a {fault.process}"])
            self.sql_faults_counted += 1

    def _ending(self, run_id):
        result = self.ledger.get(run_id).wait(1, for_people=True)
        view = eventually(partial(self.deployment.api, "GET", f"/runs/{run_id}"))
        self.look_for_secrets("the API's view of the run", json.dumps(view))
        request, leftovers = view["name"].split()[1], frozenset(left.id for left in result.leftovers)
        undone = frozenset(effect["id"] for effect in view["effects"] if effect["fate"] == "undone")
        return Ending(run_id, request, result.status, result.winner, result.winner_committed, leftovers, undone)

    def _judge(self, seed, endings):
        world = World(seed, self.worlds)
        for violation in judge(generate(seed), world, endings):
            self.verdict.violations[seed].append(violation)
        self.verdict.occurred.update(what_occurred(world, endings))

    def look_for_secrets(self, where, text):
        for seed, surroundings in dict(secrets_in(text)).items():
            self.verdict.violations[seed].append(Violation("leak", f"A redacted value is in {where}: {surroundings}"))
