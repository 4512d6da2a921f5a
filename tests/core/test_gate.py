"""Whether a call runs, is shared, is staged or is refused."""

import pytest

from effects import (
    BranchClosed,
    DuplicateEffect,
    EffectBudgetExceeded,
    InvalidRequest,
    LedgerUnavailable,
    OutcomeUnknown,
    StaleRead,
)
from effects.core import commands as c
from effects.core import limits, masking
from effects.core.answers import Pending
from effects.core.rows import Traits
from effects.core.words import Outcome

from .stage import HEARTBEAT_TIMEOUT, cancel, hold, notify, refund, reserve, tool, wire

log = tool("log", reversible=True, checkable=True, overtake=True)
ping = tool("ping", repeatable=True)


def test_a_link_that_is_being_undone_is_not_shared_and_the_winners_call_lands_after_the_undo(stage, run):
    a, b = run.branches("ab")
    a.call(reserve("slot:7"))
    a.prune()
    [undo] = stage.claim()

    assert b.call(reserve("slot:7")).verdict == "staged"
    b.select()
    assert stage.claim() == []
    undo.perform()
    stage.work()

    assert stage.log == [reserve("slot:7"), ("undo", reserve("slot:7")), reserve("slot:7")]
    assert run.status == "committed"


def test_a_refund_staged_while_the_same_one_was_in_flight_is_shared_by_the_winner(stage, run):
    a, b = run.branches("ab")
    in_flight = a.ask(refund("order:1"))
    b.call(notify("inbox:1"))
    assert b.call(refund("order:1")).verdict == "staged"

    b.select()
    in_flight.land().report()
    stage.work()

    assert stage.log == [refund("order:1"), notify("inbox:1")]
    assert run.status == "committed"
    assert run.events("escalation.opened") == []


def test_a_branch_shares_a_chain_link_by_link_until_it_parts_from_it(stage, run):
    a, b = run.branches("ab")
    for detail in "123":
        a.call(reserve("slot:7", detail))

    assert [b.call(reserve("slot:7", detail)).verdict for detail in "12x"] == ["shared", "shared", "staged"]
    b.select()
    stage.work()

    assert stage.world == [reserve("slot:7", detail) for detail in "12x"]


def test_a_link_is_not_shared_from_the_middle_of_its_chain(run):
    a, b = run.branches("ab")
    a.call(reserve("slot:7"))
    a.call(cancel("slot:7"))

    assert b.call(cancel("slot:7")).verdict == "staged"


def test_a_call_with_several_keys_must_pass_on_all_of_them(run):
    a, b = run.branches("ab")
    a.call(reserve("slot:8"))

    assert b.call(reserve(("slot:7", "slot:8"))).verdict == "staged"
    assert run.holds == ["slot:8"]


def test_a_rejected_call_leaves_the_chain(run):
    a, b = run.branches("ab")
    a.ask(reserve("slot:7", "Ada")).report(Outcome.ISSUED_ERR)

    assert b.call(reserve("slot:7", "Bob")).verdict == "granted"


def test_calls_after_a_staged_one_are_staged_unless_they_may_overtake_it_on_another_key(run):
    a = run.branch("a")
    a.call(notify("inbox:1"))

    later = log("journal"), log("inbox:1"), reserve("slot:7")
    assert [a.call(request).verdict for request in later] == ["granted", "staged", "staged"]


def test_a_staged_call_whose_answer_was_lost_is_never_issued(stage, run):
    a = run.branch("a")
    lost = a.ask(notify("inbox:1"))
    assert isinstance(a.select(), Pending)

    lost.withdraw()
    a.select()
    stage.work()

    assert (run.status, stage.world) == ("committed", [])


def test_a_call_that_arrives_after_its_own_withdrawal_is_refused(stage, run):
    lost = run.branch("a").ask(reserve("slot:7"))
    lost.withdraw()

    with pytest.raises(LedgerUnavailable):
        lost.ask_again()
    assert run.holds == []


def test_a_delayed_copy_of_a_call_that_was_undone_is_refused(stage, run):
    call = run.branch("a").call(reserve("slot:7"))
    run.abort()
    stage.work()

    with pytest.raises(LedgerUnavailable, match="after the call had been settled"):
        call.ask_again()
    assert (run.status, stage.world) == ("aborted", [])


