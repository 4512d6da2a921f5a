"""POST to a URL that a user gave: only to a checked address, with no redirect, and within limits of time and size.

By default a request has its own connection and is never retried, so `NotSent` proves that the far side saw nothing.
"""

import http.client
import io
import socket
import ssl
import threading
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from itertools import takewhile
from typing import Any, NamedTuple

from standardwebhooks import Webhook
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

URL_CHARS = 2000
IDLE_SECONDS = 1.0
"""Shorter than servers keep an idle connection open."""

Route = tuple[str | None, str | None, bool]

_PORTS = {"http": 80, "https": 443}
_NAT64 = ip_network("64:ff9b::/96")
# Older Pythons count most of this block as global.
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")


class OutboundError(Exception):
    """The request got no answer. The message says why, and leaves out the URL's path, which may be a secret."""


class NotSent(OutboundError):
    """No byte of the request left this machine."""


class Forbidden(NotSent):
    """The URL is malformed, or leads to an address that is not allowed."""


class PrivateAddress(Forbidden):
    """It would be called if private addresses were allowed."""


class NoAnswer(OutboundError):
    """The request may have arrived, and may have been acted on."""


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    truncated: bool


def objection(address: str, *, allow_private: bool) -> str | None:
    """What makes an IP address unfit to be called, or None. It opens no connection."""
    ip = _unwrapped(ip_address(address))
    if ip.is_link_local:
        return "a link-local address, which is never allowed"  # Clouds serve a machine's credentials there.
    if ip.is_multicast or ip.is_unspecified or (ip.is_reserved and not ip.is_loopback):
        return "not the address of a host"
    public = ip.is_global and ip not in _PROTOCOL_ASSIGNMENTS and not (isinstance(ip, IPv6Address) and ip.is_site_local)
    return None if public or allow_private else "a private address"


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address that carries an IPv4 one leads there."""
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip


def parse(url: str) -> Url:
    """Raises `Forbidden` unless `url` is one that `post` can call. It looks up no name."""
    if len(url) > URL_CHARS:
        raise Forbidden(f"The URL is longer than {URL_CHARS:,} characters.")
    try:
        parts = parse_url(url)
    except LocationParseError:
        parts = Url()
    if parts.scheme not in _PORTS or not parts.host or parts.port == 0 or " " in url or not url.isprintable():
        raise Forbidden("The URL must look like https://example.com/path.")
    if parts.auth is not None:
        raise Forbidden("The URL must not hold a user name or password. Requests are authenticated by their signature.")
    return parts


def addresses(url: Url, *, allow_private: bool) -> list[str]:
    """The addresses of the URL's host that may be called. Raises `Forbidden` if it has only others."""
    host = _host(url)
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise NotSent(f"Cannot look up {host}: {_cause(error)}.") from error
    if allowed := [address for address in found if not objection(address, allow_private=allow_private)]:
        return allowed
    subject = host if host == found[0] else f"{host} ({found[0]})"
    refusal = Forbidden if objection(found[0], allow_private=True) else PrivateAddress
    raise refusal(f"{subject} is {objection(found[0], allow_private=allow_private)}.")


def signed_headers(message_id: str, body: bytes, secrets: Iterable[str]) -> dict[str, str]:
    """The headers of Standard Webhooks for a JSON body, with a signature for each `whsec_` secret."""
    now = datetime.now(UTC)
    return {
        "Content-Type": "application/json",
        "User-Agent": "Quiesce",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(secret).sign(message_id, now, body.decode()) for secret in secrets),
    }


class Idle:
    """Connections kept for a moment after a request, to spare the next one its handshakes."""

    def __init__(self) -> None:
        self._kept: dict[socket.socket, tuple[Route, float]] = {}
        self._lock = threading.Lock()

    def take(self, route: Route) -> socket.socket | None:
        self.close_stale()
        with self._lock:
            if found := next((sock for sock, (to, _) in reversed(self._kept.items()) if to == route), None):
                del self._kept[found]
        return found

    def keep(self, route: Route, sock: socket.socket) -> None:
        with self._lock:
            self._kept[sock] = route, time.monotonic() + IDLE_SECONDS

    def close_stale(self) -> None:
        with self._lock:
            for sock in list(takewhile(lambda sock: self._kept[sock][1] <= time.monotonic(), self._kept)):
                del self._kept[sock]
                sock.close()


