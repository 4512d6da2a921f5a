"""Through `quiesce up`, Redis and a real RQ worker."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from redis import Redis

from tests.support import ROOT, eventually, free_port
from tests.support.inbox import Inbox
from tests.webhooks import tools


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack("tests.webhooks.tools", heartbeat=30)


@contextmanager
def endpoint(stack, *arguments, **options):
    """The id of an endpoint that lasts for the block, and the last word that adding it printed."""
    printed = stack.cli(*arguments, **options).stdout
    number = re.search(r"endpoint (\d+)", printed)[1]
    yield number, printed.split()[-1]
    stack.cli("webhook", "remove", number, "--force")


def webhook(stack, url):
    return endpoint(stack, "webhook", "add", url, "--allow-private")


def race(stack, loser):
    with stack.ledger().run("race") as run:
        with run.branch("a"):
            loser()
        run.select(run.branch("b"))
    run.wait(timeout=60)
    return run


def test_a_report_reaches_the_example_receiver(stack, tmp_path):
    port, log = free_port(), tmp_path / "log"
    with webhook(stack, f"http://127.0.0.1:{port}/") as (number, secret), log.open("w") as out:
        command = [sys.executable, ROOT / "examples/webhook_receiver.py", "--secret", secret, "--port", str(port)]
        with subprocess.Popen(command, stdout=out) as receiver:
            try:
                eventually(lambda: "Listening" in log.read_text())
                run = race(stack, lambda: tools.refund(str(tmp_path / "refund")))
                [case] = stack.get(f"/api/v1/runs/{run.id}").json()["escalations"]
                decision = {"action": "report", "revision": case["revision"], "note": "Let it stand."}
                assert stack.post(f"/api/v1/escalations/{case['id']}/decisions", decision).status == 200
                eventually(lambda: "Its tool has no undo." in log.read_text())
                stack.cli("webhook", "rotate", number, "--overlap", "0")
                assert "It answered 401" in stack.cli("webhook", "ping", number, check=False).stderr
            finally:
                receiver.terminate()
    assert f"run {run.id}, version 1" in log.read_text()
    assert "ping" not in log.read_text()


def test_an_irreversible_call_in_doubt_is_announced_while_its_run_is_open(stack, inbox, tmp_path):
    with webhook(stack, inbox.url) as (_, secret), stack.ledger().run("doubt") as run:
        with run.branch("a"), pytest.raises(ConnectionResetError):
            tools.refund(str(tmp_path / "refund"), hang_up=True)
        [warning] = eventually(lambda: inbox.messages(secret, "escalation.opened"))
        assert (warning["data"]["run_id"], warning["data"]["cause"]) == (run.id, "unknown")
        assert stack.get(f"/api/v1/runs/{run.id}").json()["status"] == "open"


def test_a_message_survives_a_flushed_redis_a_killed_worker_and_a_failing_receiver(stack, inbox):
    inbox.status = 503
    with webhook(stack, inbox.url) as (number, secret):
        run = race(stack, lambda: None)
        eventually(lambda: "It answered 503" in stack.cli("webhook", "list").stdout)
        stack.signal("webhooks")
        Redis.from_url(stack.redis_url).flushall()
        inbox.status = 200
        stack.cli("webhook", "resend", number)
        eventually(lambda: re.search(r"active\s+0\s+0", stack.cli("webhook", "list").stdout))
    assert [message["data"]["run_id"] for message in inbox.messages(secret)].count(run.id) >= 2


def test_an_endpoint_that_hangs_delays_neither_another_nor_an_undo(stack, inbox, tmp_path):
    with Inbox() as dead, webhook(stack, dead.url), webhook(stack, inbox.url) as (_, secret):
        dead.open.clear()
        made = {race(stack, lambda n=n: tools.create(str(tmp_path / str(n)))).id for n in range(30)}
        eventually(lambda: made <= {message["data"]["run_id"] for message in inbox.messages(secret)})
        assert list(tmp_path.iterdir()) == []
        assert 0 < len(dead.requests) < len(made)


def test_an_alert_links_to_the_case(stack, inbox, tmp_path):
    saved_on_windows = f"\ufeffjson://127.0.0.1:{inbox.server_port}/\r\n"
    with endpoint(stack, "alert", "add", "-", input=saved_on_windows) as (number, _):
        race(stack, lambda: tools.refund(str(tmp_path / "refund")))
        alert = eventually(lambda: inbox.requests)[0].json()
        assert re.search(rf"refund: .* {stack.url}/escalations/\w+-e1/", alert["message"])
        stack.cli("alert", "ping", number)
        assert inbox.requests[-1].json()["title"] == "Quiesce: this is a test"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["add", "http://127.0.0.1/"], "--allow-private"),
        (["add", "hook"], "https://"),
        (["ping", "99"], "webhook list"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_change(stack, arguments, advice):
    done = stack.cli("webhook", *arguments, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, advice in line) == (1, True)
