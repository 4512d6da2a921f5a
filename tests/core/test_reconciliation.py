"""Undoing the losers, in order and only while it is safe, before the winner commits."""

import pytest

from effects import BranchClosed, WinnerAlreadySelected
from effects.core.answers import Pending
from effects.core.words import Step

from .stage import SETTLE, cancel, charge, hold, notify, refund, reserve


def test_a_reservation_is_checked_only_after_its_cancellation_is_undone(stage, run):
    a = run.branch("a")
    a.call(reserve("slot:7"))
    a.call(cancel("slot:7"))
    run.abort()

    [only] = stage.claim()
    only.perform()
    stage.work()

    assert stage.log[2:] == [("undo", cancel("slot:7")), ("undo", reserve("slot:7"))]
    assert run.status == "aborted"


def test_branches_that_share_each_others_calls_do_not_deadlock(stage, run):
    a, b = run.branches("ab")
    a.call(reserve("x"))
    b.call(reserve("y"))
    assert (a.call(reserve("y")).verdict, b.call(reserve("x")).verdict) == ("shared", "shared")

    run.abort()
    stage.work()

    assert (run.status, stage.world) == ("aborted", [])


def test_a_losers_hold_is_undone_from_beneath_the_winners_and_is_shown_it(stage, run):
    a, b = run.branches("ab")
    a.call(hold("sku:1", "3 for a"))
    winners = b.call(hold("sku:1", "2 for b"))
    b.select()

    [undo] = stage.claim()
    undo.perform()

    assert (run.status, stage.world) == ("committed", [hold("sku:1", "2 for b")])
    assert [(other.id, other.fate) for other in undo.work.others] == [(winners.id, "standing")]  # As at the claim.


def test_a_call_of_the_winner_that_raised_but_landed_is_undone(stage, run):
    a = run.branch("a")
    a.ask(reserve("slot:7")).land().time_out()
    a.call(reserve("slot:8"))

    a.select()
    stage.work()

    assert (run.status, stage.world) == ("committed", [reserve("slot:8")])


@pytest.mark.parametrize("cause", ["changed", "refused"])
def test_an_undo_that_was_not_safe_is_not_retried_when_the_world_matches_again(stage, run, cause):
    run.branch("a").call(reserve("slot:7", "Ada"))
    run.abort()
    [job] = stage.claim()
    take_it_back = stage.someone_else(reserve("slot:7", "Eve"))
    stage.send(job.check() if cause == "changed" else job.undo())

    take_it_back()
    stage.wait(600, working=True)

    assert (run.causes, stage.world) == ([cause], [reserve("slot:7", "Ada")])


def test_one_bad_stray_does_not_stop_the_others_but_does_hold_the_winner(stage, run):
    a, b = run.branches("ab")
    a.call(reserve("slot:7"))
    a.call(refund("order:1"))
    b.call(notify("inbox:1"))

    b.select()
    stage.wait(SETTLE, working=True)

    assert (run.status, run.causes, stage.world) == ("escalated", ["irreversible"], [refund("order:1")])


def test_an_escalation_and_its_event_are_made_in_the_same_batch_as_their_cause(stage, run):
    run.branch("a").call(refund("order:1"))

    run.abort()

    [notice] = run.events("escalation.opened")
    assert notice["escalation_id"] == run.case.id


def test_an_outage_escalates_and_the_escalation_closes_itself_when_it_ends(stage, run):
    run.branch("a").call(reserve("slot:7"))
    run.abort()
    stage.far_side_down = True
    stage.wait(20, working=True)
    assert (run.status, run.causes) == ("escalated", ["failing"])

    stage.far_side_down = False
    stage.wait(120, working=True)

    assert (run.status, run.causes, stage.world) == ("aborted", [], [])


def test_selection_waits_for_the_branchs_calls_and_happens_once(run):
    a, b = run.branches("ab")
    call = a.ask(reserve("slot:7"))
    assert isinstance(a.select(), Pending)

    call.land().report()
    a.select()

    with pytest.raises(WinnerAlreadySelected):
        b.select()
    assert (run.status, run.book.run.winner) == ("committed", "a")


def test_a_branch_past_its_deadline_loses_and_is_undone_while_the_run_goes_on(stage, run):
    slow = run.branch("a", deadline=5)
    slow.call(reserve("slot:7"))

    stage.wait(6, working=True)

    with pytest.raises(BranchClosed, match="deadline"):
        slow.select()
    assert (run.status, stage.world) == ("open", [])


def test_a_rejected_first_call_aborts_the_run_and_stops_the_rest(stage, run):
    a = run.branch("a")
    a.call(charge("card:1"))
    a.call(notify("inbox:1"))
    stage.rejecting.add(charge("card:1"))

    a.select()
    stage.work()

    assert (run.status, run.book.run.reason, stage.world) == ("aborted", "charge was rejected: declined", [])


@pytest.mark.parametrize("lacking", [{"versions": (2,)}, {"room": {"reserve": 0}}], ids=["no such version", "paused"])
def test_work_that_no_worker_can_take_waits_and_then_resumes(stage, run, lacking):
    call = run.branch("a").call(reserve("slot:7"))
    run.abort()

    assert stage.claim(**lacking) == []
    assert (run.status, call.record.step) == ("reconciling", Step.UNDO)
    stage.work()
    assert (run.status, stage.world) == ("aborted", [])
