"""A versioned reservation service over HTTP. It applies recorded results, and knows nothing of Quiesce.

    GET    /7/reservation:X   the revisions of that record in task 7, oldest first
    POST   /7/reservation:X   adds a revision, or answers 422 if its recorded result is an error; ?dry-run only asks
    DELETE /7/reservation:X   reverts the newest revision, if it has the version in If-Match

Each task was recorded from the same starting state, so each has records of its own.
"""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypedDict
from urllib.parse import unquote

from .trials import IRREVERSIBLE, Call

URL_VARIABLE = "AIRLINE_URL"


class Revision(TypedDict):
    version: int
    reference: str
    call: dict[str, Any]


class Airline:
    url: str

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._tasks: dict[str, dict[str, list[Revision]]] = defaultdict(lambda: defaultdict(list))
        self._versions = itertools.count(1)

    def holdings(self, task: int) -> dict[str, list[Call]]:
        """The writes that stand on each record of the task, oldest first."""
        with self.lock:
            records = self._tasks[str(task)].items()
            return {name: [Call(**r["call"]) for r in revisions] for name, revisions in records if revisions}

    def revisions(self, task: str, record: str) -> list[Revision]:
        return self._tasks[task][record]

    def write(self, revisions: list[Revision], body: dict[str, Any], dry_run: bool) -> tuple[int, object]:
        if (call := Call(**body["call"])).failed:
            return HTTPStatus.UNPROCESSABLE_ENTITY, call.result
        if dry_run:
            return HTTPStatus.OK, None
        revisions.append(Revision(version=next(self._versions), reference=body["reference"], call=body["call"]))
        return HTTPStatus.CREATED, revisions[-1]

    def revert(self, revisions: list[Revision], version: str | None) -> tuple[int, object]:
        if not revisions or str(revisions[-1]["version"]) != version:
            return HTTPStatus.PRECONDITION_FAILED, f"Version {version} is not the newest."
        if revisions[-1]["call"]["tool"] in IRREVERSIBLE:
            return HTTPStatus.METHOD_NOT_ALLOWED, "That cannot be taken back."
        return HTTPStatus.OK, revisions.pop()


@contextmanager
def serving() -> Iterator[Airline]:
    """An empty airline on a free loopback port."""
    airline = Airline()

    class Handler(BaseHTTPRequestHandler):
        def handle_method(self) -> None:
            path, _, query = self.path.partition("?")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with airline.lock:
                revisions = airline.revisions(*map(unquote, path[1:].split("/")))
                if self.command == "POST":
                    status, answer = airline.write(revisions, json.loads(body), dry_run=query == "dry-run")
                elif self.command == "DELETE":
                    status, answer = airline.revert(revisions, self.headers["If-Match"])
                else:
                    status, answer = HTTPStatus.OK, revisions
                content = json.dumps(answer).encode()
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_DELETE = handle_method

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        airline.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield airline
        finally:
            server.shutdown()
