"""A booking, stock, payments and inbox service over real HTTP. It knows nothing of Quiesce.

    PUT    /slots/7            sets a booking, whoever had it
    POST   /holds              adds a record; also /refunds, /charges, /messages and /texts
    GET    /slots/7            one record; /holds?reference=x lists the records that match
    DELETE /slots/7            honours If-Match; only slots and holds can be deleted

A write with an `Idempotency-Key` that was seen before gets the first answer again, and changes nothing.
"""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

Record = dict[str, Any]
Answer = tuple[int, Any]

COLLECTIONS = ("slots", "holds", "refunds", "charges", "messages", "texts")
DELETABLE = ("slots", "holds")


class Change(NamedTuple):
    method: str
    collection: str
    record: Record


@dataclass
class Fault:
    """What goes wrong with the next `times` requests of one method on one collection.

    The request takes effect at once if `lands` is "first", after the delay if "last", and otherwise never.
    It is answered after `delay` seconds, or as soon as `release` is set, with `status` if one is given.
    """

    method: str
    collection: str
    status: int | None = None
    delay: float = 0
    lands: str = "never"
    times: int = 1
    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


class Shop(ThreadingHTTPServer):
    """Serves on a free loopback port inside a `with`. `log` has every change that it made, in order."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log: list[Change] = []
        self._records: dict[str, dict[str, Record]] = {name: {} for name in COLLECTIONS}
        self._answered: dict[str, Answer] = {}
        self._faults: list[Fault] = []
        self._serials = itertools.count(1)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def records(self, collection: str, **matching: object) -> list[Record]:
        with self._lock:
            return self._matching(collection, matching)

    def suffer(self, fault: Fault) -> Fault:
        with self._lock:
            self._faults.append(fault)
        return fault

    def answer(self, method: str, target: str, headers: Message, body: Record) -> Answer:
        url = urlsplit(target)
        collection, _, name = url.path.strip("/").partition("/")
        if collection not in COLLECTIONS:
            return HTTPStatus.NOT_FOUND, None

        def apply() -> Answer:
            with self._lock:
                if method == "GET":
                    return self._read(collection, name, dict(parse_qsl(url.query)))
                if method == "DELETE":
                    return self._delete(collection, name, headers["If-Match"])
                return self._write(method, collection, name, body, headers["Idempotency-Key"])

        if not (fault := self._next_fault(method, collection)):
            return apply()
        answer = apply() if fault.lands == "first" else (HTTPStatus.SERVICE_UNAVAILABLE, None)
        fault.reached.set()
        fault.release.wait(fault.delay)
        if fault.lands == "last":
            answer = apply()
        return (fault.status, None) if fault.status else answer

    def _next_fault(self, method: str, collection: str) -> Fault | None:
        with self._lock:
            for fault in self._faults:
                if fault.times > 0 and (fault.method, fault.collection) == (method, collection):
                    fault.times -= 1
                    return fault
        return None

    def _matching(self, collection: str, wanted: Record) -> list[Record]:
        records = self._records[collection].values()
        return [record for record in records if all(record.get(name) == value for name, value in wanted.items())]

    def _read(self, collection: str, name: str, query: Record) -> Answer:
        if not name:
            return HTTPStatus.OK, self._matching(collection, query)
        record = self._records[collection].get(name)
        return HTTPStatus.OK if record else HTTPStatus.NOT_FOUND, record

    def _write(self, method: str, collection: str, name: str, body: Record, key: str | None) -> Answer:
        if key in self._answered:
            return self._answered[key]
        serial = str(next(self._serials))
        record = {**body, "id": name or serial, "etag": f"v{serial}"}
        self._records[collection][record["id"]] = record
        self.log.append(Change(method, collection, record))
        if key:
            self._answered[key] = HTTPStatus.OK, record
        return HTTPStatus.OK, record

    def _delete(self, collection: str, name: str, etag: str | None) -> Answer:
        if collection not in DELETABLE:
            return HTTPStatus.METHOD_NOT_ALLOWED, None
        if not (record := self._records[collection].get(name)):
            return HTTPStatus.NOT_FOUND, None
        if etag and etag != record["etag"]:
            return HTTPStatus.PRECONDITION_FAILED, None
        del self._records[collection][name]
        self.log.append(Change("DELETE", collection, record))
        return HTTPStatus.OK, record


class _Handler(BaseHTTPRequestHandler):
    server: Shop

    def respond(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or b"{}")
        status, answer = self.server.answer(self.command, self.path, self.headers, body)
        content = json.dumps(answer).encode()
        with suppress(ConnectionError):  # The caller may have been killed while it waited.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, format: str, *args: Any) -> None:
        pass
