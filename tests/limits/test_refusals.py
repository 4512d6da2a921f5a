"""Past each limit there is a refusal that names it, from a web process whose memory is capped."""

import http.client
import json
import sys
from contextlib import closing

import psutil
import pytest

from effects import EffectBudgetExceeded
from effects.core import limits
from effects.core.errors import InvalidRequest
from effects.core.values import branch_id, new_id, new_run_id
from tests.limits import tools
from tests.limits.playing import limited, send, win

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit a running process.")

HEADROOM = 160 * 1024 * 1024
RUN = new_run_id()
CALL = {"op": "call", "run": RUN, "branch": branch_id(RUN, "a"), "id": new_id(RUN), "tool": "t", "version": 1}
CALL |= {"traits": {}, "keys": ["k"], "digest": "d", "args": {"json": "{}"}}
OPEN = {"op": "open", "run": RUN, "name": "n"}
NEARLY_A_REQUEST = limits.REQUEST_BYTES - 1000


@pytest.fixture
def capped(stack, ledger, path, request):
    """Afterwards the same web process must still commit a run."""
    pids, headroom = stack.pids("web"), getattr(request, "param", HEADROOM)
    with limited(pids, psutil.RLIMIT_DATA, lambda process: process.memory_info().data + headroom):
        yield stack
    assert win(ledger, lambda: tools.create(path)).status == "committed"
    assert stack.pids("web") == pids


def post(stack, body):
    return stack.request("POST", "/api/v1/commands", stack.agent_token, body=body)


def body_of(command):
    return json.dumps({"commands": [command]}, separators=(",", ":")).encode()


