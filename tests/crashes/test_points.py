"""SIGKILL at every named fault point. The judge is the service's own log, or the receiver's."""

import itertools
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from urllib3.exceptions import HTTPError

from effects import Ledger
from tests.chaos import overseer, tools
from tests.chaos.judge import FINAL, NEVER_STORED, judge
from tests.chaos.service import Service
from tests.crashes.race import plan, race
from tests.crashes.traps import Traps
from tests.support import ROOT, eventually, quiesce
from tests.support.inbox import Inbox
from tests.support.processes import environment

AGENT_CRASHES = [
    # The stage, the point, how the run ends, and what the service is asked to do.
    ("book", "client.before_send", "aborted", "apply edit, undo edit"),
    ("book", "client.after_answer", "aborted", "apply edit, undo edit"),
    ("book", "client.before_call", "aborted", "apply edit, undo edit"),
    ("book", "client.after_call", "aborted", "apply edit, apply book, undo book, undo edit"),
    ("notify", "client.after_answer", "aborted", "apply edit, apply book, undo book, undo edit"),
    ("select", "client.after_send", "committed", "apply edit, apply book, undo edit, apply notify"),
]
STORE = ["store.before_commit", "store.after_commit"]
WORKER = [f"worker.{when}_{step}" for step in ("check", "undo", "call") for when in ("before", "after")]
DECISION = ["decision.before_commit", "decision.after_commit"]
WEBHOOK = ["webhook.before_commit", "webhook.after_commit", "webhook.before_send", "webhook.after_send"]
PRUNE = ["prune.before_commit", "prune.after_commit"]
RESTORE = ["restore.before_commit", "restore.after_commit"]

EVERYTHING = ["apply book", "apply edit", "apply notify", "undo edit"]
numbers = itertools.count(1)


def test_every_fault_point_has_a_crash_test():
    source = "".join(path.read_text() for app in ("effects", "escalations") for path in (ROOT / app).rglob("*.py"))
    named = {*re.findall(r'reached\("(.+?)"\)', source), *re.findall(r'"(\w+\.(?:before|after)_\w+)"', source)}
    tested = {point for _, point, *_ in AGENT_CRASHES} | {*STORE, *WORKER, *DECISION, *WEBHOOK, *PRUNE, *RESTORE}
    assert named == tested


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    return Traps(tmp_path_factory.mktemp("traps"))


@pytest.fixture(scope="module")
def service():
    with Service() as service, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHAOS_SERVICE", service.env["CHAOS_SERVICE"])
        yield service


@pytest.fixture(scope="module")
def stack(start_module_stack, service, traps):
    return start_module_stack("tests.chaos.tools", env=service.env | traps.env, heartbeat=4)


@pytest.fixture
def ledger(stack):
    return Ledger(stack.url, stack.agent_token, patience=120)


@pytest.fixture
def number():
    return next(numbers)


def changes(service, number):
    return [f"{entry.op} {entry.call[0]}" for entry in service.log if entry.request == number]


def ending(ledger, number):
    def ended():
        [found] = overseer.endings(ledger, [number]).values()
        assert found.status in FINAL
        return found

    return eventually(ended, timeout=120)


def judged(ledger, service, number):
    """The run's status, once it has ended and the log bears that ending out."""
    found = ending(ledger, number)
    assert judge([plan(number)], {number: found}, service.log, {}) == []
    return found.status


@pytest.mark.parametrize(("stage", "point", "status", "asked"), AGENT_CRASHES)
def test_an_agent_is_killed(stack, ledger, service, number, stage, point, status, asked):
    command = [sys.executable, "-m", "tests.crashes.agent", str(number), stage, point]
    assert subprocess.run(command, cwd=ROOT, env=environment(stack.env)).returncode == -signal.SIGKILL
    assert judged(ledger, service, number) == status
    assert sorted(changes(service, number)) == sorted(asked.split(", "))


@pytest.mark.parametrize("point", STORE)
@pytest.mark.parametrize("fatal_stage", ["open", "book", "notify", "select"])
def test_the_web_process_is_killed_and_the_agent_notices_nothing(ledger, service, traps, number, fatal_stage, point):
    laid = []
    race(ledger, number, lambda stage: stage == fatal_stage and laid.append(traps.set(point, "web")))
    assert judged(ledger, service, number) == "committed"
    assert sorted(changes(service, number)) == EVERYTHING
    assert not laid[0].exists()


@pytest.mark.parametrize("point", WORKER + STORE)
def test_a_worker_is_killed(ledger, service, traps, number, point):
    with traps.killing(point, "worker"):
        race(ledger, number)
    assert judged(ledger, service, number) == "committed"
    assert sorted(changes(service, number)) == EVERYTHING


