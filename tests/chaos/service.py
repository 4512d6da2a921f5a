"""The outside world: a service on loopback that logs every change made to it.

It protects nobody. It applies a repeated call again, and an undo removes the latest change on its key, whoever made
it. So only the ledger stands between a fault and a wrong log.
"""

import json
import os
import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import NamedTuple

THIRD_PARTY = "a third party"
LATE_SECONDS = 1.0


class Entry(NamedTuple):
    op: str
    """Either apply or undo."""
    effect: str
    request: int
    call: tuple[str, str, str]
    """Tool, key and value."""
    removed: str | None = None
    """For an undo: whose change it took away."""


class Service(ThreadingTCPServer):
    """Use it in a `with`. `on_arrival(pid, op)` is called while the sender waits, before anything is applied."""

    request_queue_size = 1024
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.env = {"CHAOS_SERVICE": str(self.server_address[1])}
        self.log = []
        self.told = {}
        """By request: the winner whose selection an agent saw accepted."""
        self.taken = self.allowed = 0
        self.on_arrival = lambda pid, op: None
        self.in_progress = set()
        self.lock = threading.Lock()
        self._changes = defaultdict(list)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def standing(self, key):
        return [effect for effect in self._changes[key] if effect != THIRD_PARTY]

    def do_take(self):
        if self.taken >= self.allowed:
            return None
        self.taken += 1
        return self.taken

    def do_tell(self, request, winner):
        self.told[request] = winner

    def do_look(self, key):
        return self._changes[key][-1:]

    def do_check(self, effect, key, commutes):
        if effect not in self._changes[key]:
            return "absent"
        return "present" if commutes or self._changes[key][-1] == effect else "changed"

    def do_apply(self, effect, request, call, twist):
        self.log.append(Entry("apply", effect, request, tuple(call)))
        self._changes[call[1]] += [effect, THIRD_PARTY] if twist == "meddled" else [effect]
        return effect

    def do_undo(self, effect, request, call, commutes):
        changes = self._changes[call[1]]
        place = changes.index(effect) if commutes and effect in changes else -1
        self.log.append(Entry("undo", effect, request, tuple(call), changes.pop(place) if changes else None))


class Handler(StreamRequestHandler):
    def handle(self):
        with suppress(OSError):  # The sender was killed.
            if line := self.rfile.readline():
                self.server.in_progress.add(self)
                try:
                    self.serve(*json.loads(line))
                finally:
                    self.server.in_progress.discard(self)

    def serve(self, pid, op, arguments):
        self.server.on_arrival(pid, op)
        twist = arguments.get("twist")
        if twist == "late":
            self.connection.shutdown(socket.SHUT_WR)
            time.sleep(LATE_SECONDS)
        with self.server.lock:
            answer = getattr(self.server, f"do_{op}")(**arguments)
        if twist not in ("late", "unanswered"):
            self.wfile.write(json.dumps(answer).encode() + b"\n")


def ask(op, **arguments):
    with socket.create_connection(("127.0.0.1", int(os.environ["CHAOS_SERVICE"]))) as line:
        line.sendall(json.dumps([os.getpid(), op, arguments]).encode() + b"\n")
        if not (answer := line.makefile("rb").readline()):
            raise ConnectionResetError("The service hung up.")
    return json.loads(answer)
