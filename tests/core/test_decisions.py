"""What a person may do about an escalation, when, and what comes of it."""

import pytest

from effects.core.errors import DecisionRefused, StaleDecision

from .stage import HEARTBEAT_TIMEOUT, SETTLE, cancel, charge, notify, refund, reserve, wire

STRAY, WINNERS, CHARGE_BACK = refund("order:1", "$10"), refund("order:1", "$8"), charge("order:1", "$10")


@pytest.fixture
def stray_refund(stage, run):
    """A loser has refunded $10. The winner has booked a slot, and staged a refund of $8 and a message."""
    a, b = run.branches("ab")
    a.call(STRAY)
    for request in (reserve("slot:7"), WINNERS, notify("inbox:1")):
        b.call(request)
    b.select()
    stage.work()
    assert run.causes == ["irreversible"]


@pytest.fixture
def take_back_the_rebooking(stage, run):
    """A third party has booked over the stray of an aborted run."""
    run.branch("a").call(reserve("slot:7", "Ada"))
    take_it_back = stage.someone_else(reserve("slot:7", "Eve"))
    run.abort()
    stage.work()
    assert run.causes == ["changed"]
    return take_it_back


@pytest.fixture
def declined_charge(stage, run):
    """The winner has committed a booking. Its charge was turned down, and its message waits."""
    a = run.branch("a")
    for request in (reserve("slot:7"), charge("card:1"), notify("inbox:1")):
        a.call(request)
    stage.rejecting.add(charge("card:1"))
    a.select()
    stage.work()
    assert run.causes == ["rejected"]


@pytest.mark.parametrize("action", ["never_happened", "happened", "fixed", "report"])
def test_nobody_resolves_a_call_while_it_may_still_land(stage, run, action):
    run.branch("a").ask(wire("account:1")).time_out()
    run.abort()
    stage.wait(SETTLE - 1)

    with pytest.raises(DecisionRefused, match="may still land"):
        run.decide(action)
    stage.wait(2)
    run.decide(action)

    assert [decision["action"] for decision in run.events("escalation.decided")] == [action]


def test_a_refund_that_lands_after_a_hasty_never_happened_is_still_found(stage, run):
    call = run.branch("a").ask(STRAY).time_out()
    run.abort()
    with pytest.raises(DecisionRefused):
        run.decide("never_happened")

    call.land()
    stage.wait(SETTLE, working=True)

    assert run.causes == ["irreversible"]


@pytest.mark.parametrize("action", ["happened", "never_happened"])
def test_a_persons_word_on_an_unknown_staged_call_sends_it_exactly_once(stage, run, action):
    a = run.branch("a")
    a.call(notify("inbox:1"))
    a.select()
    [job] = stage.claim()
    if action == "happened":
        job.land()
    job.time_out()
    stage.wait(SETTLE + 1)

    run.decide(action)
    stage.work()

    assert (run.status, stage.log) == ("committed", [notify("inbox:1")])


@pytest.mark.usefixtures("stray_refund")
class TestAStrayRefund:
    def test_reporting_fails_the_request(self, stage, run):
        run.decide("report")
        stage.work()

        assert (run.status, run.book.run.winner_committed) == ("partial", False)
        assert stage.world == run.reported() == [STRAY]
        assert run.reported("winner_did_not_get") == [reserve("slot:7"), WINNERS, notify("inbox:1")]

    def test_committing_lets_the_winner_go_on_and_reports_the_leftover(self, stage, run):
        run.decide("commit")
        stage.work()

        assert (run.status, run.book.run.winner_committed, run.reported()) == ("partial", True, [STRAY])
        assert stage.world == [STRAY, reserve("slot:7"), WINNERS, notify("inbox:1")]

    def test_skipping_drops_only_the_winners_call_that_it_covers(self, stage, run):
        run.decide("skip")
        stage.work()

        assert stage.world == [STRAY, reserve("slot:7"), notify("inbox:1")]
        assert (run.status, run.reported(), run.reported("winner_did_not_get")) == ("partial", [STRAY], [WINNERS])

    def test_skipping_a_call_that_the_winner_did_not_stage_is_refused(self, run):
        with pytest.raises(DecisionRefused, match="Name the winner's staged calls"):
            run.decide("skip", skip=["no such call"])

    def test_fixing_it_by_hand_lets_the_run_commit(self, stage, run):
        run.decide("fixed")
        stage.work()

        assert (run.status, stage.log[2:]) == ("committed", [WINNERS, notify("inbox:1")])

    def test_an_approved_corrective_goes_before_the_winners_calls_and_closes_the_case_by_landing(self, stage, run):
        run.decide("approve", CHARGE_BACK)
        assert (run.case.working, run.case.actions) == (True, [])
        stage.work()

        assert (run.status, stage.log[2:]) == ("corrected", [CHARGE_BACK, WINNERS, notify("inbox:1")])

    def test_a_corrective_that_fails_comes_back_to_the_same_case(self, stage, run):
        case = run.case
        stage.rejecting.add(CHARGE_BACK)

        run.decide("approve", CHARGE_BACK)
        stage.wait(SETTLE, working=True)

        assert (run.case.id, run.causes, stage.log[2:]) == (case.id, ["corrective_failed"], [])

    def test_a_corrective_does_not_wait_for_a_key_that_another_run_holds(self, stage, run):
        stage.run().branch("a").call(reserve("card:1"))

        run.decide("approve", charge("card:1"))
        stage.work()

        assert run.causes == ["corrective_failed"]
        assert "card:1 is in use by run" in run.book.effects[run.case.effect_id].error

    def test_a_double_click_makes_one_call(self, stage, run):
        seen = run.case.revision
        run.decide("approve", CHARGE_BACK, revision=seen)

        with pytest.raises(StaleDecision):
            run.decide("approve", CHARGE_BACK, revision=seen)
        stage.work()
        assert stage.log.count(CHARGE_BACK) == 1

    def test_an_approval_is_void_if_the_corrective_was_edited_since(self, run):
        run.decide("propose", CHARGE_BACK)
        seen = run.case.revision
        run.decide("propose", charge("order:1", "$1000"), by="bob")

        with pytest.raises(StaleDecision):
            run.decide("approve", revision=seen)

    def test_a_rejected_corrective_cannot_be_approved_and_the_case_stays_open(self, run):
        run.decide("propose", CHARGE_BACK)
        run.decide("reject")

        with pytest.raises(DecisionRefused, match="no corrective to approve"):
            run.decide("approve")

    def test_a_second_approver_is_another_person_who_saw_the_same_corrective(self, stage, run):
        edited = charge("order:1", "$2")
        run.decide("approve", CHARGE_BACK, approvals=2)
        with pytest.raises(DecisionRefused, match="second approver"):
            run.decide("approve", approvals=2)

        run.decide("approve", edited, by="bob", approvals=2)
        assert stage.claim() == []
        run.decide("approve", approvals=2)
        stage.work()

        assert stage.log[2] == edited

    def test_an_action_that_does_not_apply_is_refused_with_those_that_do(self, run):
        with pytest.raises(DecisionRefused, match=r"'retry' does not apply .* It offers: check, propose, approve"):
            run.decide("retry")