def post(
    url: str,
    body: bytes,
    headers: Mapping[str, str],
    *,
    allow_private: bool,
    timeout: float,
    max_bytes: int,
    idle: Idle | None = None,
) -> Answer:
    """Any status is an answer, a redirect's too. `timeout` covers the whole exchange, however slowly bytes arrive.

    Give `idle` only for a request that is safe to repeat: if a kept connection fails, it is sent again on a new one.
    """
    deadline = time.monotonic() + timeout
    parts = parse(url)
    route = parts.scheme, parts.netloc, allow_private
    headers = {**headers, "Host": str(parts.netloc), "Connection": "keep-alive" if idle else "close"}

    def exchange(sock: socket.socket) -> Answer:
        reusable = False
        try:
            answer, reusable = _exchange(_Timed(sock, deadline), parts, body, headers, max_bytes)
            return answer
        except TimeoutError as error:
            raise NoAnswer(f"No answer from {parts.netloc} within {timeout:g} s.") from error
        except (OSError, http.client.HTTPException) as error:
            raise NoAnswer(f"No answer from {parts.netloc}: {_cause(error)}.") from error
        finally:
            if idle and reusable:
                idle.keep(route, sock)
            else:
                sock.close()

    if idle and (kept := idle.take(route)):
        try:
            return exchange(kept)
        except NoAnswer:
            if time.monotonic() >= deadline:
                raise
    return exchange(_connect(parts, allow_private, deadline))


def _connect(url: Url, allow_private: bool, deadline: float) -> socket.socket:
    """It dials the very addresses that were checked, so a name cannot be pointed elsewhere in between."""
    untried = addresses(url, allow_private=allow_private)
    while True:
        share = _left(deadline) / len(untried)
        try:
            sock = socket.create_connection((untried.pop(0), url.port or _PORTS[str(url.scheme)]), share)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            sock.settimeout(_left(deadline))
            return _tls().wrap_socket(sock, server_hostname=_host(url).rstrip(".")) if url.scheme == "https" else sock
        except OSError as error:
            if not untried:
                raise NotSent(f"Cannot connect to {url.netloc}: {_cause(error)}.") from error


class _Timed:
    """What `http.client` needs of a socket. A real one's time-out starts afresh with each byte that is dripped."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock, self._deadline = sock, deadline

    def armed(self) -> socket.socket:
        if time.monotonic() >= self._deadline:
            raise TimeoutError
        self._sock.settimeout(_left(self._deadline))
        return self._sock

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self.armed().send(rest) :]

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Incoming(self))

    def close(self) -> None:
        """`post` closes the real one, or keeps it."""


class _Incoming(io.RawIOBase):
    def __init__(self, timed: _Timed) -> None:
        self._timed = timed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._timed.armed().recv_into(buffer)


def _exchange(sock: _Timed, url: Url, body: bytes, headers: Mapping[str, str], max_bytes: int) -> tuple[Answer, bool]:
    """The answer, and whether the connection is fit for another request."""
    connection = http.client.HTTPConnection(_host(url), url.port or 0)
    connection.sock = sock
    connection.request("POST", url.request_uri, body, headers)
    with connection.getresponse() as response:
        content = response.read(max_bytes + 1)
        if response.length and len(content) <= max_bytes:
            raise ConnectionError("the connection closed before the end of the answer")
        # After a 1xx the real answer is still to come, and the next request would take it for its own.
        reusable = response.isclosed() and not response.will_close and response.status >= 200
        return Answer(response.status, response.headers, content[:max_bytes], len(content) > max_bytes), reusable


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _host(url: Url) -> str:
    return str(url.host).strip("[]")


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not valid ({error.verify_message.rstrip('.')})"
    if isinstance(error, http.client.HTTPException) and not isinstance(error, OSError):
        return "what it sent is not valid HTTP"
    return str(getattr(error, "strerror", None) or error)
