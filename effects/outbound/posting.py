"""One exchange with a checked address, under one deadline.

By default a request has its own connection and is never retried, so `NotSent` proves that the far side saw nothing.
"""

import http.client
import io
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from urllib3.util import Url

from effects.outbound.errors import NoAnswer, NotSent, cause_of
from effects.outbound.guard import PORTS, addresses, host_of, parse

IDLE_SECONDS = 1.0
"""Shorter than servers keep an idle connection open."""

Route = tuple[str | None, str | None, bool]


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    truncated: bool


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
            raise NoAnswer(f"No answer from {parts.netloc}: {cause_of(error)}.") from error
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
            sock = socket.create_connection((untried.pop(0), url.port or PORTS[str(url.scheme)]), share)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            sock.settimeout(_left(deadline))
            return _tls().wrap_socket(sock, server_hostname=host_of(url).rstrip(".")) if url.scheme == "https" else sock
        except OSError as error:
            if not untried:
                raise NotSent(f"Cannot connect to {url.netloc}: {cause_of(error)}.") from error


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
    connection = http.client.HTTPConnection(host_of(url), url.port or 0)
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


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)
