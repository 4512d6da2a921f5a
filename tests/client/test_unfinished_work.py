"""A function that returns before it has acted is waited for, or else never counts as done."""

import asyncio
import contextlib
import functools
import io
import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from effects import Absent, DeclarationError, Present, effect, read_only
from tests.client.diary import lose, win


def generator(act):
    yield act()


async def async_generator(act):
    yield act()


async def later(act):
    await asyncio.sleep(0.05)
    return act()


def in_a_thread(act):
    with contextlib.ExitStack() as stack:
        pool = ThreadPoolExecutor()
        stack.callback(pool.shutdown, wait=False)
        return pool.submit(asyncio.run, later(act))


@dataclass
class Request:
    act: object

    def __await__(self):
        return later(self.act).__await__()


LAZY = {
    "generator": generator,
    "async generator": async_generator,
    "map": lambda act: map(lambda _: act(), [1]),  # noqa: C417
    "filter": lambda act: filter(lambda _: act(), [1]),
    "itertools": lambda act: itertools.starmap(act, [()]),
    "context manager": contextlib.contextmanager(generator),
    "async context manager": contextlib.asynccontextmanager(async_generator),
    "list of coroutines": lambda act: [later(act)],
    "list of awaitables": lambda act: [Request(act)],
    "values of a dict": lambda act: {"ada": later(act)}.values(),
    "items of a dict": lambda act: {"ada": 1, "bob": later(act), "cy": 2}.items(),
    "namespace": lambda act: SimpleNamespace(sent=later(act)),
    "generator in a dict": lambda act: {"sent": generator(act)},
}
AWAITABLE = {"coroutine": later, "awaitable": Request, "future": in_a_thread}


def returning(make, act, is_async):
    async def awaited(*e):
        return make(act)

    return awaited if is_async else lambda *e: make(act)


def sending(make, act, is_async, **options):
    body = returning(make, act, is_async=False)

    async def awaited():
        return body()

    return effect(key="k", name="send", settle=0, **options)(awaited if is_async else lambda: body())


def call(tool):
    result = tool()
    return asyncio.run(result) if asyncio.iscoroutinefunction(tool) else result


either = pytest.mark.parametrize("is_async", [False, True], ids=["def", "async def"])


@either
@pytest.mark.parametrize("kind", LAZY)
def test_a_staged_call_that_returns_lazy_work_goes_to_a_person(ledger, kind, is_async):
    sent = []
    result = win(ledger, lambda: call(sending(LAZY[kind], lambda: sent.append(1), is_async, not_applied=Exception)))
    assert (result.status, sent, ledger.effects[0].outcome) == ("escalated", [], "issued_unknown")
    assert "returned before its work was done" in ledger.effects[0].error


@either
@pytest.mark.parametrize("kind", LAZY)
def test_an_eager_call_that_returns_lazy_work_raises(ledger, kind, is_async):
    with pytest.raises(DeclarationError, match="returned before its work was done"):
        lose(ledger, lambda: call(sending(LAZY[kind], list, is_async, eager=True)))
    assert ledger.effects[0].outcome == "issued_unknown"


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    ("make", "is_async"),
    [*itertools.product(AWAITABLE.values(), [False, True]), (lambda act: asyncio.create_task(later(act)), True)],
)
def test_what_can_be_awaited_is_awaited(ledger, make, is_async, eager):
    sent = []
    result = win(ledger, lambda: call(sending(make, lambda: sent.append(1) or "sent", is_async, eager=eager)))
    assert (result.status, sent, ledger.effects[0].result) == ("committed", [1], '"sent"')


def wrapped(finish, act, **options):
    async def send():
        return act()

    return effect(key="k", **options)(functools.wraps(send)(lambda: finish(send())))


@pytest.mark.parametrize("eager", [False, True])
def test_a_plain_wrapper_that_runs_an_async_function_is_called_plainly(ledger, eager):
    sent = []
    result = win(ledger, wrapped(asyncio.run, lambda: sent.append(1), eager=eager))
    assert (result.status, sent) == ("committed", [1])


def test_a_plain_wrapper_that_returns_the_coroutine_is_awaited(ledger):
    async def agent(branch):
        return await wrapped(lambda coroutine: coroutine, lambda: "sent", eager=True)()

    assert ledger.race_sync(agent, 1).value == "sent"


def test_a_task_that_fails_is_the_calls_failure(ledger):
    result = win(ledger, lambda: call(sending(lambda act: asyncio.create_task(later(act)), lambda: 1 / 0, True)))
    assert (result.status, ledger.effects[0].outcome) == ("escalated", "issued_unknown")


def test_a_plain_tool_that_returns_a_task_of_its_callers_loop_raises_and_does_not_hang(ledger):
    async def agent():
        sending(lambda act: asyncio.create_task(later(act)), list, is_async=False, eager=True)()

    with pytest.raises(DeclarationError, match="Task"):
        lose(ledger, lambda: asyncio.run(agent()))


@either
@pytest.mark.parametrize(
    ("make", "status", "left"), [(generator, "escalated", {7}), (later, "aborted", set())], ids=["lazy", "awaitable"]
)
def test_an_undo_is_done_only_when_it_has_acted(ledger, make, status, left, is_async):
    slots = set()
    reserve = effect(key="k", settle=0)(lambda: slots.add(7))
    reserve.check(lambda e: Present() if slots else Absent())
    reserve.undo(returning(make, slots.clear, is_async))
    assert (lose(ledger, reserve).status, slots) == (status, left)


@pytest.mark.parametrize("hook", ["snapshot", "validate"])
def test_a_call_is_not_made_after_a_hook_that_did_not_run(ledger, diary, hook):
    tool = diary.reserve if hook == "snapshot" else diary.send
    getattr(tool, hook)(lambda e: generator(list))
    with pytest.raises(DeclarationError, match="returned before"):
        win(ledger, lambda: tool(7))
    assert diary.log == []


@pytest.mark.parametrize("hook", [generator, async_generator])
def test_a_hook_that_is_a_generator_is_refused_at_once(diary, hook):
    with pytest.raises(DeclarationError, match="The undo of reserve is a generator"):
        diary.reserve.undo(hook)


@pytest.mark.parametrize("result", [io.BytesIO, lambda: sqlite3.connect(":memory:").execute("SELECT 1")])
def test_a_response_or_a_cursor_counts_as_done(ledger, result):
    assert win(ledger, effect(key="k")(lambda: result())).status == "committed"


def test_a_read_may_return_a_stream(run):
    with run.branch():
        assert list(read_only(key="k")(lambda: generator(lambda: 1))()) == [1]


def test_a_call_is_not_sent_again_because_its_result_could_not_be_read(ledger):
    sent = []

    class Reply(dict):
        def values(self):
            if len(sent) < 3:
                raise ConnectionError("the rest of the reply was lost")
            return super().values()

    win(ledger, effect(key="k", settle=0, not_applied=ConnectionError)(lambda: sent.append(1) or Reply()))
    assert (sent, ledger.effects[0].outcome) == ([1], "issued_ok")
