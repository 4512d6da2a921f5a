"""The test of the whole stack can fail: with one mend taken out, some generated program shows the fault."""

from importlib.util import find_spec

import pytest

from tests.whole_stack.removed_mends import FAULTS, VARIABLE
from tests.whole_stack.runner import play

# The others take more programs to find: `python -m tests.whole_stack --bring-back FAULT`.
QUICKLY_FOUND = [
    "a retried task repeats its calls",
    "a run ignores the branch around it",
    "a forked child stays in its parent's branch",
    "interleaved generators mix their branches",
    "a lazy result counts as done",
    "a validator runs twice",
    "a secret is passed on in the clear",
]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("fault", QUICKLY_FOUND)
def test_a_fault_is_found_when_its_mend_is_taken_out(tmp_path, fault):
    def found(verdict):
        return FAULTS[fault].violation in verdict.kinds

    verdict = play(range(1000), tmp_path, env={VARIABLE: fault}, stop=found)
    assert found(verdict), verdict.explain()


@pytest.mark.parametrize("fault", FAULTS)
def test_each_mend_can_still_be_taken_out(fault):
    for edit in FAULTS[fault].edits:
        spec = find_spec(edit.module)
        assert compile(edit.apply(spec.loader.get_source(edit.module)), spec.origin, "exec")
