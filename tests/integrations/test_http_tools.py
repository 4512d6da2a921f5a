"""What each answer of an HTTP endpoint proves. Signatures are verified by the `standardwebhooks` library."""

import base64
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from effects import DeclarationError, NotApplied
from effects.integrations.http import http_tool
from tests.support import eventually, free_port

SECRET, OLD_SECRET = (f"whsec_{base64.b64encode(letter * 32).decode()}" for letter in (b"n", b"o"))
PRESENT = (200, {"finding": "present", "observed": {"etag": "1"}})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Webhook(SECRET).verify(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
        self.server.requests.append(request | {"message": self.headers["webhook-id"], "path": self.path})
        status, body = self.server.answers[request["step"]]
        if status:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *line):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        server.answers = {"snapshot": (200, "free"), "call": (201, {"id": 1}), "check": PRESENT, "undo": (204, b"")}
        server.steps = lambda: [request["step"] for request in server.requests]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def declare(service, steps=("call", "check", "undo"), **options):
    urls = {step: f"{service.url}/{step}" for step in steps}
    return http_tool("book", **{"key": "slot:{slot}", "secret": SECRET, "allow_private": True, **urls, **options})


def lose(ledger, tool):
    with ledger.run("http") as run, run.branch("a"), suppress(Exception):
        tool(slot=7)
    return run


def test_each_step_is_signed_and_told_what_it_needs(ledger, service):
    book = declare(service, ("snapshot", "call", "check", "undo"), secret=[OLD_SECRET, SECRET], redact="card")
    args = {"slot": 7, "card": "4242 \0 é", "cents": 10**30}
    with ledger.run("http", scope="acme") as run, run.branch("a"):
        assert book(**args) == {"id": 1}
    assert run.wait(60).status == "aborted"
    assert [request["path"] for request in service.requests] == ["/snapshot", "/call", "/check", "/undo"]
    assert len({request["message"] for request in service.requests}) == 4
    assert service.requests[-1]["effect"] == {
        "id": ledger.effects[0].id,
        "args": args,
        "scope": "acme",
        "version": 1,
        "result": {"id": 1},
        "before": "free",
        "observed": {"etag": "1"},
        "others": [],
    }


@pytest.mark.parametrize("status", [400, 401, 404, 412, 422, 429])
def test_a_rejected_call_did_not_happen(ledger, service, status):
    service.answers["call"] = (status, b"no")
    assert lose(ledger, declare(service)).wait(60).status == "aborted"
    assert (ledger.effects[0].outcome, service.steps()) == ("issued_err", ["call"])


@pytest.mark.parametrize("status", [None, 302, 307, 408, 409, 500, 503])
def test_any_other_failure_is_unknown_until_a_check_finds_it(ledger, service, status):
    service.answers["call"] = (status, b"")
    assert lose(ledger, declare(service)).wait(60).status == "aborted"
    assert (service.steps().count("call"), service.steps()[-2:]) == (1, ["check", "undo"])


@pytest.mark.parametrize("body", [b"", b"OK", b"\xff", b"[" * 100_000, b"x" * 2_000_000], ids=len)
def test_a_success_counts_whatever_its_body(ledger, service, body):
    service.answers["call"] = (200, body)
    book = declare(service)
    assert ledger.race_sync(lambda _: book(slot=7), 1).winner_committed
    assert (ledger.effects[0].outcome, service.steps()) == ("issued_ok", ["call"])


@pytest.mark.parametrize("answer", [(404, b""), (200, b""), (200, {"finding": "gone"}), (500, {"finding": "absent"})])
def test_only_a_finding_is_an_answer_from_a_check(ledger, service, answer):
    service.answers["check"] = answer
    lose(ledger, declare(service, settle=0, may_vanish=True))
    eventually(lambda: "The check of book" in ledger.effects[0].error)
    assert (ledger.effects[0].fate, "undo" in service.steps()) == ("stray", False)
    service.answers["check"] = (200, {"finding": "absent"})
    eventually(lambda: ledger.effects[0].fate == "absent")


@pytest.mark.parametrize(
    ("step", "answer", "cause"), [("check", (200, {"finding": "changed"}), "changed"), ("undo", (412, b""), "refused")]
)
def test_a_changed_world_escalates_and_is_not_tried_again(ledger, service, step, answer, cause):
    service.answers[step] = answer
    assert lose(ledger, declare(service)).wait(60).status == "escalated"
    assert [case.cause for case in ledger.escalations] == [cause]
    assert service.steps()[-1] == step
    assert service.steps().count(step) == 1


def test_a_check_is_shown_the_runs_other_calls_on_its_key(ledger, service):
    book = declare(service, exclusive=False)
    with ledger.run("http") as run:
        for guest in "ab":
            with run.branch(guest) as branch:
                book(slot=7, guest=guest)
        run.select(branch)
    assert run.wait(60).status == "committed"
    [other] = service.requests[-1]["effect"]["others"]
    assert (other["branch"], other["args"], other["result"]) == ("b", {"slot": 7, "guest": "b"}, {"id": 1})


def test_a_private_address_is_refused_unless_allowed(ledger, service):
    book = http_tool("book", key="slot", eager=True, call=service.url, secret=SECRET)
    with ledger.run("http") as run, run.branch("a"), pytest.raises(NotApplied, match="allow_private=True"):
        book()
    assert (run.wait(60).status, service.requests) == ("aborted", [])


def test_a_connection_that_was_never_made_proves_that_nothing_happened(ledger, service):
    assert lose(ledger, declare(service, call=f"http://127.0.0.1:{free_port()}")).wait(60).status == "aborted"
    assert (ledger.effects[0].outcome, service.requests) == ("issued_err", [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"undo": "/undo"}, "The undo of book: The URL must look like"),
        ({"secret": "hunter2"}, "The secret of book must be whsec_"),
        ({"secret": "whsec_c2hvcnQ="}, "at least 24 bytes"),
        ({"secret": []}, "The secret of book"),
        ({"secret": None}, "The secret of book"),
        ({"setle": 1}, "no option setle"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(service, options, message):
    with pytest.raises(DeclarationError, match=message):
        declare(service, **options)