class TestARebookedSlot:
    def test_a_retry_that_fails_leaves_the_case_open(self, stage, run, take_back_the_rebooking):
        case = run.case

        run.decide("retry")
        assert run.case.working
        stage.work()

        assert (run.case.id, run.case.working, run.events("escalation.resolved")) == (case.id, False, [])

    def test_a_retry_that_works_closes_it(self, stage, run, take_back_the_rebooking):
        take_back_the_rebooking()

        run.decide("retry")
        stage.work()

        assert (run.status, run.causes, stage.world) == ("aborted", [], [])

    def test_a_check_undoes_nothing_and_voids_decisions_on_what_was_seen_before(
        self, stage, run, take_back_the_rebooking
    ):
        take_back_the_rebooking()
        run.decide("check")
        seen = run.case.revision

        stage.wait(SETTLE, working=True)

        assert stage.world == [reserve("slot:7", "Ada")]
        with pytest.raises(StaleDecision):
            run.decide("report", revision=seen)

    def test_a_check_that_finds_it_gone_too_early_goes_on_until_that_counts(self, stage, run, take_back_the_rebooking):
        stage.outside.remove(stage.mark(run.case.effect_id))

        run.decide("check")
        stage.wait(SETTLE - 1, working=True)
        assert run.case.working
        stage.wait(2, working=True)

        assert (run.status, run.causes) == ("aborted", [])


def test_a_check_does_not_start_the_undo_of_an_unknown_call_that_was_found_changed(stage, run):
    run.branch("a").ask(reserve("slot:7", "Ada")).land().time_out()
    take_it_back = stage.someone_else(reserve("slot:7", "Eve"))
    run.abort()
    stage.work()
    take_it_back()

    run.decide("check")
    stage.work()

    assert (run.causes, stage.world) == (["changed"], [reserve("slot:7", "Ada")])


@pytest.mark.usefixtures("declined_charge")
class TestADeclinedCharge:
    def test_a_retry_sends_it_and_then_the_rest(self, stage, run):
        stage.rejecting.clear()

        run.decide("retry")
        stage.work()

        assert (run.status, stage.log) == ("committed", [reserve("slot:7"), charge("card:1"), notify("inbox:1")])

    def test_skipping_it_sends_the_rest_and_says_so(self, stage, run):
        run.decide("skip")
        stage.work()

        assert (run.status, run.reported("winner_did_not_get")) == ("partial", [charge("card:1")])
        assert stage.log == [reserve("slot:7"), notify("inbox:1")]

    def test_reporting_it_drops_the_rest(self, stage, run):
        run.decide("report")
        stage.work()

        assert stage.log == run.reported() == [reserve("slot:7")]

    def test_the_run_holds_no_key_while_it_waits_for_a_person(self, run):
        assert run.holds == []


def test_what_lies_beneath_a_leftover_is_a_leftover(stage, run):
    a = run.branch("a")
    chain = [reserve(("order:1", "slot:7")), cancel("order:1"), STRAY]
    for request in (reserve("slot:7"), *chain):
        a.call(request)
    run.abort()
    stage.work()

    run.decide("report")
    stage.work()

    assert stage.world == run.reported() == [reserve("slot:7"), *chain]


def test_a_late_outcome_makes_a_new_version_of_the_report(stage, run):
    slow = run.branch("a").ask(wire("account:1"))
    run.abort()
    stage.wait(HEARTBEAT_TIMEOUT + SETTLE + 2)
    run.decide("report")

    slow.land().report()

    reports = run.events("run.partial_effects")
    assert [(r["version"], r["leftovers"][0]["outcome"]) for r in reports] == [(1, "issued_unknown"), (2, "issued_ok")]
