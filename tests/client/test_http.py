"""The client among proxies: Retry-After, quotas, and the variables that name a proxy."""

import base64
import socket
import time
from email.utils import formatdate
from urllib.parse import urlsplit

import pytest

from effects import Ledger, LedgerUnavailable
from effects.server.demo.tools import reserve_slot
from tests.client.diary import win
from tests.support import eventually
from tests.support.proxy import Proxy

NAME = "ledger.test"


@pytest.fixture
def gateway(stack, inbox):
    """It stands before the ledger, and gives `refuse(body)` instead of the ledger's answer, if that is anything."""

    def answer(out):
        request = inbox.requests[-1]
        inbox.times.append(time.time())
        if refusal := inbox.refuse(request.body):
            out.write(b"HTTP/1.0 %b\r\n\r\n" % refusal.encode())
        else:
            passed = stack.request("POST", urlsplit(request.path).path, stack.agent_token, body=request.body)
            out.write(b"HTTP/1.0 %d -\r\n\r\n%b" % (passed.status, passed.data))

    inbox.script, inbox.refuse, inbox.times, inbox.url = answer, lambda body: None, [], inbox.url.removesuffix("/hook")
    return inbox


@pytest.fixture
def named(monkeypatch):
    """No proxy is set, and `NAME` is this machine, without asking any name server."""
    for variable in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
        monkeypatch.delenv(variable.upper(), raising=False)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest: resolve("127.0.0.1" if host == NAME else host, *rest)
    )


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (429, True), (503, False)])
def test_nothing_is_sent_until_retry_after_has_passed(stack, gateway, status, as_date):
    not_before = []

    def refuse_the_first(body):
        if not not_before:
            not_before.append(int(time.time()) + 2 if as_date else time.time() + 1)
            return f"{status} -\r\nRetry-After: {formatdate(not_before[0], usegmt=True) if as_date else 1}"
        return None

    gateway.refuse = refuse_the_first
    assert win(Ledger(gateway.url, stack.agent_token, patience=60), lambda: None).status == "committed"
    assert gateway.times[1] >= not_before[0]


@pytest.mark.parametrize("retry_after", ["0", "86400", "soon"])
def test_a_quota_that_never_lifts_fails_a_call_in_the_end(gateway, retry_after):
    gateway.refuse = lambda body: f"429 -\r\nRetry-After: {retry_after}"
    with pytest.raises(LedgerUnavailable, match="quota"), Ledger(gateway.url, "token", patience=0.5).run("test"):
        pass


def test_a_busy_ledger_slows_a_call_past_its_patience(stack, gateway, shop):
    gateway.refuse = lambda body: "429 -\r\nRetry-After: 1" if len(gateway.times) <= 4 else None
    ledger = Ledger(gateway.url, stack.agent_token, patience=3)
    assert win(ledger, lambda: reserve_slot(1, "Ada")).status == "committed"
    assert len(shop.records("slots", id="1")) == 1


def test_an_outcome_outlasts_a_quota(stack, gateway, shop):
    gateway.refuse = lambda body: "429 -" if b'"op":"report"' in body else None
    with stack.ledger().run("test") as run:
        with Ledger(gateway.url, stack.agent_token, patience=1).branch(run.branch("a").id):
            reserve_slot(2, "Ada")
        gateway.refuse = lambda body: None
        run.select("a")
    assert (run.wait(60).status, len(shop.records("slots", id="2"))) == ("committed", 1)


def test_http_proxy_carries_the_calls_and_gets_its_credentials(stack, gateway, named, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", gateway.url.replace("http://", "ada:p%40ss@"))
    assert win(Ledger(f"http://{NAME}:{stack.port}", stack.agent_token), lambda: None).status == "committed"
    request = gateway.requests[0]
    assert request.path == f"http://{NAME}:{stack.port}/api/v1/commands"
    assert request.headers["host"] == f"{NAME}:{stack.port}"
    assert base64.b64decode(request.headers["proxy-authorization"].split()[1]) == b"ada:p@ss"


def test_https_proxy_is_asked_for_a_tunnel_and_is_named_without_its_password(inbox, named, monkeypatch):
    with Proxy(inbox.server_port) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//ada:secret@"))
        with (
            pytest.raises(LedgerUnavailable, match=rf"\(through the proxy {proxy.url}\)"),
            Ledger(f"https://{NAME}:{inbox.server_port}", "qsc_token", patience=0.5).run("test"),
        ):
            pass
        eventually(lambda: proxy.count(b"^CONNECT %b:" % NAME.encode()))
        assert proxy.count(b"qsc_token") == 0


@pytest.mark.parametrize(("host", "no_proxy"), [("127.0.0.1", ""), ("localhost", ""), (NAME, "example.org, .test")])
def test_loopback_and_no_proxy_go_direct(stack, gateway, named, monkeypatch, host, no_proxy):
    monkeypatch.setenv("HTTP_PROXY", gateway.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert win(Ledger(f"http://{host}:{stack.port}", stack.agent_token), lambda: None).status == "committed"
    assert gateway.requests == []


def test_a_proxy_of_another_kind_is_refused_by_its_variable(named, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(LedgerUnavailable, match=f"HTTPS_PROXY must start with .* add {NAME} to NO_PROXY"):
        Ledger(f"https://{NAME}", "token")
