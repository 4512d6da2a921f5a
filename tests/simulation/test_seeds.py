import os
import subprocess
import sys

from effects.core.words import ENDINGS, Action, Cause, Fate
from tests.support import ROOT

from .simulation import FAULTS, simulate

SEEDS = 4000


def test_the_promises_hold_through_every_fault_action_cause_fate_and_ending():
    seen = {"faults": set(), "actions": set(), "endings": set(), "fates": set(), "causes": set()}
    for seed in range(SEEDS):
        simulation = simulate(seed)  # It raises if a promise is broken.
        seen["faults"] |= simulation.struck
        seen["actions"] |= simulation.judge.actions_taken
        for saved in simulation.store.saved.values():
            seen["endings"].add(saved.run.status)
            seen["fates"].update(effect.fate for effect in saved.effects.values())
            seen["causes"].update(case.cause for case in saved.escalations.values())

    assert seen == {
        "faults": set(FAULTS),
        "actions": set(Action),
        "endings": ENDINGS,
        "fates": set(Fate) - {Fate.QUEUED, Fate.STANDING, Fate.STRAY},
        "causes": set(Cause),
    }


def test_a_seed_plays_the_same_in_every_process():
    def trace(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--first", "7", "--show"]
        env = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True).stdout

    first = trace("1")

    assert "run.finished" in first
    assert trace("2") == first
