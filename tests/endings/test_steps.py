"""A task that is retried inside one branch."""

import asyncio
import threading
from contextlib import suppress

import pytest

from effects import InvalidRequest, Staged, effect
from effects.client import context
from tests.endings.people import agent_process
from tests.endings.records import put, world
from tests.endings.tools import credit, email, reserve, reserve_and_die, reserve_without_answer


def commit(run, branch):
    run.select(branch)
    assert run.wait(60).status == "committed"


def test_a_retried_step_gets_the_recorded_results(ledger):
    def task(branch_id):
        with ledger.branch(branch_id) as branch, branch.step("task-1"):
            return credit("a", 500), credit("a", 500), email("ada", "Hello").effect_id

    with ledger.run("steps") as run:
        branch = run.branch()
        first, retried = task(branch.id), task(branch.id)
        commit(run, branch)

    assert first == retried
    assert world() == ["credit 500", "credit 500", "email Hello"]


def test_steps_of_other_names_are_other_calls(ledger):
    async def main():
        async with ledger.run("steps") as run:
            branch = run.branch()
            for name in (1, 2, 1):
                async with branch.step(name):
                    credit("b", 500)
            await run.aselect(branch)
        return await run.await_result(60)

    assert (asyncio.run(main()).status, world()) == ("committed", ["credit 500"] * 2)


def test_a_step_outranks_the_model_response_that_asked(ledger):
    with ledger.run("steps") as run:
        branch = run.branch()
        for response in ("first try", "second try"):
            with branch.step("task"), context.from_origin(response):
                credit("c", 500), credit("c", 500)
        commit(run, branch)
    assert world() == ["credit 500"]


def test_a_call_that_the_step_itself_retried_is_not_made_again(ledger):
    def task():
        with branch.step("task"):
            try:
                reserve_without_answer(3)
            except TimeoutError:
                reserve_without_answer(3)

    with ledger.run("steps") as run:
        branch = run.branch()
        task(), task()
        commit(run, branch)
    assert world() == ["table 3"]


def test_a_call_that_a_framework_timed_out_and_asked_again_is_not_made_by_the_retry(ledger):
    landed, go_on = threading.Event(), threading.Event()

    @effect(key="tickets", eager=True)
    def open_ticket() -> int:
        put("ticket")
        landed.set()
        return go_on.wait(60)

    async def ask(response):
        with context.from_origin(response):
            await asyncio.to_thread(open_ticket)

    async def main():
        async with branch.step("task"):
            first = asyncio.create_task(ask("first"))
            await asyncio.to_thread(landed.wait)
            first.cancel()
            with suppress(asyncio.CancelledError):
                await first
            asyncio.get_running_loop().call_later(0.3, go_on.set)
            await ask("second")
        async with branch.step("task"):
            await ask("third")

    with ledger.run("steps") as run:
        branch = run.branch()
        asyncio.run(main())
        commit(run, branch)
    assert world() == ["ticket"]


@pytest.mark.parametrize("dies", ["inside a call", "before it confirms a staged call"])
def test_a_task_that_was_killed_can_be_run_again(stack, ledger, dies):
    with ledger.run("steps") as run:
        branch = run.branch()
        task = f"""
            with ledger.branch({branch.id!r}) as branch, branch.step("task"):
                email.validate(lambda e: os._exit(9))
                reserve(1), reserve_and_die(2), email("ada", "Booked")
        """
        assert agent_process(stack, task, DIE="yes" * (dies == "inside a call")) == 9
        with branch.step("task"):
            assert reserve(1) == 1
            reserve_and_die(2)
            assert isinstance(email("ada", "Booked"), Staged)
        commit(run, branch)
    assert world() == ["table 1", "table 2", "email Booked"]


def test_a_step_needs_a_name(ledger):
    with ledger.run("steps") as run, pytest.raises(InvalidRequest, match="needs a name"):
        run.branch().step(None)