BODIES = {
    "one command too many": (lambda: json.dumps({"commands": [OPEN] * 1001}).encode(), "1,000 commands"),
    "millions of commands": (lambda: b'{"commands":[%b0]}' % (b"0," * (NEARLY_A_REQUEST // 2)), "1,000 commands"),
    "endless nesting": (lambda: b'{"commands":' + b"[" * NEARLY_A_REQUEST, "body must be"),
    "not UTF-8": (lambda: json.dumps({"commands": []}).encode("utf-16"), "body must be"),
    "empty": (lambda: b"", "body must be"),
}
COMMANDS = {
    "huge arguments": (lambda: CALL | {"args": {"json": json.dumps({"a": "x" * 15_000_000})}}, "bytes"),
    "large arguments": (lambda: CALL | {"args": {"json": json.dumps({"a": "x" * limits.PAYLOAD_BYTES})}}, "1,048,576"),
    "deep arguments": (lambda: CALL | {"args": {"json": '{"a":' + "[" * 500_000 + "]" * 500_000 + "}"}}, "64 levels"),
    "NaN": (lambda: CALL | {"args": {"json": '{"a":NaN}'}}, "not valid JSON"),
    "a number past a float": (lambda: CALL | {"args": {"json": '{"a":1e999}'}}, "not valid JSON"),
    "a long key": (lambda: CALL | {"keys": ["k" * (limits.KEY_CHARS + 1)]}, "512"),
    "one key too many": (lambda: CALL | {"keys": list(map(str, range(limits.KEYS_PER_CALL + 1)))}, "64"),
    "millions of keys": (lambda: CALL | {"keys": ["kk"] * (NEARLY_A_REQUEST // 5)}, "bytes"),
    "a long name": (lambda: OPEN | {"name": "n" * (limits.NAME_CHARS + 1)}, "128"),
    "NUL in a name": (lambda: OPEN | {"name": "a\0"}, "name"),
    "too many labels": (lambda: OPEN | {"labels": dict.fromkeys(map(str, range(limits.LABELS + 1)), "x")}, "32"),
    "too large a budget": (lambda: OPEN | {"max_effects": limits.EFFECTS + 1}, "100000"),
    "too far a deadline": (lambda: OPEN | {"deadline": 1e300}, "deadline"),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_bad_request_is_refused(capped, case):
    body, cause = BODIES[case]
    answer = post(capped, body())
    assert answer.status == 422
    assert cause in answer.json()["message"]


@pytest.mark.parametrize("case", COMMANDS)
def test_a_bad_command_is_refused(capped, case):
    command, cause = COMMANDS[case]
    [answer] = post(capped, body_of(command())).json()["answers"]
    assert answer["error"] == "InvalidRequest"
    assert cause in answer["message"]


def test_a_request_that_is_too_large_is_refused_before_it_is_read(capped):
    line = http.client.HTTPConnection("127.0.0.1", capped.port, timeout=60)
    headers = {"Authorization": f"Bearer {capped.agent_token}", "Content-Length": str(100 * limits.REQUEST_BYTES)}
    line.request("POST", "/api/v1/commands", b'{"commands":[', headers)
    answer = line.getresponse()
    assert (answer.status, b"16,777,216 bytes" in answer.read()) == (413, True)
    line.close()


def test_a_chunked_request_is_read_whole(capped):
    run = new_run_id()
    body = body_of(OPEN | {"run": run})
    assert post(capped, iter([body[:9], body[9:-1], b" " * 200_000, body[-1:]])).status == 200
    assert capped.get(f"/api/v1/runs/{run}").json()["status"] == "open"


def test_the_rest_of_the_api_reads_chunked_requests_too(capped):
    body = json.dumps({"action": "report", "revision": 1}).encode()
    answer = capped.request("POST", f"/api/v1/escalations/{RUN}-e1/decisions", body=iter([body[:9], body[9:]]))
    assert (answer.status, answer.json()["message"]) == (404, f"There is no escalation {RUN}-e1.")


def test_a_chunked_request_is_refused_at_the_limit_without_waiting_for_its_end(capped):
    with closing(http.client.HTTPConnection("127.0.0.1", capped.port, timeout=60)) as line:
        headers = {"Authorization": f"Bearer {capped.agent_token}", "Transfer-Encoding": "chunked"}
        unfinished = b"%x\r\n" % (100 * limits.REQUEST_BYTES) + b" " * (limits.REQUEST_BYTES + 64 * 1024)
        line.request("POST", "/api/v1/commands", unfinished, headers)
        answer = line.getresponse()
        assert (answer.status, b"16,777,216 bytes" in answer.read()) == (413, True)


def test_a_branch_past_the_limit_is_refused_by_the_ledger_too(capped):
    run = new_run_id()
    forks = [{"op": "fork", "run": run, "name": str(number)} for number in range(limits.BRANCHES + 1)]
    send(capped, [OPEN | {"run": run}, *forks[:999]])
    last, refused, _ = send(capped, [*forks[999:], {"op": "abort", "run": run}]).json()["answers"]
    assert (last["answer"], refused["message"]) == ("forked", "A run can have at most 1,000 branches.")


def test_a_run_is_refused_more_effects_than_its_budget(capped, ledger, tmp_path):
    with ledger.run("many") as run, run.branch("a"):
        for number in range(100):
            tools.any_staged(str(tmp_path / str(number)), 1)
        with pytest.raises(EffectBudgetExceeded, match="max_effects=100"):
            tools.create(str(tmp_path / "last"))


@pytest.mark.parametrize("capped", [8 * limits.RUN_PAYLOAD_BYTES], indirect=True)
def test_a_run_is_refused_more_arguments_than_it_can_hold(capped, ledger, tmp_path):
    value = "x" * (limits.PAYLOAD_BYTES - 1000)
    with ledger.run("heavy") as run, run.branch("a"):
        for number in range(limits.RUN_PAYLOAD_BYTES // limits.PAYLOAD_BYTES):
            tools.any_staged(str(tmp_path / str(number)), value)
        with pytest.raises(InvalidRequest, match=f"{limits.RUN_PAYLOAD_BYTES:,} bytes"):
            tools.any_staged(str(tmp_path / "last"), value)
    assert run.wait(timeout=120).status == "aborted"
