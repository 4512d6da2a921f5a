"""What counts as knowing that a call did or did not land."""

import pytest

from effects.core.commands import Snapshot
from effects.core.words import Finding, Outcome, Step

from .stage import HEARTBEAT_TIMEOUT, RESULT, SETTLE, TIMEOUT, charge, invoice, notify, reserve, wire


def test_a_call_that_a_check_saw_before_its_answer_came_is_kept_if_its_branch_wins(stage, run):
    a = run.branch("a")
    slow = a.ask(reserve("slot:7")).land()
    stage.wait(HEARTBEAT_TIMEOUT + 1, working=True)
    assert slow.record.finding is Finding.PRESENT

    slow.report()
    a.select()
    stage.wait(2 * SETTLE, working=True)

    assert (run.status, stage.log) == ("committed", [reserve("slot:7")])


def test_a_check_is_thrown_away_if_the_call_reports_before_the_checks_answer_arrives(stage, run):
    slow = run.branch("a").ask(reserve("slot:7"))
    run.abort()
    stage.wait(HEARTBEAT_TIMEOUT + SETTLE + 2)
    [check] = stage.claim()
    absent = check.act()
    assert absent.finding is Finding.ABSENT

    slow.land().report()
    stage.send(absent)

    assert run.status == "reconciling"
    stage.work()
    assert (run.status, stage.world) == ("aborted", [])


def test_absent_does_not_count_until_the_settle_window_has_passed(stage, run):
    call = run.branch("a").ask(reserve("slot:7")).time_out()
    run.abort()
    stage.wait(SETTLE - 1, working=True)
    assert (call.record.finding, run.status) == (Finding.ABSENT, "reconciling")

    call.land()
    stage.wait(2, working=True)

    assert (run.status, stage.log) == ("aborted", [reserve("slot:7"), ("undo", reserve("slot:7"))])


def test_a_call_that_reports_after_it_was_found_absent_reopens_its_run(stage, run):
    slow = run.branch("a").ask(reserve("slot:7"))
    run.abort()
    stage.wait(HEARTBEAT_TIMEOUT + SETTLE + 2, working=True)
    assert run.status == "aborted"

    slow.land().report()

    assert (run.status, run.causes) == ("escalated", ["late"])


def test_a_late_call_is_not_undone_under_the_run_that_has_its_key_by_then(stage, run):
    slow = run.branch("a").ask(reserve("slot:7", "Ada"))
    run.abort()
    stage.wait(HEARTBEAT_TIMEOUT + SETTLE + 2, working=True)
    second = stage.run()
    second.branch("a").call(reserve("slot:7", "Bob"))

    slow.land().report()
    stage.wait(2 * SETTLE, working=True)

    assert (run.causes, run.holds, second.holds) == (["late"], [], ["slot:7"])
    assert "retry" not in run.case.actions
    assert stage.log == [reserve("slot:7", "Bob"), reserve("slot:7", "Ada")]


def test_an_idempotent_call_whose_resend_is_rejected_is_still_unknown(stage, run):
    a = run.branch("a")
    call = a.call(invoice("order:1"))
    a.select()
    [first] = stage.claim()
    first.land()
    first.time_out()

    stage.rejecting.add(invoice("order:1"))
    stage.wait(2 * SETTLE, working=True)

    assert call.record.attempt == 2
    assert (call.record.outcome, run.status, run.causes) == (Outcome.ISSUED_UNKNOWN, "escalated", ["unknown"])


def test_a_long_call_keeps_its_window_open_for_as_long_as_it_sends_heartbeats(stage, run):
    a, b = run.branches("ab")
    slow = a.ask(reserve("slot:7")).keep_running()

    stage.wait(TIMEOUT - 1, working=True)
    same = b.ask(reserve("slot:7"))
    assert same.verdict == "pending"
    slow.land().report()

    assert same.ask_again().verdict == "shared"
    assert stage.log == [reserve("slot:7")]


def test_a_call_that_outruns_its_timeout_escalates_and_names_its_process(stage, run):
    slow = run.branch("a").ask(reserve("slot:7"), actor="agent-3:41").keep_running()

    stage.wait(TIMEOUT + 1, working=True)

    assert run.causes == ["overdue"]
    assert "agent-3:41" in slow.record.error


def test_a_silent_caller_that_speaks_again_past_its_timeout_gets_its_whole_window(stage, run):
    slow = run.branch("a").ask(reserve("slot:7")).keep_running()
    run.abort()
    stage.wait(TIMEOUT - 2 * HEARTBEAT_TIMEOUT)
    stage.live_calls.clear()
    stage.wait(2 * HEARTBEAT_TIMEOUT + 1, working=True)

    slow.keep_running()
    stage.wait(SETTLE - 2, working=True)
    assert run.status == "reconciling"
    stage.wait(2, working=True)

    assert run.status == "aborted"


def test_a_call_that_starts_after_a_slow_snapshot_gets_its_whole_window(stage, run):
    call = run.branch("a").ask(reserve("slot:7"))
    run.abort()
    stage.wait(HEARTBEAT_TIMEOUT - 1)

    stage.send(Snapshot(run.id, call.id, RESULT))
    stage.wait(HEARTBEAT_TIMEOUT + SETTLE - 1, working=True)

    assert run.status == "reconciling"


def test_a_call_whose_worker_went_silent_is_not_dispatched_again_while_it_may_land(stage, run):
    a = run.branch("a")
    a.call(charge("card:1"))
    a.select()
    [silent] = stage.claim()

    stage.wait(HEARTBEAT_TIMEOUT + SETTLE - 1, working=True)
    silent.land()
    stage.wait(SETTLE, working=True)

    assert (run.status, stage.log) == ("committed", [charge("card:1")])


def test_a_dead_workers_call_is_sent_again_once_a_check_shows_that_it_did_not_land(stage, run):
    a = run.branch("a")
    a.call(charge("card:1"))
    a.select()
    [dead] = stage.claim()
    assert dead.step is Step.ISSUE

    stage.wait(HEARTBEAT_TIMEOUT + SETTLE + 3, working=True)

    assert (run.status, stage.log) == ("committed", [charge("card:1")])


def test_an_unknown_staged_call_with_no_check_is_left_to_a_person(stage, run):
    a = run.branch("a")
    a.call(notify("inbox:1"))
    a.select()
    [job] = stage.claim()

    job.time_out()
    stage.wait(2 * SETTLE, working=True)

    assert (run.causes, stage.log) == (["unknown"], [])


def test_an_undo_whose_worker_died_is_not_repeated_if_it_landed(stage, run):
    call = run.branch("a").call(reserve("slot:7"))
    run.abort()
    [dead] = stage.claim()
    dead.act()

    stage.wait(HEARTBEAT_TIMEOUT + SETTLE + 2, working=True)

    assert (run.status, call.record.fate) == ("aborted", "undone")
    assert stage.log == [reserve("slot:7"), ("undo", reserve("slot:7"))]


def test_an_irreversible_call_escalates_as_soon_as_it_is_in_doubt(run):
    run.branch("a").ask(wire("account:1")).time_out()

    assert (run.status, run.causes) == ("open", ["unknown"])


@pytest.mark.parametrize(("down", "status"), [(True, "open"), (False, "aborted")])
def test_time_that_the_ledger_was_down_does_not_count_as_silence(stage, run, down, status):
    run.die()
    stage.now += 600
    stage.store.downtime = 600 * down

    stage.wait(1)

    assert run.status == status