@pytest.mark.parametrize("point", STORE)
@pytest.mark.parametrize("step", ["undo", "apply"])
def test_a_worker_is_killed_as_it_records_an_outcome(ledger, service, traps, number, monkeypatch, step, point):
    laid = []

    def lay_trap(pid, op):
        if op == step and not laid:
            laid.append(traps.set(point, "worker"))

    race(ledger, number, lambda stage: stage == "select" and monkeypatch.setattr(service, "on_arrival", lay_trap))
    assert judged(ledger, service, number) == "committed"
    assert sorted(changes(service, number)) == EVERYTHING
    eventually(lambda: not laid[0].exists())


@pytest.mark.parametrize(("point", "role"), [*((point, "web") for point in DECISION), ("worker.after_call", "worker")])
def test_an_approval_cut_short_and_made_again_makes_one_corrective(stack, ledger, service, traps, number, point, role):
    with ledger.run("crash", key=str(number)) as run, run.branch("a"):
        tools.refund(number, f"order:{number}", "a")

    def proposed():
        cases = stack.get(f"/api/v1/runs/{run.id}").json()["escalations"]
        return next((case["id"] for case in cases if case["corrective"]), None)

    case = stack.get(f"/api/v1/escalations/{eventually(proposed)}").json()

    def approve():
        with suppress(HTTPError):
            decision = {"action": "approve", "revision": case["revision"]}
            return stack.post(f"/api/v1/escalations/{case['id']}/decisions", decision).status

    with traps.killing(point, role):
        assert approve() == (None if role == "web" else 200)
    assert eventually(approve) == (200 if point == "decision.before_commit" else 409)
    assert ending(ledger, number).status == "corrected"
    assert changes(service, number) == ["apply refund", "apply charge"]
    assert len(stack.get(f"/api/v1/escalations/{case['id']}").json()["decisions"]) == 1


@pytest.fixture(scope="module")
def receiver(stack):
    with Inbox() as inbox:
        yield inbox, stack.cli("webhook", "add", inbox.url, "--allow-private").stdout.split()[-1]


@pytest.mark.parametrize("point", WEBHOOK)
def test_the_webhook_worker_is_killed_and_the_message_arrives_under_one_id(ledger, receiver, traps, number, point):
    inbox, secret = receiver
    with traps.killing(point), ledger.run("crash") as run:
        run.abort()

    def ids():
        return [
            sent.headers["webhook-id"] for sent in inbox.requests if sent.verified(secret)["data"]["run_id"] == run.id
        ]

    eventually(lambda: len(ids()) >= (2 if point == "webhook.after_send" else 1), timeout=120)
    assert len(set(ids())) == 1


@pytest.mark.parametrize("point", PRUNE)
def test_a_prune_that_is_killed_leaves_a_run_whole_or_gone(start_stack, service, traps, number, point):
    stack = start_stack("tests.chaos.tools", env=service.env | traps.env, heartbeat=30, redis=False)
    run = race(stack.ledger(), number)
    run.wait(timeout=60)
    before = stack.get(f"/api/v1/runs/{run.id}", stack.agent_token).json()
    eventually(lambda: "Would delete 1 run" in stack.cli("prune", "--older-than", "0s", "--dry-run").stdout)
    with traps.killing(point):
        assert stack.cli("prune", "--older-than", "0s", check=False).returncode == -signal.SIGKILL
    if point == "prune.before_commit":
        assert stack.get(f"/api/v1/runs/{run.id}", stack.agent_token).json() == before
    else:
        assert ending(stack.ledger(), number) == NEVER_STORED
    assert sorted(changes(service, number)) == EVERYTHING


@pytest.mark.parametrize("point", RESTORE)
def test_a_restore_that_is_killed_leaves_nothing_or_a_paused_ledger(
    stack, ledger, traps, new_database, tmp_path, point
):
    with ledger.run("kept"):
        stack.cli("backup", file := tmp_path / "backup")
    env = stack.env | {"QUIESCE_DATA": tmp_path / "data", "DATABASE_URL": new_database()}
    env["QUIESCE_SECRET_KEY"] = (stack.data / "secret-key").read_text().strip()
    with traps.killing(point):
        assert quiesce("restore", file, cwd=ROOT, env=env).returncode == -signal.SIGKILL
    again = quiesce("restore", file, cwd=ROOT, env=env)
    assert ("never overwrites" in again.stderr) == (point == "restore.after_commit") == bool(again.returncode)
    code = (
        "from effects.models import *; print(bool(Run.objects.filter(name='kept')), ToolControl.objects.get().paused)"
    )
    assert quiesce("shell", "--no-imports", "-c", code, cwd=ROOT, env=env).stdout.split() == ["True", "True"]
