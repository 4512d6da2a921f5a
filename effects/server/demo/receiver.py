"""A webhook receiver that verifies signatures. It needs only the `standardwebhooks` package, so copy it freely."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from standardwebhooks import Webhook, WebhookVerificationError

MOST_BYTES = 128 * 1024 * 1024

Message = dict[str, Any]


class Receiver(ThreadingHTTPServer):
    """Serves on loopback inside a `with`, and calls `handle` once for each message that `secret` has signed."""

    request_queue_size = 128

    def __init__(self, handle: Callable[[Message], None], secret: str = "", port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.secret = secret
        self._handle = handle
        self._handled: set[str] = set()  # A real service keeps these in its database, with the work that they caused.
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def receive(self, body: bytes, headers: dict[str, str]) -> HTTPStatus:
        """Only a 2xx stops the retries, so it is given after the work is done."""
        if not self.secret:
            return HTTPStatus.SERVICE_UNAVAILABLE
        try:
            message = Webhook(self.secret).verify(body, headers)  # The bytes as they came, never parsed JSON.
        except (WebhookVerificationError, ValueError):
            return HTTPStatus.UNAUTHORIZED
        with self._lock:
            if headers["webhook-id"] not in self._handled:  # A message can arrive twice.
                self._handle(message)
                self._handled.add(headers["webhook-id"])
        return HTTPStatus.NO_CONTENT


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    timeout = 30

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) <= MOST_BYTES:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.send_response(self.server.receive(self.rfile.read(int(length)), headers))
        else:
            self.send_response(HTTPStatus.BAD_REQUEST)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
