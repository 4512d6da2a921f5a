"""Workers on RQ.

A job drains its queue's work until none has come for a while. As long as one does, a message wakes it, which is
several times quicker than another job.
"""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from queue import SimpleQueue
from types import FrameType
from typing import Any

import django_rq
from django.conf import settings
from redis import RedisError
from rq import Queue, SimpleWorker

from effects.client.pump import Pump, Retire

logger = logging.getLogger(__name__)

LINGER_SECONDS = 2.0

_serving: dict[str, Pump[Any, Any]] = {}


def wake(queue: str, reinforce: bool) -> None:
    _bell_rope(os.getpid()).put((queue, reinforce))


def serve(queue: str, pump: Pump[Any, Any]) -> None:
    _serving[queue] = pump
    worker = django_rq.get_worker(queue, worker_class=f"{__name__}._Worker", serializer=settings.RQ_SERIALIZER)
    worker.work(logging_level="WARNING")


def drain(queue: str) -> None:
    """The one kind of RQ job."""
    pump = _serving[queue]
    try:
        with _listening(queue, pump):
            pump.drain(LINGER_SECONDS)
        pump.drain(0)  # For a message that was sent just as this job stopped listening.
    except Retire:
        signal.raise_signal(signal.SIGTERM)


class _Worker(SimpleWorker):
    """It does not fork, so tools keep their connections and the store its books from one job to the next."""

    max_connection_wait_time = 1

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        for pump in _serving.values():
            pump.stop()
        super().request_stop(signum, frame)  # type: ignore[no-untyped-call]


@cache
def _queue(name: str) -> Queue:
    queue: Queue = django_rq.get_queue(name, commit_mode="auto")
    return queue


def _bell(queue: str) -> str:
    # Channels span a server's numbered databases, which may belong to other ledgers.
    return f"quiesce:{_queue(queue).connection.get_connection_kwargs().get('db') or 0}:{queue}"


@cache
def _bell_rope(pid: int) -> SimpleQueue[tuple[str, bool]]:
    rope: SimpleQueue[tuple[str, bool]] = SimpleQueue()
    threading.Thread(target=_ring_forever, args=[rope], name="quiesce-bell", daemon=True).start()
    return rope


def _ring_forever(rope: SimpleQueue[tuple[str, bool]]) -> None:
    failing = False
    while True:
        for name, reinforce in {rope.get() for _ in range(max(rope.qsize(), 1))}:
            try:
                queue = _queue(name)
                if (not queue.connection.publish(_bell(name), "") or reinforce) and queue.is_empty():
                    queue.enqueue(drain, name, job_timeout=-1, result_ttl=0, failure_ttl=3600)
                failing = False
            except RedisError as error:
                if not failing:
                    logger.warning("Workers cannot be woken until Redis is back: %s", error)
                failing = True


@contextmanager
def _listening(queue: str, pump: Pump[Any, Any]) -> Iterator[None]:
    def listen() -> None:
        with suppress(RedisError, OSError, ValueError), messages:
            for _ in messages.listen():
                pump.ring()

    messages = _queue(queue).connection.pubsub()  # type: ignore[no-untyped-call]
    messages.subscribe(_bell(queue))
    listener = threading.Thread(target=listen, name="quiesce-listener", daemon=True)
    listener.start()
    try:
        yield
    finally:
        with suppress(RedisError):
            messages.unsubscribe()
        listener.join(LINGER_SECONDS)
