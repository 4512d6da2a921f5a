"""Telling a function that has done its work from one that has only returned something that would do it."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from effects.client import parts
from effects.client.errors import DeclarationError

FUTURES = (asyncio.Future, concurrent.futures.Future)
# Not every iterator or context manager: a cursor and an HTTP response are both, and their work is done.
_LAZY = (Generator, AsyncGenerator, map, filter, zip, enumerate)


def is_generator(fn: Callable[..., Any]) -> bool:
    return inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)


def can_be_awaited(value: Any) -> bool:
    return type(value) not in parts.PLAIN and (inspect.isawaitable(value) or isinstance(value, FUTURES))


async def awaited(value: Any) -> Any:
    """What it comes to in the end. Some libraries' rows and clients can be awaited, and give themselves."""
    while can_be_awaited(value):
        outer, value = value, await (asyncio.wrap_future(value) if isinstance(value, FUTURES) else value)
        if value is outer:
            break
    return value


def require_finished(fn: Callable[..., Any], value: Any) -> None:
    try:
        unfinished = [item for item, _ in parts.walk(value) if _is_unfinished(item, is_inside=item is not value)]
    except Exception:  # A result that cannot be read is not stored. Its error must not pass for the call's own.
        return
    if unfinished:
        for coroutine in filter(inspect.iscoroutine, unfinished):
            coroutine.close()
        raise DeclarationError(
            f"{getattr(fn, '__name__', 'The function')} returned before its work was done: its result is or holds "
            f"a {type(unfinished[0]).__name__}. Finish the work inside it: await each task, and return a list."
        )


def _is_unfinished(value: Any, is_inside: bool) -> bool:
    if isinstance(value, FUTURES):
        return not value.done() or value.cancelled() or value.exception() is not None
    if is_inside and inspect.isawaitable(value):  # The result itself has been awaited, and gave itself.
        return True
    module = type(value).__module__
    from_contextmanager = module == "contextlib" and hasattr(value, "gen")
    return isinstance(value, _LAZY) or inspect.iscoroutine(value) or module == "itertools" or from_contextmanager
