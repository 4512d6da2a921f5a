"""A call is booked to the branch that made it, or it is refused."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from effects import InvalidRequest, Ledger, NoBranch, current_branch, direct
from tests.endings.records import world
from tests.endings.tools import book_party, book_room, email, reserve


def test_a_race_inside_a_branch_is_refused(ledger):
    async def attempt(branch):
        reserve(10 + branch.index)
        await ledger.race(lambda inner: email("ada", "Confirmed"), n=2)

    result = ledger.race_sync(attempt, n=3)

    assert (result.status, world()) == ("aborted", [])
    assert all("Let the sub-agent call its tools in this branch" in str(error) for error in result.errors.values())


def test_only_the_winners_task_can_open_a_run_after_the_commit(ledger):
    async def main():
        ended, tasks = asyncio.Event(), []

        async def follow_up(name):
            await ended.wait()
            await ledger.race(lambda branch: email("ada", f"Survey from {name}"), n=1)

        async def attempt(branch):
            tasks.append(asyncio.create_task(follow_up(branch.name)))
            return branch.index

        await ledger.race(attempt, n=2, score=lambda index: index)
        ended.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [type(error) for error in asyncio.run(main())] == [InvalidRequest, type(None)]
    assert world() == ["email Survey from branch-1"]


def test_a_pool_that_was_forked_inside_direct_is_protected_once_it_enters_a_branch(stack, ledger):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool, ledger.run("pool") as run:
        with direct():
            pool.submit(reserve, 0).result()
        for table, name in enumerate("ab", 1):
            pool.submit(reserve_in, stack.url, stack.agent_token, run.branch(name).id, table).result()
        run.select("b")
    assert (run.wait(60).status, world()) == ("committed", ["table 0", "table 2"])


def reserve_in(url, token, branch_id, table):
    with Ledger(url, token).branch(branch_id):
        return reserve(table)


def test_a_forked_child_is_in_no_branch_until_it_enters_one(stack, ledger):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool, ledger.run("pool") as run:
        for table, name in enumerate("ab"):
            with run.branch(name) as branch:
                with pytest.raises(NoBranch):
                    pool.submit(reserve, table).result()
                pool.submit(reserve_in, stack.url, stack.agent_token, branch.id, table).result()
        run.select("b")
    assert (run.wait(60).status, world()) == ("committed", ["table 1"])


def test_generators_that_yield_inside_their_branches_cannot_be_interleaved(ledger):
    def stream(branch, table):
        with branch:
            yield "thinking"
            reserve(table)

    with ledger.run("streams") as run:
        first, second = stream(run.branch("a"), 1), stream(run.branch("b"), 2)
        next(first)
        with pytest.raises(InvalidRequest, match="branch a is still entered here"):
            next(second)
        list(first)
        run.select("a")
    assert (run.wait(60).status, world()) == ("committed", ["table 1"])


def test_a_task_that_inherited_one_branch_can_enter_another(ledger):
    async def serve(branch, table):
        async with branch:
            reserve(table)

    async def main():
        async with ledger.run("queue") as run:
            async with run.branch("a") as a:
                await asyncio.create_task(serve(run.branch("b"), 2))
                assert current_branch() is a
                reserve(1)
            await run.aselect("b")
        return await run.await_result(60)

    assert (asyncio.run(main()).status, world()) == ("committed", ["table 2"])


def test_a_tool_cannot_call_a_tool_and_what_it_had_done_is_undone(ledger):
    with ledger.run("party") as run:
        with run.branch("a"), pytest.raises(NoBranch, match=r"inside another tool.*reserve\.fn"):
            book_party("ada")
        assert world() == ["party"]
        run.select("a")
    assert (run.wait(60).status, world()) == ("committed", [])


def test_a_staged_call_is_refused_if_a_worker_would_inject_another_value(ledger):
    with ledger.run("rooms", stage=True) as run:
        with run.branch("a"):
            with pytest.raises(InvalidRequest, match="a worker would inject another site"):
                book_room(1, site="paris")
            book_room(2, site="london")
        run.select("a")
    assert (run.wait(60).status, world()) == ("committed", ["room 2 in london"])
