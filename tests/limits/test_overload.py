"""Past its backlog a web process answers 429, and heartbeats still get through."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import urllib3

from effects.core import limits
from effects.core.values import new_run_id
from tests.limits import tools
from tests.limits.playing import shown
from tests.support import eventually

FLOODERS = 32  # Twice the threads of a web process.


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack("tests.limits.tools", heartbeat=4)


def post(stack, commands):
    headers = {"Authorization": f"Bearer {stack.agent_token}"}
    with urllib3.connection_from_url(stack.url, retries=False, timeout=120) as line:
        return line.request("POST", "/api/v1/commands", json.dumps({"commands": commands}), headers=headers)


@contextmanager
def flood(stack):
    """Full batches, sent again soon after a 429 as the client does. It counts the answers' statuses."""
    statuses, over = Counter(), threading.Event()

    def send_until_over():
        while not over.is_set():
            runs = [new_run_id() for _ in range(limits.BATCH_COMMANDS // 2)]
            pairs = [({"op": "open", "run": run, "name": "load"}, {"op": "abort", "run": run}) for run in runs]
            answer = post(stack, [command for pair in pairs for command in pair])
            statuses[answer.status, answer.headers.get("Retry-After")] += 1
            over.wait(0.5 if answer.status == 429 else 0)

    with ThreadPoolExecutor(FLOODERS) as pool:
        senders = [pool.submit(send_until_over) for _ in range(FLOODERS)]
        try:
            yield statuses
        finally:
            over.set()
        for sender in senders:
            sender.result()


@pytest.mark.timeout(600)
def test_load_alone_aborts_no_live_run_and_fails_no_call(stack, ledger, path):
    silent = new_run_id()
    with ledger.run("live") as run:
        post(stack, [{"op": "open", "run": silent, "name": "no heartbeats"}])
        with flood(stack) as statuses:
            eventually(lambda: statuses[429, "1"])
            assert post(stack, [{"op": "heartbeat", "run": run.id}] * limits.BATCH_COMMANDS).status == 200
            assert post(stack, [{"op": "describe", "run": run.id}] * limits.ALWAYS_ADMITTED).status == 200
            # The run that was opened later, with no heartbeats, shows that the timeout has passed under load.
            eventually(lambda: shown(stack, silent)["status"] == "aborted", timeout=400, interval=1)
            with (branch := run.branch("a")):
                tools.create(path)
            run.select(branch)
            assert run.wait(timeout=120).status == "committed"
    assert len(tools.contents(path)) == 1
    assert set(statuses) == {(200, None), (429, "1")}
