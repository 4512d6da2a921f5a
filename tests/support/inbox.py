"""An HTTP server on loopback that keeps what is posted to it, and answers as a test tells it to."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)

    def verified(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Inbox(ThreadingHTTPServer):
    """Use it in a `with`. It answers `status` and `body` once `open` is set, or lets `script(wfile)` answer."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.requests, self.connections, self.keep_alive = [], [], False
        self.status, self.body, self.headers, self.script = 200, b"", {}, None
        self.open = threading.Event()
        self.open.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.open.set()
        self.shutdown()
        self.server_close()

    def messages(self, secret, kind=None):
        verified = [request.verified(secret) for request in list(self.requests)]
        return [message for message in verified if kind in (None, message["type"])]


class Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)
        self.protocol_version = "HTTP/1.1" if self.server.keep_alive else "HTTP/1.0"

    def do_POST(self):
        inbox = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        inbox.requests.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        inbox.open.wait()
        with suppress(OSError):
            if inbox.script:
                inbox.script(self.wfile)
                return
            self.send_response(inbox.status)
            for name, value in {"Content-Length": len(inbox.body), **inbox.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(inbox.body)

    def log_message(self, *arguments):
        pass
