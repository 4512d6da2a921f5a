"""The guard on outgoing requests. Addresses are only classified; connections go only to this test's own servers."""

import itertools
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from effects import outbound
from effects.outbound import posting
from tests.support import eventually
from tests.support.inbox import Inbox

PUBLIC = ["93.184.216.34", "172.32.0.1", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
PRIVATE = [
    *("127.0.0.1", "127.9.9.9", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "192.0.0.192", "198.18.0.1"),
    *("::1", "fc00::1", "fec0::1", "::ffff:127.0.0.1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
]
NEVER = ["169.254.1.1", "fe80::1", "::ffff:169.254.1.1", "0.0.0.0", "::", "224.0.0.1", "255.255.255.255", "::a00:1"]


def post(url, body=b"{}", **options):
    usual = {"allow_private": True, "timeout": 60, "max_bytes": 100}
    return outbound.post(url, body, {"X-Test": "1"}, **usual | options)


@pytest.mark.parametrize("address", PUBLIC)
def test_a_public_address_is_allowed(address):
    assert outbound.objection(address, allow_private=False) is None


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_needs_permission(address):
    assert outbound.objection(address, allow_private=False) == "a private address"
    assert outbound.objection(address, allow_private=True) is None


@pytest.mark.parametrize("address", NEVER)
def test_link_local_and_special_addresses_are_refused_even_with_permission(address):
    assert outbound.objection(address, allow_private=True)


@pytest.mark.parametrize(
    "url",
    [
        *("", "example.com/hook", "ftp://example.com", "http://", "http://[::1", "http://a:99999/", "http://a:0/"),
        *("http://a/b c", "http://a/\r\nX: 1", "http://a/\0", "http://user:word@a/", "http://a/" + "x" * 2000),
    ],
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(outbound.Forbidden, match="The URL"):
        outbound.parse(url)


def test_a_request_arrives_whole_and_its_answer_comes_back(inbox):
    inbox.status, inbox.body = 201, b"thanks"
    answer = post(f"{inbox.url}/é?a=1#fragment")
    assert (answer.status, answer.body, answer.truncated) == (201, b"thanks", False)
    [request] = inbox.requests
    assert (request.path, request.body, request.headers["x-test"]) == ("/hook/%C3%A9?a=1", b"{}", "1")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_however_it_is_spelt(inbox, host):
    with pytest.raises(outbound.PrivateAddress):
        post(f"http://{host}:{inbox.server_port}/", allow_private=False)
    assert inbox.requests == []


def test_a_name_is_looked_up_once_and_still_sent_as_the_host(inbox, monkeypatch):
    resolve, asked = socket.getaddrinfo, []

    def resolver(host, *arguments, **options):
        asked.append(host)
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    post(f"http://hooks.test:{inbox.server_port}/")
    assert asked.count("hooks.test") == 1
    assert inbox.requests[0].headers["host"] == f"hooks.test:{inbox.server_port}"


def test_a_redirect_is_not_followed(inbox):
    with Inbox() as elsewhere:
        inbox.status, inbox.headers = 307, {"Location": elsewhere.url}
        assert post(inbox.url).status == 307
        assert elsewhere.requests == []


def test_a_proxy_in_the_environment_is_not_used(inbox, monkeypatch):
    with Inbox() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        post(inbox.url)
        assert (len(inbox.requests), proxy.requests) == (1, [])


def test_an_endless_answer_is_cut_at_the_limit(inbox):
    inbox.script = lambda out: out.writelines(
        itertools.chain([b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(b"x" * 999))
    )
    answer = post(inbox.url)
    assert (answer.body, answer.truncated) == (b"x" * 100, True)


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_dripped_answer_ends_at_the_timeout(inbox, start):
    def drip(out):
        out.write(start)
        while True:
            out.write(b"x")
            time.sleep(0.05)

    inbox.script = drip
    with pytest.raises(outbound.NoAnswer, match="within 1 s"):
        post(inbox.url, timeout=1, max_bytes=10**9)


@pytest.mark.parametrize("sent", [b"", b"SSH-2.0\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"])
def test_a_broken_answer_does_not_prove_that_nothing_was_sent(inbox, sent):
    inbox.script = lambda out: out.write(sent)
    with pytest.raises(outbound.NoAnswer):
        post(inbox.url)


def test_a_refused_connection_proves_that_nothing_was_sent_and_hides_the_path():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(outbound.NotSent, match="Connection refused") as caught:
            post(f"http://127.0.0.1:{unheard.getsockname()[1]}/token")
    assert "token" not in str(caught.value)


def test_a_server_that_reads_nothing_ends_at_the_timeout():
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(outbound.NoAnswer, match="within 1 s"):
        post(f"http://127.0.0.1:{deaf.getsockname()[1]}/", b"x" * 50_000_000, timeout=1)


@pytest.fixture
def idle(inbox, monkeypatch):
    inbox.keep_alive = True
    monkeypatch.setattr(posting, "IDLE_SECONDS", 600)
    return outbound.Idle()


def test_a_connection_is_used_again_only_by_those_who_ask(inbox, idle):
    inbox.body = b"thanks"
    assert [post(inbox.url, idle=idle).body for _ in range(3)] == [b"thanks"] * 3
    assert len(inbox.connections) == 1
    post(inbox.url)
    assert len(inbox.connections) == 2


def test_a_kept_connection_does_not_carry_its_permission_to_another_caller(inbox, idle):
    post(inbox.url, idle=idle)
    with pytest.raises(outbound.PrivateAddress):
        post(inbox.url, idle=idle, allow_private=False)


def test_a_kept_connection_that_the_server_closed_is_replaced(inbox, idle):
    post(inbox.url, idle=idle)
    inbox.connections[0].shutdown(socket.SHUT_RDWR)
    assert post(inbox.url, idle=idle).status == 200
    assert len(inbox.requests) == 2


@pytest.mark.parametrize(
    "sent", [b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + b"x" * 200, b"HTTP/1.1 103 Early Hints\r\n\r\n"]
)
def test_a_connection_with_more_of_an_answer_to_come_is_not_kept(inbox, idle, sent):
    inbox.script = lambda out: out.write(sent)
    post(inbox.url, idle=idle)
    post(inbox.url, idle=idle)
    assert len(inbox.connections) == 2


def test_a_connection_that_stays_idle_is_closed(inbox, idle, monkeypatch):
    monkeypatch.setattr(posting, "IDLE_SECONDS", 0)
    post(inbox.url, idle=idle)
    idle.close_stale()
    eventually(lambda: inbox.connections[0].fileno() == -1)


@pytest.fixture
def secure_inbox(tmp_path, monkeypatch):
    """It has a trusted certificate for `localhost` alone."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem, encoding = tmp_path / "localhost.pem", serialization.Encoding.PEM
    private = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem.write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(encoding) + private)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    posting._tls.cache_clear()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    with Inbox(tls=context) as server:
        yield server
    posting._tls.cache_clear()


def test_a_certificate_is_checked_against_the_name_and_not_the_address(secure_inbox):
    assert post(f"https://localhost:{secure_inbox.server_port}/").status == 200
    with pytest.raises(outbound.NotSent, match="certificate is not valid"):
        post(f"https://127.0.0.1:{secure_inbox.server_port}/")
    assert len(secure_inbox.requests) == 1
