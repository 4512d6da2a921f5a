"""Histories that take the simulator many thousands of seeds to reach."""

import pytest

from effects import BranchClosed, OutcomeUnknown
from effects.core import commands as c

from .stage import HEARTBEAT_TIMEOUT, SETTLE, charge, notify, reserve

PAST_THE_WINDOW = HEARTBEAT_TIMEOUT + SETTLE + 2


def written_off_charge(stage, run):
    """The winner's charge is claimed by a worker that freezes, and is then found absent. Gives that worker's job."""
    winner = run.branch("a")
    winner.call(reserve("slot:1"))
    winner.call(charge("order:1"))
    winner.select()
    [frozen] = stage.claim()
    stage.wait(PAST_THE_WINDOW)
    [check] = stage.claim()
    check.perform()
    return frozen


def test_a_call_that_landed_cannot_be_skipped_while_its_resend_is_in_flight(stage, run):
    frozen = written_off_charge(stage, run)
    stage.claim()

    frozen.perform()

    assert run.causes == ["late"]
    assert "skip" not in run.case.actions


def test_a_resend_that_lands_after_a_doubled_call_was_fixed_by_hand_escalates_again(stage, run):
    frozen = written_off_charge(stage, run)
    [resend] = stage.claim()
    frozen.perform()
    stage.wait(PAST_THE_WINDOW)
    run.decide("fixed")

    resend.perform()

    assert (run.causes, stage.world.count(charge("order:1"))) == (["late"], 2)


def test_a_winner_lacks_a_skipped_call_that_came_back_and_was_removed(stage, run):
    frozen = written_off_charge(stage, run)
    stage.rejecting.add(charge("order:1"))
    stage.work()
    run.decide("skip")
    stage.rejecting.clear()
    frozen.perform()

    run.decide("fixed")

    assert (run.status, run.reported("winner_did_not_get")) == ("partial", [charge("order:1")])


def test_a_branch_that_built_on_a_withdrawn_link_cannot_win(stage, run):
    a, b = run.branches("ab")
    a.call(reserve("slot:7", "Ada"))
    shared, built_on_it = b.ask(reserve("slot:7", "Ada")), b.ask(reserve("slot:7", "Bob"))

    shared.withdraw()
    built_on_it.land().report()

    with pytest.raises(BranchClosed):
        b.select()


def test_after_a_restore_a_run_that_queues_keeps_the_key_of_a_call_in_doubt(stage, run):
    winner = run.branch("a")
    for request in (reserve("slot:1"), notify("first"), notify("second")):
        winner.call(request)
    winner.select()
    stage.send(c.Distrust(run.id))
    stage.wait(PAST_THE_WINDOW)
    stage.rejecting.add(notify("first"))
    run.decide("never_happened")
    stage.work()
    stage.run().branch("a").call(reserve("first"))

    run.decide("retry")

    assert (run.book.run.waiting, run.holds) == (True, ["second"])


def test_a_winner_that_waited_for_anothers_call_and_then_looked_may_keep_it(stage, run):
    a, b = run.branches("ab")
    a.ask(reserve("slot:7")).land().time_out()
    stage.far_side_down = True
    stage.wait(PAST_THE_WINDOW, working=True)
    with pytest.raises(OutcomeUnknown):
        b.ask(reserve("slot:7"))
    stage.far_side_down = False
    a.prune()
    stage.wait(5 * SETTLE, working=True)
    stage.send(c.Looked(run.id, b.id, f"{run.id}-read", "look", [], stage.now))
    b.select()
    stage.work()

    assert run.causes == ["relied_on"]
    run.decide("keep")
    assert (run.status, stage.world) == ("committed", [reserve("slot:7")])


def saw_its_unanswered_booking(stage, run):
    winner = run.branch("a")
    winner.ask(reserve("slot:7")).land().time_out()
    winner.read("slot:7")
    winner.call(notify("ada"))
    winner.select()


def test_retrying_a_failing_check_is_not_choosing_to_undo_what_the_winner_saw(stage, run):
    stage.far_side_down = True
    saw_its_unanswered_booking(stage, run)
    stage.wait(PAST_THE_WINDOW, working=True)
    stage.far_side_down = False

    run.decide("retry")
    stage.work()

    assert (run.causes, stage.world) == (["relied_on"], [reserve("slot:7")])


def test_after_a_restore_it_can_be_kept_once_a_check_has_found_it_still_there(stage, run):
    saw_its_unanswered_booking(stage, run)
    stage.work()
    stage.send(c.Distrust(run.id))
    stage.wait(PAST_THE_WINDOW, working=True)
    assert "keep" not in run.case.actions

    run.decide("check")
    stage.work()
    run.decide("keep")

    assert (run.book.run.committed_at is not None, stage.world) == (True, [reserve("slot:7")])


def test_a_restore_is_no_reason_to_believe_a_check_that_never_found_the_call(stage, run):
    run.branch("a").ask(reserve("slot:7")).report()  # It landed where the check does not look.
    run.abort()
    stage.wait(PAST_THE_WINDOW, working=True)
    assert run.causes == ["not_found"]
    stage.send(c.Distrust(run.id))
    stage.wait(PAST_THE_WINDOW, working=True)

    run.decide("check")
    stage.work()

    assert run.status == "escalated"


def test_a_worker_that_dies_is_not_taken_to_have_undone_what_no_check_finds(stage, run):
    run.branch("a").ask(reserve("slot:7")).report()  # It landed where the check does not look.
    run.abort()
    assert stage.claim()

    stage.wait(2 * PAST_THE_WINDOW, working=True)

    assert run.causes == ["not_found"]
