"""A tool that never returns costs one thread, until its worker is replaced."""

from pathlib import Path

import pytest

from tests.limits import tools
from tests.limits.playing import lose, shown, win
from tests.support import eventually


@pytest.fixture(scope="module", params=["RQ", "threads"])
def stack(start_module_stack, request):
    return start_module_stack("tests.limits.tools", heartbeat=4, redis=request.param == "RQ")


def test_a_staged_call_that_hangs_escalates_and_is_not_sent_again(stack, ledger, path):
    result = win(ledger, lambda: tools.hanging_call(path))
    [pid] = tools.contents(path)
    assert result.status == "escalated"
    assert f":{pid}" in shown(stack, result.run_id)["effects"][0]["error"]
    assert win(ledger, lambda: tools.any_staged(f"{path}.meanwhile", 1)).status == "committed"
    eventually(lambda: pid not in stack.pids("worker"))
    eventually(lambda: [case["cause"] for case in shown(stack, result.run_id)["escalations"]] == ["unknown"])
    assert win(ledger, lambda: tools.any_staged(f"{path}.afterwards", 1)).status == "committed"
    assert tools.contents(path) == [pid]


def test_a_check_that_hangs_is_made_again_by_the_next_worker_with_no_person(stack, ledger, path):
    run = ledger.get(lose(ledger, lambda: tools.hanging_check(path)).run_id)
    assert run.wait(timeout=120, for_people=True).status == "aborted"
    assert not Path(path).exists()
    [pid] = tools.contents(f"{path}.check")
    eventually(lambda: pid not in stack.pids("worker"))
