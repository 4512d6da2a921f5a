"""A request under a key is carried out once, however often it is delivered."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from effects import BranchClosed, InvalidRequest
from tests.endings.people import agent_process
from tests.endings.records import world
from tests.endings.tools import credit, email, refund, reserve
from tests.support import eventually


@pytest.fixture
def key():
    return uuid4().hex


def handle(ledger, key, text="Credited"):
    def attempt(branch):
        credit(key, 500)
        email("ada", text)

    return ledger.race_sync(attempt, n=1, name="credit", key=key, timeout=60)


def fail(branch):
    reserve(1)
    raise ConnectionError("the model is overloaded")


def test_a_request_redelivered_after_its_agent_was_killed_is_carried_out_once(stack, ledger, key):
    source = f"""
        with ledger.run("credit", key={key!r}) as run:
            with run.branch("branch-0"):
                credit({key!r}, 500), email("ada", "Your credit is on its way")
            os._exit(9)
    """
    assert agent_process(stack, source) == 9

    assert handle(ledger, key).status == "committed"
    assert world() == ["credit 500", "email Credited"]


def test_a_request_that_was_carried_out_makes_no_call_again(ledger, key):
    first = handle(ledger, key)
    with ledger.run("credit", key=key) as again, again.branch(), pytest.raises(BranchClosed):
        credit(key, 500)

    assert (again.decided, again.id, again.wait(60).status) == (True, first.run_id, "committed")
    assert world() == ["credit 500", "email Credited"]


def test_failed_attempts_do_not_use_up_the_key(ledger, key):
    failed = [ledger.race_sync(fail, n=1, name="credit", key=key) for _ in range(3)]
    done, again = handle(ledger, key), handle(ledger, key)

    assert [result.status for result in (*failed, done)] == ["aborted"] * 3 + ["committed"]
    assert len({result.run_id for result in (*failed, done, again)}) == 4
    assert world() == ["credit 500", "email Credited"]


def test_of_several_that_waited_for_a_failing_attempt_one_starts_afresh(ledger, key):
    with ThreadPoolExecutor(6) as pool:
        with ledger.run("credit", key=key) as run, run.branch():
            credit(key, 999)
            waiting = [pool.submit(handle, ledger, key) for _ in range(6)]
            threading.Event().wait(0.5)
            assert world() == ["credit 999"]
        results = [each.result() for each in waiting]

    assert {(result.run_id, result.status) for result in results} == {(results[0].run_id, "committed")}
    assert world() == ["credit 500", "email Credited"]


@pytest.mark.parametrize(("cancelled", "table"), [("duplicate", 50), ("original", 51)])
def test_cancelling_one_handler_does_not_harm_the_other(ledger, key, cancelled, table):
    async def main():
        go_on = asyncio.Event()

        def race(table):
            async def attempt(branch):
                reserve(table)
                await go_on.wait()

            return asyncio.create_task(ledger.race(attempt, n=1, key=key))

        handlers = {"original": race(50)}
        await asyncio.to_thread(eventually, world)
        handlers["duplicate"] = race(51)
        await asyncio.sleep(0.3)
        stopped = handlers.pop(cancelled)
        stopped.cancel()
        await asyncio.wait([stopped])
        go_on.set()
        return await handlers.popitem()[1]

    assert asyncio.run(main()).status == "committed"
    assert world() == [f"table {table}"]


def test_another_kind_of_request_cannot_use_the_key(ledger, key):
    handle(ledger, key)
    with pytest.raises(InvalidRequest, match="already names a 'credit' request"):
        ledger.race_sync(lambda branch: email("ada", "Refunded"), name="refund", key=key)
    assert world() == ["credit 500", "email Credited"]


def test_a_request_that_a_person_aborted_is_not_tried_again(ledger, operator, key):
    with ledger.run("credit", key=key) as run, run.branch():
        credit(key, 500)
        assert operator.browser.post(f"/runs/{run.id}/abort/").status_code == 302

    result = handle(ledger, key)

    assert (result.run_id, result.status, world()) == (run.id, "aborted", [])


def test_a_request_that_waits_for_a_person_is_not_tried_again(ledger, key):
    with ledger.run("credit", key=key) as run, run.branch():
        refund(key, 100)

    result = handle(ledger, key)

    assert (result.run_id, result.status, world()) == (run.id, "escalated", ["refund 100"])


def test_a_block_is_refused_rather_than_wait_for_itself(ledger, key):
    with ledger.run("credit", key=key) as run:
        with pytest.raises(InvalidRequest, match="still open on this very thread"):
            ledger.run("credit", key=key).__enter__()
        with run.branch("a"):
            credit(key, 500)
        run.select("a")
    assert (run.wait(60).status, world()) == ("committed", ["credit 500"])


def test_a_duplicate_is_refused_rather_than_block_the_loop_of_the_original(ledger, key):
    async def handler():
        with ledger.run("credit", key=key) as run:
            with run.branch("a"):
                credit(key, 500)
            await asyncio.sleep(0.05)
            run.select("a")
        return run.wait(60).status

    async def main():
        return await asyncio.gather(handler(), handler(), return_exceptions=True)

    original, duplicate = asyncio.run(main())
    assert (original, world()) == ("committed", ["credit 500"])
    assert "enter with `async with`" in str(duplicate)


def test_the_runs_of_a_key_are_pruned_together_or_not_at_all(stack, ledger, operator, key):
    def prune():
        threading.Event().wait(1.1)
        stack.cli("prune", "--older-than", "1s")

    def exists(result):
        return stack.get(f"/api/v1/runs/{result.run_id}").status == 200

    first = ledger.race_sync(fail, n=1, name="credit", key=key)
    second = ledger.race_sync(lambda branch: refund(key, 100) or 1 / 0, n=1, name="credit", key=key)
    prune()
    assert exists(first)
    assert (handle(ledger, key).run_id, world()) == (second.run_id, ["refund 100"])

    operator.decide(second.run_id, "irreversible", "report")
    eventually(lambda: prune() or not exists(first))
    assert not exists(second)


def test_aborting_a_failed_attempt_too_late_does_not_hide_the_one_that_committed(ledger, operator, key):
    failed, done = ledger.race_sync(fail, n=1, name="credit", key=key), handle(ledger, key)

    operator.browser.post(f"/runs/{failed.run_id}/abort/")

    assert "its request has been tried again" in operator.reads(f"/runs/{failed.run_id}/")
    assert handle(ledger, key).run_id == done.run_id
