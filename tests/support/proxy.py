"""A TCP proxy that loses chosen requests or answers. It suits any protocol in which the two take turns."""

import re
import selectors
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

# The go-ahead for a request's body is not yet its answer.
GO_AHEAD = re.compile(rb"(HTTP/1\.1 100 Continue\r\n\r\n)+")


@dataclass
class Rule:
    """Applies to the next `times` requests that match. `hits` counts them."""

    pattern: bytes
    times: float
    lose: str = ""
    action: Callable[[], object] = lambda: None
    hits: int = 0


class Proxy(socketserver.ThreadingTCPServer):
    """Stands before a loopback port inside a `with`. Patterns are regular expressions, such as `rb"^PUT "`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = ("127.0.0.1", upstream_port)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._rules = []
        self._sent = []
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def drop_answer(self, pattern, times=1):
        """The server gets the request and acts on it. The client sees its connection close."""
        return self._add(Rule(pattern, times, lose="answer"))

    def drop_request(self, pattern, times=1):
        """The server never gets the request. To the client this looks the same."""
        return self._add(Rule(pattern, times, lose="request"))

    def before(self, pattern, action, times=1):
        """Hold the request while `action()` runs, then pass it on."""
        return self._add(Rule(pattern, times, action=action))

    def count(self, pattern):
        """How many requests that match have been passed on since `reset`."""
        with self._lock:
            return sum(1 for data in self._sent if re.search(pattern, data))

    def reset(self):
        with self._lock:
            self._rules.clear()
            self._sent.clear()

    def admit(self, data):
        """Apply the first rule that matches. Returns what is to be lost, if anything."""
        with self._lock:
            rule = next((r for r in self._rules if r.hits < r.times and re.search(r.pattern, data)), Rule(b"", 1))
            rule.hits += 1
            if rule.lose != "request":
                self._sent.append(data)
        rule.action()
        return rule.lose

    def _add(self, rule):
        with self._lock:
            self._rules.append(rule)
        return rule


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            suppress(ConnectionError),
            socket.create_connection(self.server.upstream) as upstream,
            selectors.DefaultSelector() as selector,
        ):
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, selectors.EVENT_READ)
            lose = ""
            while True:
                source = selector.select()[0][0].fileobj
                if not (data := source.recv(1 << 16)):
                    return
                if source is upstream:
                    if lose == "answer" and not GO_AHEAD.fullmatch(data):
                        return
                    self.request.sendall(data)
                else:
                    lose = self.server.admit(data) or lose
                    if lose == "request":
                        return
                    upstream.sendall(data)
