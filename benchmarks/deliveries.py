"""How soon an event reaches a webhook's receiver, and how many a second one worker delivers."""

import asyncio
import random
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from queue import SimpleQueue
from typing import NamedTuple
from uuid import uuid4

import psutil
from standardwebhooks import Webhook

from benchmarks.load import Timing
from effects import Ledger, effect
from tests.support import Stack

PATIENCE = 120
RUNS_AT_ONCE = 64


class Figures(NamedTuple):
    warning: Timing
    """From an `escalation.opened` event to its arrival."""
    routine: Timing
    """The same for `run.finished`, which waits to be sent with others."""
    per_second: float
    """A backlog, to one endpoint that answers at once."""
    worker_cpu_ms: float
    """For each delivery of that backlog."""


class Arrival(NamedTuple):
    at: float
    head: bytes
    body: bytes

    def delay(self, secret: str) -> float:
        headers = dict(line.split(": ", 1) for line in self.head.decode().strip().split("\r\n")[1:])
        message = Webhook(secret).verify(self.body, headers)
        return self.at - datetime.fromisoformat(message["timestamp"]).timestamp()


@effect(key="refund:{name}", eager=True)
def refund_in_doubt(name: str) -> None:
    raise ConnectionResetError


def measure(database_url: str = "", backlog: int = 5000, samples: int = 100) -> Figures:
    """Through `quiesce up`, with Redis if it is installed. Every message's signature is verified."""
    with (
        tempfile.TemporaryDirectory() as folder,
        _receiver() as (url, arrivals),
        _running(Stack("benchmarks.deliveries", folder, env={"DATABASE_URL": database_url}, heartbeat=30)) as stack,
    ):
        ledger = stack.ledger()

        def subscribe(event: str) -> tuple[str, str]:
            words = stack.cli("webhook", "add", url, "--allow-private", "--event", event).stdout.split()
            return words[2].rstrip("."), words[-1]

        def latency(cause: Callable[[Ledger], None], secret: str) -> Timing:
            delays = []
            for _ in range(samples):
                time.sleep(random.uniform(0, 0.25))  # So that events fall anywhere between two polls.
                cause(ledger)
                delays.append(arrivals.get(timeout=PATIENCE).delay(secret))
            return Timing.of(delays)

        _, secret = subscribe("escalation.opened")
        warning = latency(_escalate, secret)
        endpoint, secret = subscribe("run.finished")
        routine = latency(_finish, secret)

        stack.cli("webhook", "disable", endpoint)
        asyncio.run(_finish_many(ledger, backlog))
        [worker] = map(psutil.Process, stack.pids("webhooks"))
        cpu_before = sum(worker.cpu_times()[:2])
        stack.cli("webhook", "enable", endpoint)
        sent = [arrivals.get(timeout=PATIENCE) for _ in range(backlog)]
        cpu = sum(worker.cpu_times()[:2]) - cpu_before
    if len({each.body for each in sent if each.delay(secret) > 0}) != backlog:
        raise RuntimeError("A message arrived twice.")
    return Figures(warning, routine, backlog / (sent[-1].at - sent[0].at), cpu / backlog * 1000)


def _escalate(ledger: Ledger) -> None:
    with ledger.run("benchmark") as run, run.branch("a"), suppress(ConnectionResetError):
        refund_in_doubt(uuid4().hex)


def _finish(ledger: Ledger) -> None:
    with ledger.run("benchmark"):
        pass


async def _finish_many(ledger: Ledger, count: int) -> None:
    remaining = iter(range(count))

    async def repeat() -> None:
        for _ in remaining:
            async with ledger.run("benchmark"):
                pass

    await asyncio.gather(*(repeat() for _ in range(RUNS_AT_ONCE)))


@contextmanager
def _running(stack: Stack) -> Iterator[Stack]:
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()


@contextmanager
def _receiver() -> Iterator[tuple[str, SimpleQueue[Arrival]]]:
    """It does next to nothing, so that the sender is what is timed."""
    arrivals: SimpleQueue[Arrival] = SimpleQueue()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
                arrivals.put(Arrival(time.time(), head, body))
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/", arrivals
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
