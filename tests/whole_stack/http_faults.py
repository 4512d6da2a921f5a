"""Fails an agent's requests to the ledger, beneath the client, where urllib3 would meet the network."""

import os
import random
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from unittest.mock import patch

from urllib3 import HTTPConnectionPool, HTTPResponse
from urllib3.exceptions import HTTPError, NewConnectionError, ProtocolError, ReadTimeoutError

STATUSES = (429, 500, 502, 503, 504)
KINDS = ("lost request", "lost answer", "late request", "garbled answer", "outage", *STATUSES)
OUTAGE_SECONDS = 1.5
"""Longer than the patience of some clients."""


@contextmanager
def injected(world, delivery, rate):
    real, dice, down_until = HTTPConnectionPool.urlopen, {}, [0.0]

    def urlopen(pool, method, url, body=None, *args, **options):
        # The body may be an iterator, which a second send would find empty.
        body = body if body is None or isinstance(body, bytes) else b"".join(body)
        send = partial(real, pool, method, url, body, *args, **options)
        chance = dice.setdefault(os.getpid(), random.Random(f"{world.path.name} {delivery} {len(dice)}"))
        if time.monotonic() < down_until[0]:
            raise NewConnectionError(None, "Connection refused")
        if chance.random() >= rate:
            return send()
        kind = chance.choice(KINDS)
        world.note("fault", kind=f"HTTP {kind}", delivery=delivery)
        if kind in ("lost answer", "garbled answer") or (kind in (500, 502, 504, "outage") and chance.random() < 0.5):
            send()
        match kind:
            case "late request":
                threading.Timer(chance.choice([0.02, 0.3]), _send_unheard, [send]).start()
                raise ReadTimeoutError(pool, url, "Read timed out.")
            case "garbled answer":
                return HTTPResponse(b"<html>Welcome to the proxy", status=200)
            case int():
                return HTTPResponse(b"Try later", status=kind, headers={"Retry-After": str(chance.choice([0, 0, 1]))})
            case "outage":
                down_until[0] = time.monotonic() + OUTAGE_SECONDS
        raise ProtocolError("Connection aborted.", ConnectionResetError())

    with patch.object(HTTPConnectionPool, "urlopen", urlopen):
        yield


def _send_unheard(send):
    with suppress(HTTPError):
        send()
