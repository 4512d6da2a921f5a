"""`Ledger.race` in each of its forms."""

import asyncio
import functools
import threading
from contextlib import suppress

import pytest

from effects import BranchClosed, InvalidRequest, NotCommitted, StaleRead, UnkeyedSpeculativeEffect, effect
from tests.support import eventually


def race(ledger, attempt, **options):
    return asyncio.run(ledger.race(attempt, timeout=60, **options))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def for_ever():
    await asyncio.Event().wait()


def test_the_first_finisher_wins_and_the_rest_are_cancelled_and_undone(ledger, diary):
    cancelled = set()

    async def attempt(branch):
        diary.reserve(branch.index)
        diary.send(1, f"from {branch.index}")
        if branch.index == 1:
            return await until(lambda: len(diary.slots) == 3) or "mine"
        try:
            await for_ever()
        finally:
            cancelled.add(branch.index)

    result = race(ledger, attempt)
    assert (result.value, result.winner, result.errors) == ("mine", "branch-1", {})
    assert (diary.slots.keys(), diary.sent, cancelled) == ({1}, ["from 1"], {0, 2})


def test_plain_functions_race_on_threads_and_a_losers_later_calls_are_refused(ledger, diary):
    together, decided, refusals = threading.Barrier(40), threading.Event(), []

    def attempt(branch):
        diary.reserve(branch.index)
        together.wait(60)
        if branch.index:
            decided.wait(60)
            with pytest.raises(BranchClosed) as refusal:
                diary.reserve(100 + branch.index)
            refusals.append(refusal)
        return branch.index

    assert ledger.race_sync(attempt, 40).value == 0
    decided.set()
    eventually(lambda: len(refusals) == 39)
    assert diary.slots.keys() == {0}


class Agent:
    async def __call__(self, branch):
        return "done"


@pytest.mark.parametrize("attempt", [Agent(), functools.partial(Agent.__call__, None), lambda b: Agent()(b)])
def test_anything_that_gives_a_coroutine_is_awaited(ledger, attempt):
    assert race(ledger, attempt).value == "done"


async def judge(value):
    return -abs(value - 2)


@pytest.mark.parametrize("score", [lambda value: value == 2, judge])
def test_score_picks_the_best_of_all_finishers(ledger, diary, score):
    def attempt(branch):
        diary.reserve(branch.index)
        return branch.index

    assert race(ledger, attempt, n=4, score=score).value == 2
    assert diary.slots.keys() == {2}


def test_a_score_that_raises_aborts_the_run(ledger, diary):
    with pytest.raises(ZeroDivisionError):
        race(ledger, lambda branch: diary.reserve(branch.index), score=lambda value: 1 / 0)
    eventually(lambda: diary.slots == {})


def test_stagger_starts_the_next_branch_only_when_needed(ledger):
    started = []

    async def attempt(branch):
        started.append(branch.index)
        if branch.index == 0:
            raise ConnectionError

    assert race(ledger, attempt, stagger=3600).winner == "branch-1"
    assert started == [0, 1]


def test_stagger_hedges_a_slow_branch(ledger):
    async def attempt(branch):
        return branch.index or await for_ever()

    assert race(ledger, attempt, n=2, stagger=0.01).value == 1


def test_a_branch_that_fails_is_undone_while_the_race_goes_on(ledger, diary):
    async def attempt(branch):
        if branch.index == 0:
            diary.reserve(7)
            raise ConnectionError
        await until(lambda: ("free", 7) in diary.log)

    result = race(ledger, attempt, n=2)
    assert (result.status, result.value) == ("committed", None)
    assert isinstance(result.errors["branch-0"], ConnectionError)


def test_when_every_branch_fails_there_is_no_value_and_it_says_why(ledger, diary):
    def attempt(branch):
        diary.reserve(branch.index)
        raise ConnectionError("the model is down")

    result = race(ledger, attempt)
    assert (result.status, len(result.errors), diary.slots) == ("aborted", 3, {})
    with pytest.raises(NotCommitted, match="ConnectionError: the model is down") as caught:
        _ = result.value
    assert isinstance(caught.value.__cause__, ConnectionError)


def test_a_stale_finisher_is_passed_over(ledger, diary):
    async def attempt(branch):
        if branch.index == 0:
            diary.reserve(7)
            return "booked"
        return diary.look(7) and "it was booked already"

    result = race(ledger, attempt, n=2, score=len)
    assert result.value == "booked"
    assert isinstance(result.errors["branch-1"], StaleRead)


@pytest.mark.parametrize("score", [None, bool])
def test_a_call_with_no_key_aborts_the_race_even_if_the_agent_swallows_it(ledger, diary, score):
    async def attempt(branch):
        diary.reserve(branch.index)
        if branch.index == 1:
            with suppress(Exception):
                effect(lambda: None)()
        else:
            await for_ever()

    with pytest.raises(UnkeyedSpeculativeEffect):
        race(ledger, attempt, n=2, score=score)
    eventually(lambda: diary.slots == {})


def test_an_escalated_race_has_no_value(ledger, diary):
    send = diary.sending(eager=True)
    result = race(ledger, lambda branch: send(branch.index), n=2, score=int)
    assert (result.status, len(result.leftovers)) == ("escalated", 1)
    with pytest.raises(NotCommitted, match=result.url):
        _ = result.value


def test_a_deadline_ends_a_race_that_nobody_finishes(ledger):
    result = race(ledger, lambda branch: for_ever(), deadline=0.05)
    assert result.status == "aborted"
    assert "deadline" in result.reason


def test_cancelling_a_race_aborts_it(ledger, diary):
    async def attempt(branch):
        diary.reserve(branch.index)
        await for_ever()

    async def main():
        racing = asyncio.create_task(ledger.race(attempt))
        await until(lambda: len(diary.slots) == 3)
        racing.cancel()
        await asyncio.wait([racing])
        return racing.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (True, 1)
    eventually(lambda: diary.slots == {})


def test_a_race_with_a_used_key_runs_nothing(ledger, diary):
    first = race(ledger, lambda branch: diary.send(1), key="request")
    again = race(ledger, lambda branch: diary.send(2), key="request")
    assert (again.run_id, again.status, again.winner) == (first.run_id, "committed", first.winner)
    assert diary.log == [("send", 1)]


@pytest.mark.parametrize(
    ("attempt", "options", "message"),
    [(print, {"n": 0}, "between 1 and"), (lambda: None, {}, "must take one argument"), ("agent", {}, "must take one")],
)
def test_a_mistake_is_raised_and_not_taken_for_a_failed_branch(ledger, attempt, options, message):
    with pytest.raises(InvalidRequest, match=message):
        race(ledger, attempt, **options)