@pytest.mark.parametrize("request_", [reserve("slot:7"), hold("sku:1"), refund("order:1")], ids=lambda r: r.tool)
def test_the_same_call_several_times_in_one_response_is_one_effect(stage, run, request_):
    a = run.branch("a")
    first, second = a.ask(request_, origin="response 1"), a.ask(request_, origin="response 1")
    assert second.verdict == "pending"

    first.land().report()

    assert second.ask_again().verdict == "shared"
    assert a.call(request_, origin="response 1").verdict == "shared"
    assert len(run.book.effects) == 1


@pytest.mark.parametrize("request_", [reserve("slot:7"), hold("sku:1"), refund("order:1")], ids=lambda r: r.tool)
def test_a_call_sent_again_after_it_was_cancelled_waits_for_the_first_and_shares_it(stage, run, request_):
    a = run.branch("a")
    cancelled = a.ask(request_)
    again = a.ask(request_)
    assert again.verdict == "pending"

    cancelled.land().report(delivered=False)

    assert again.ask_again().verdict == "shared"
    assert stage.log == [request_]


def test_a_call_that_nothing_can_tell_about_is_not_sent_again(run):
    a, b = run.branches("ab")
    a.ask(wire("account:1")).time_out()

    with pytest.raises(OutcomeUnknown, match="Do not retry"):
        b.ask(wire("account:1"))


def test_repeating_a_staged_call_is_refused_unless_the_tool_is_repeatable(run):
    a = run.branch("a")
    a.call(notify("inbox:1"))

    with pytest.raises(DuplicateEffect, match="already queued"):
        a.ask(notify("inbox:1"))
    assert [a.call(ping("inbox:1")).verdict for _ in range(2)] == ["staged", "staged"]


def test_each_call_of_an_abandoned_branch_is_refused(stage, run):
    a = run.branch("a")
    a.call(reserve("slot:7"))
    run.die()
    stage.wait(HEARTBEAT_TIMEOUT + 1, working=True)

    for minute in range(3):
        with pytest.raises(BranchClosed, match="stopped sending heartbeats"):
            a.ask(reserve(f"slot:{minute}"))
        stage.wait(60)
    assert (run.status, stage.world) == ("aborted", [])


def test_staged_calls_count_against_the_budget_and_shared_ones_do_not(stage):
    a, b = stage.run(max_effects=2).branches("ab")
    a.call(reserve("slot:7"))
    b.call(reserve("slot:7"))
    b.call(notify("inbox:1"))

    with pytest.raises(EffectBudgetExceeded, match="max_effects=2"):
        a.ask(reserve("slot:8"))


@pytest.mark.parametrize(
    ("budget", "still_allowed"), [("max_branch_effects", refund("order:3")), ("max_irreversible", reserve("slot:7"))]
)
def test_a_narrower_budget_refuses_only_what_it_counts(stage, budget, still_allowed):
    a, b = stage.run(**{budget: 1}).branches("ab")
    a.call(refund("order:1"))

    with pytest.raises(EffectBudgetExceeded, match=budget):
        a.ask(refund("order:2"))
    assert b.call(still_allowed).verdict == "granted"


def test_redacted_arguments_count_in_full_towards_a_runs_size(stage, run, monkeypatch):
    monkeypatch.setattr(limits, "RUN_PAYLOAD_BYTES", 1500)
    branch, args = run.branch("a"), masking.payload({"scan": "x" * 1000}, ["scan"])

    def upload(name):
        stage.send(c.Call(run.id, branch.id, f"{run.id}-{name}", "upload", 1, Traits(), [name], name, args))

    upload("first")
    with pytest.raises(InvalidRequest, match="would pass the limit"):
        upload("second")


def test_a_read_that_claims_to_begin_in_the_future_is_judged_from_the_runs_start(stage, run):
    a, b = run.branches("ab")
    a.call(reserve("slot:7"))
    a.prune()
    stage.work()

    b.read("slot:7", began_at=stage.now + 3600)

    with pytest.raises(StaleRead):
        b.select()
