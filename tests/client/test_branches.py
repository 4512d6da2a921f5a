"""Runs and branches, from threads and from tasks."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from uuid import uuid4

import pytest

from effects import (
    BranchClosed,
    EffectBudgetExceeded,
    InvalidRequest,
    NoBranch,
    NotApplied,
    NotCommitted,
    NotFound,
    Staged,
    StaleRead,
    UncompensatedCommitmentError,
    UnkeyedSpeculativeEffect,
    WinnerAlreadySelected,
    current_branch,
    effect,
)
from effects.testing import MemoryLedger
from tests.client.diary import lose, win
from tests.support import eventually


def test_the_losers_are_undone_before_the_winners_staged_calls_go_out(ledger, diary):
    with ledger.run("book-table", max_effects=10) as run:
        a, b = run.branch("a"), run.branch("b")
        with a:
            diary.reserve(7)
        with b:
            diary.reserve(8)
            diary.send(42)
        run.select(b)
    result = run.wait(timeout=60)
    assert (result.status, result.winner, result.winner_committed, result.leftovers) == ("committed", "b", True, [])
    assert result.url.endswith(f"/runs/{run.id}/")
    assert diary.log == [("book", 7), ("book", 8), ("free", 7), ("send", 42)]
    with pytest.raises(NotCommitted, match="only the `race` call"):
        _ = result.value


def test_leaving_without_a_winner_aborts_and_undoes_newest_first(ledger, diary):
    result = lose(ledger, lambda: (diary.reserve(7), diary.reserve(8), diary.send(1)))
    assert (result.status, result.winner, result.winner_committed) == ("aborted", None, False)
    assert diary.log == [("book", 7), ("book", 8), ("free", 8), ("free", 7)]


def test_an_exception_that_leaves_the_run_aborts_it(ledger, diary):
    run = ledger.run("test")
    with pytest.raises(NotApplied), run, run.branch():
        diary.reserve(7), diary.reserve(7)
    assert run.wait(60).reason == "its client raised NotApplied"
    assert diary.slots == {}


def test_a_branch_stays_open_after_an_exception_and_can_be_entered_again(run, diary):
    branch = run.branch("a")
    with pytest.raises(ZeroDivisionError), branch:
        diary.reserve(7), 1 / 0
    assert current_branch() is None
    with run.branch("b"):
        diary.reserve(9)
    with run.branch("a"):
        with branch:
            pass
        diary.reserve(8)
    run.select(branch)
    assert run.wait(60).status == "committed"
    assert diary.slots.keys() == {7, 8}


def test_a_run_has_one_winner_and_its_branches_then_take_no_calls(run, diary):
    a, b = run.branch("a"), run.branch("b")
    run.select(a)
    run.select(a)
    for refused in (lambda: run.select(b), run.abort, a.compensate):
        with pytest.raises(WinnerAlreadySelected):
            refused()
    for branch in (a, b, run.branch("late")):
        with branch, pytest.raises(BranchClosed):
            diary.reserve(7)
    assert diary.log == []


def test_rollback_refuses_to_leave_a_stray_and_compensate_undoes_it(run, diary):
    with run.branch("talker") as talker:
        diary.send(1)
    with run.branch("booker") as booker:
        diary.reserve(7)
    talker.rollback()
    with pytest.raises(UncompensatedCommitmentError, match="reserve on slot:7"):
        booker.rollback()
    booker.compensate()
    eventually(lambda: diary.slots == {})
    for branch in (talker, booker):
        with pytest.raises(BranchClosed, match="pruned"):
            run.select(branch)


def test_preview_says_what_selecting_would_do_and_does_none_of_it(run, diary):
    with run.branch("a"):
        diary.reserve(7)
        diary.sending(eager=True, name="shout")(1)
    with run.branch("b") as b:
        diary.reserve(8)
        diary.send(2)
    preview = run.preview(b)
    groups = (preview.keep, preview.undo, preview.issue, preview.escalate)
    assert [call.keys[0] for [call] in groups] == ["slot:8", "slot:7", "inbox:2", "inbox:1"]
    run.select("a")


def test_a_branch_that_read_anothers_effect_cannot_win_unless_allowed(run, diary):
    with run.branch("a"):
        diary.reserve(7)
    with run.branch("b") as b:
        assert diary.look(7)
    assert run.preview(b).stale == ["slot:7"]
    with pytest.raises(StaleRead, match="allow_stale=True"):
        run.select(b)
    run.select(b, allow_stale=True)
    assert run.wait(60).winner == "b"


def test_a_call_with_no_key_closes_its_branch(run):
    careless = effect(lambda: pytest.fail("it ran"))
    with run.branch() as branch, pytest.raises(UnkeyedSpeculativeEffect, match="key="):
        careless()
    with pytest.raises(UnkeyedSpeculativeEffect):
        run.select(branch)


@pytest.mark.parametrize(
    ("budget", "sent"),
    [({"max_effects": 3}, 3), ({"max_branch_effects": 2}, 4), ({"max_irreversible": 1}, 1), ({}, 100)],
)
def test_a_call_over_budget_does_not_run(ledger, diary, budget, sent):
    send, refusals = diary.sending(eager=True), []
    with ledger.run("test", **budget) as run:
        for user in range(101):
            with run.branch("ab"[user % 2]):
                try:
                    send(user)
                except EffectBudgetExceeded as refusal:
                    refusals.append(str(refusal))
    assert len(diary.sent) == sent
    assert next(iter(budget), "max_effects=100") in refusals[0]


def test_the_same_key_returns_the_same_run_within_a_scope(ledger, diary):
    key = uuid4()
    first = win(ledger, lambda: diary.send(1), key=key)
    with ledger.run("test", key=str(key)) as again:
        assert again.decided
    assert again.wait(60).run_id == first.run_id
    assert win(ledger, lambda: diary.send(1), key=key, scope="acme").run_id != first.run_id
    assert diary.sent == ["Hello", "Hello"]


def test_two_holders_of_a_run_never_make_the_same_unnamed_branch(ledger):
    with ledger.run("test", key="request") as one:
        ids = {run.branch().id for run in (one, ledger.get(one.id), ledger.get(one.id))}
    assert len(ids) == 3


@pytest.mark.parametrize(("scope", "staged"), [("acme", True), ("initech", False)])
def test_scopes_separate_keys(ledger, diary, scope, staged):
    send = diary.sending(eager=True)
    with ledger.run("one", scope="acme") as one, ledger.run("other", scope=scope) as other:
        with one.branch():
            send(1)
        with other.branch():
            assert isinstance(send(1), Staged) is staged


def test_a_run_past_its_deadline_has_no_winner(ledger, diary):
    with ledger.run("test", deadline=0.05) as run:
        branch = run.branch()
        assert run.wait(60).status == "aborted"
        with pytest.raises(BranchClosed, match="deadline"):
            run.select(branch)


def test_a_branch_past_its_deadline_is_undone_while_its_run_goes_on(run, diary):
    with run.branch("slow", deadline=1), suppress(BranchClosed):  # On a slow machine it may have passed already.
        diary.reserve(7)
    eventually(lambda: diary.slots == {})
    with pytest.raises(BranchClosed, match="its deadline passed"):
        run.select("slow")
    run.select(run.branch("other"))
    assert run.wait(60).status == "committed"


def test_a_run_that_nobody_holds_is_abandoned_while_an_older_one_lives_on(diary):
    ledger = MemoryLedger(heartbeat_timeout=5)
    with ledger.run("held") as held:
        run = ledger.run("dropped").__enter__()
        watcher = ledger.get(run.id)
        with watcher.branch():
            diary.reserve(7)
        del run
        assert watcher.wait(60).status == "aborted"
        held.select(held.branch())
    assert diary.slots == {}


def test_a_call_that_outlasts_the_heartbeat_timeout_is_not_taken_for_dead():
    ledger = MemoryLedger(heartbeat_timeout=5)

    dropped = ledger.run("dropped").__enter__().id

    @effect(key="k", eager=True, settle=0)
    def slow():
        ledger.get(dropped).wait(60)  # It ends once the timeout has passed.
        return ledger.escalations

    result = win(ledger, lambda: len(slow()))
    assert (result.status, result.returned) == ("committed", 0)


def test_a_rejected_staged_call_of_a_winner_with_nothing_else_aborts_the_run(ledger, diary):
    diary.slots[7] = {"guest": "Grace", "reference": "by phone"}
    result = win(ledger, lambda: diary.reserve(7), stage=True)
    assert (result.status, result.winner_committed) == ("aborted", False)
    assert "slot 7 is taken" in result.reason


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda ledger, run: ledger.run("x", max_effect=1), InvalidRequest, "no option max_effect"),
        (lambda ledger, run: ledger.run("x", max_effects=-1).__enter__(), InvalidRequest, "max_effects"),
        (lambda ledger, run: ledger.run("x").branch("a"), InvalidRequest, "Enter the run first"),
        (lambda ledger, run: run.branch(""), InvalidRequest, "branch's name"),
        (lambda ledger, run: run.branch("a", deadline="soon"), InvalidRequest, "branch's deadline"),
        (lambda ledger, run: run.select("typo"), NotFound, "no branch named typo"),
        (lambda ledger, run: run.select(None), InvalidRequest, "a branch or its name"),
        (lambda ledger, run: run.select(ledger.run("x").__enter__().branch()), NotFound, "belongs to run"),
        (lambda ledger, run: ledger.get("0" * 27), NotFound, "no run"),
        (lambda ledger, run: ledger.get("book-table"), NotFound, "no run 'book-table'"),
        (lambda ledger, run: ledger.branch(f"{run.id}-b0"), NotFound, "no branch"),
        (lambda ledger, run: run.wait(0), TimeoutError, "It is open"),
    ],
)
def test_a_mistake_is_named(ledger, run, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(ledger, run)


def test_a_thread_is_in_a_branch_only_if_it_enters_it_or_copies_the_context(run, diary):
    def entering(slot):
        with branch:
            diary.reserve(slot)

    with run.branch() as branch, ThreadPoolExecutor() as pool:
        with pytest.raises(NoBranch, match="new thread or process must enter the branch again"):
            pool.submit(diary.reserve, 6).result()
        pool.submit(entering, 7).result()
        pool.submit(copy_context().run, diary.reserve, 8).result()
    assert diary.slots.keys() == {7, 8}


def test_threads_that_make_the_same_call_at_once_cause_one(run, diary):
    together = threading.Barrier(8)

    def attempt(index):
        with run.branch(f"b{index}"):
            together.wait(60)
            return diary.reserve(7)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(attempt, range(8)))
    assert answers == [diary.slots[7]] * 8
    assert diary.log == [("book", 7)]


def test_select_waits_for_a_call_that_is_still_running(run, diary):
    release = threading.Event()
    with ThreadPoolExecutor() as pool:
        with run.branch("a"):
            calling = pool.submit(copy_context().run, diary.reserving(then=release.wait), 7)
        eventually(lambda: diary.slots)
        selecting = pool.submit(run.select, "a")
        try:
            with pytest.raises(TimeoutError):
                selecting.result(0.1)
        finally:
            release.set()
        selecting.result()
    assert run.wait(60).status == "committed"
    assert diary.slots == {7: calling.result()}


def test_everything_has_an_async_form_and_tasks_keep_their_own_branches(ledger, diary):
    async def reserve(slot: int):
        await asyncio.sleep(0)
        return diary.book(slot, current_branch().name)

    async def free(e):
        await asyncio.sleep(0)
        diary.free(e)

    tool = diary.reversible(reserve)
    tool.undo(free)

    async def play(branch, *slots):
        async with await ledger.abranch(await branch.aid()):
            await asyncio.gather(*map(tool, slots))

    async def main():
        async with ledger.run("test") as run:
            a, b, c, idle = map(run.branch, ("a", "b", "c", "idle"))
            await asyncio.gather(play(a, 1, 2), play(b, 3, 4), play(c, 5))
            await idle.arollback()
            await c.acompensate()
            assert len((await run.apreview(b)).keep) == 2
            await run.aselect(b)
        async with ledger.run("other") as other:
            await other.aabort("changed my mind")
        assert (await other.await_result(60)).reason == "changed my mind"
        return await (await ledger.aget(run.id)).await_result(60)

    assert asyncio.run(main()).status == "committed"
    assert diary.guests == {3: "b", 4: "b"}


def test_a_task_cancelled_inside_a_call_has_its_effect_found_and_undone(ledger, diary):
    async def reserve(slot: int):
        diary.book(slot, "Ada")
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async def main():
        async with run, run.branch():
            await diary.reversible(reserve)(7)

    run = ledger.run("test")
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert run.wait(60).status == "aborted"
    assert diary.log == [("book", 7), ("free", 7)]


def test_a_ledger_in_memory_leaves_no_threads_behind(diary):
    before = set(threading.enumerate())
    assert win(MemoryLedger(heartbeat_timeout=6), lambda: diary.send(1)).status == "committed"
    eventually(lambda: set(threading.enumerate()) <= before)
