"""Each exchange with the ledger is written once, as a generator of things to wait for, and driven either way."""

import asyncio
import inspect
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

from effects.client import finishing

T = TypeVar("T")

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.25


class Wait(Protocol):
    def block(self) -> Any: ...
    def suspend(self) -> Awaitable[Any]: ...


Flow = Generator[Wait, Any, T]


def run(flow: Flow[T]) -> T:
    resume: Callable[[Any], Wait] = flow.send
    value: Any = None
    while True:
        try:
            wait = resume(value)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        except RuntimeError as error:
            if isinstance(value, StopIteration) and error.__cause__ is value:
                raise value from value.__cause__  # The tool's own, which Python replaces as it leaves a generator.
            raise
        try:
            resume, value = flow.send, wait.block()
        except BaseException as error:
            resume, value = flow.throw, error


async def arun(flow: Flow[T]) -> T:
    resume: Callable[[Any], Wait] = flow.send
    value = None
    while True:
        try:
            wait = resume(value)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        try:
            resume, value = flow.send, await wait.suspend()
        except BaseException as error:
            resume, value = flow.throw, error


class Pause(NamedTuple):
    seconds: float

    @classmethod
    def after(cls, began: float) -> "Pause":
        """Before asking again: a fraction of the wait so far, so that polling adds little to any wait.

        Pauses end on a shared beat, so that many waiters ask in one request.
        """
        now = time.monotonic()
        beat = 2.0 ** round(math.log2(min(max((now - began) / 6, _SHORTEST_PAUSE), _LONGEST_PAUSE)))
        return cls(beat - now % beat)

    def block(self) -> None:
        time.sleep(self.seconds)

    def suspend(self) -> Awaitable[None]:
        return asyncio.sleep(self.seconds)


class Invoke(NamedTuple):
    """Run the user's function, `def` or `async def`, until its work is done."""

    fn: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    only_reads: bool = False
    """A read may hand its caller a stream or a future."""

    def block(self) -> Any:
        value = self.fn(*self.args, **self.kwargs)
        waits = inspect.iscoroutine(value) if self.only_reads else finishing.can_be_awaited(value)
        if waits and (loop := _loop_for(value)):
            value = asyncio.run_coroutine_threadsafe(self._result(value), loop).result()
        return self._finished(value)

    async def suspend(self) -> Any:
        if not is_async(self.fn):
            return await asyncio.to_thread(self.block)
        return self._finished(await self._result(self.fn(*self.args, **self.kwargs)))

    async def _result(self, value: Any) -> Any:
        return await (value if self.only_reads else finishing.awaited(value))

    def _finished(self, value: Any) -> Any:
        if not self.only_reads:
            finishing.require_finished(self.fn, value)
        return value


def _loop_for(awaitable: Any) -> asyncio.AbstractEventLoop | None:
    """Where to await it. None for a task whose loop cannot run while this thread waits."""
    if not isinstance(awaitable, asyncio.Future) or awaitable.done():
        return _background_loop(os.getpid())
    loop = awaitable.get_loop()
    return loop if loop.is_running() and loop is not running_loop() else None


def running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def is_async(fn: Callable[..., Any]) -> bool:
    return is_surely_async(fn) or inspect.iscoroutinefunction(inspect.unwrap(fn))


def is_surely_async(fn: Callable[..., Any]) -> bool:
    """A plain wrapper of an `async def` may return its coroutine, or may run it to the end itself."""
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


_starting_loop = threading.Lock()


def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One loop for the whole process, so that async hooks can share their connections."""
    with _starting_loop:
        return _start_loop(pid)


@cache
def _start_loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run_forever() -> None:
        while True:
            # These stop a loop as well as their task. One hook that raises them must not strand all the others.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run_forever, name="quiesce-async-hooks", daemon=True).start()
    return loop
