"""The short form of the chaos command, and proof that it can fail."""

import pytest

from tests.chaos.faults import KINDS
from tests.chaos.storm import Options, storm
from tests.support import DATABASE, ROOT


@pytest.mark.database
@pytest.mark.timeout(900)
def test_every_kind_of_fault_leaves_the_services_log_clean(tmp_path):
    verdict = storm(Options(runs=300, faults=len(KINDS), database=DATABASE), tmp_path, print)
    assert verdict.violations == []
    assert verdict.endings["committed"] > 100
    assert sum(entry.op == "undo" for entry in verdict.log) > 100


@pytest.mark.timeout(900)
def test_a_ledger_that_takes_a_late_call_for_never_sent_is_caught(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/tests/chaos/sabotage:{ROOT}")
    verdict = storm(Options(runs=200, faults=0, database="sqlite", stuck_after=10), tmp_path, print)
    assert {violation.kind for violation in verdict.violations} & {"orphan", "doubled"}
