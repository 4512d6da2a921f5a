import os
import re
import subprocess
import sys
from collections import defaultdict

import pytest

from effects.core.words import ENDINGS, UNSETTLED, Action, Cause, Fate
from tests.support import ROOT

from .simulation import FAULTS, simulate

SEEDS = 3000


@pytest.fixture(scope="module")
def seen():
    seen = defaultdict(set)
    for seed in range(SEEDS):
        simulation = simulate(seed)  # It raises if a promise is broken.
        seen["faults"] |= simulation.struck
        seen["actions"] |= simulation.judge.actions_taken
        seen["moves"] |= simulation.store.moves
        for saved in simulation.store.saved.values():
            seen["endings"].add(saved.run.status)
            seen["fates"].update(effect.fate for effect in saved.effects.values())
            seen["causes"].update(case.cause for case in saved.escalations.values())
    return seen


def test_the_promises_hold_through_every_fault_action_cause_fate_and_ending(seen):
    assert seen["faults"] == set(FAULTS)
    assert seen["actions"] == set(Action)
    assert seen["causes"] == set(Cause) - {Cause.UNREADABLE}  # The store opens those, not the core.
    assert seen["fates"] == set(Fate) - UNSETTLED
    assert seen["endings"] == ENDINGS


def test_runs_move_as_the_diagram_in_the_docs_says(seen):
    [diagram] = re.findall(r"```mermaid(.*?)```", (ROOT / "docs" / "concepts.md").read_text(), re.DOTALL)
    arrows = set(re.findall(r"(\w+) --> (\w+)", diagram))
    paths = set(arrows)
    for passed in ("reconciling", "committing"):
        paths |= {(start, end) for start, to in paths if to == passed for since, end in arrows if since == passed}
    moves = {tuple("ended" if status in ENDINGS else status for status in move) for move in seen["moves"]}

    assert arrows <= moves <= paths
    assert set(re.search(r"state ended {(.*?)}", diagram, re.DOTALL)[1].split()) == ENDINGS


def test_a_seed_plays_the_same_in_every_process():
    def trace(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--first", "7", "--show"]
        env = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True).stdout

    first = trace("1")

    assert "run.finished" in first
    assert trace("2") == first
