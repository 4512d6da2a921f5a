"""A pause that outlasts the settle window breaks the tool's declaration. The ledger cannot prevent that, but tells."""

import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from effects import Ledger
from tests.chaos.faults import paused
from tests.chaos.overseer import run_id
from tests.chaos.service import Service
from tests.crashes.race import race
from tests.support import ROOT, eventually
from tests.support.processes import environment


class Freeze(ExitStack):
    """Pauses the sender of the next `apply`, and holds that call back, until the block ends."""

    def __init__(self):
        super().__init__()
        self.caught, self._thawed = threading.Event(), threading.Event()

    def __call__(self, pid, op):
        if op == "apply" and not self.caught.is_set():
            self.enter_context(paused([pid]))
            self.callback(self._thawed.set)
            self.caught.set()
            self._thawed.wait()


@pytest.fixture
def service(monkeypatch):
    with Service() as service:
        monkeypatch.setenv("CHAOS_SERVICE", service.env["CHAOS_SERVICE"])
        yield service


@pytest.fixture
def stack(start_stack, service):
    return start_stack("tests.chaos.tools", env=service.env, workers=2, heartbeat=4)


def run(stack):
    return stack.get(f"/api/v1/runs/{run_id(1)}", stack.agent_token).json()


def open_cases(stack):
    return [case["cause"] for case in run(stack)["escalations"] if case["status"] == "open"]


def test_an_agents_call_that_lands_after_its_window_reopens_the_run(stack, service):
    play = "from effects import Ledger; from tests.crashes.race import race; race(Ledger(), 1)"
    with Freeze() as service.on_arrival:
        agent = subprocess.Popen([sys.executable, "-c", play], cwd=ROOT, env=environment(stack.env))
        assert service.on_arrival.caught.wait(120)
        eventually(lambda: run(stack).get("status") == "aborted", timeout=120)
        assert service.log == []
    assert agent.wait(60) not in (0, -signal.SIGKILL)
    assert eventually(lambda: open_cases(stack)) == ["late"]
    assert run(stack)["status"] == "escalated"
    assert [entry.op for entry in service.log] == ["apply"]


def test_a_workers_call_that_lands_after_its_window_is_escalated_as_doubled(stack, service):
    with Freeze() as freeze:
        ledger = Ledger(stack.url, stack.agent_token, patience=120)
        race(ledger, 1, lambda stage: stage == "select" and setattr(service, "on_arrival", freeze))
        eventually(lambda: run(stack)["status"] == "committed", timeout=120)
    assert eventually(lambda: open_cases(stack)) == ["late"]
    assert run(stack)["status"] == "escalated"
    assert [entry.call[0] for entry in service.log].count("notify") == 2
