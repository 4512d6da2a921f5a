"""Leases, the line for a key, and reads of what another run may yet undo."""

import pytest

from effects import BranchClosed, InvalidRequest, StaleRead
from effects.core import limits
from effects.core.leases import first_in_line
from effects.core.rows import Lease
from effects.core.words import LeaseStatus

from .stage import cancel, charge, hold, notify, refund, reserve


def test_a_committed_booking_is_never_undone_when_a_later_call_fails(stage, run):
    a = run.branch("a")
    a.call(reserve("slot:7"))
    a.call(charge("card:1"))
    stage.rejecting.add(charge("card:1"))
    a.select()
    stage.work()
    assert run.causes == ["rejected"]
    assert stage.run().branch("a").call(cancel("slot:7")).verdict == "granted"

    run.decide("report")
    stage.work()

    assert stage.log == [reserve("slot:7"), cancel("slot:7")]
    assert (run.status, run.book.run.winner_committed) == ("partial", False)
    assert (run.reported(), run.reported("winner_did_not_get")) == ([reserve("slot:7")], [charge("card:1")])


def test_reporting_a_stray_releases_its_key_to_the_run_that_awaits_it(stage, run):
    run.branch("a").call(refund("order:1", "$10"))
    run.abort()
    second = stage.run()
    waiter = second.branch("a")
    waiter.call(refund("order:1", "$5"))
    waiter.select()
    stage.work()
    assert second.events("run.waiting") == [{"keys": ["order:1"]}]

    run.decide("report")
    stage.work()

    assert (second.status, stage.world) == ("committed", [refund("order:1", "$10"), refund("order:1", "$5")])


def test_two_winners_that_each_staged_a_call_on_the_others_key_both_commit(stage):
    one, two = stage.run().branch("a"), stage.run().branch("a")
    one.call(reserve("x", "one"))
    two.call(reserve("y", "two"))
    assert (one.call(reserve("y", "one")).verdict, two.call(reserve("x", "two")).verdict) == ("staged", "staged")

    one.select()
    two.select()
    stage.work()

    assert (one.run.status, two.run.status, len(stage.world)) == ("committed", "committed", 4)


def test_waiters_go_in_the_order_of_their_selection_and_newcomers_do_not_pass_them(stage, run):
    run.branch("a").call(reserve("x"))
    early, late = stage.run().branch("a"), stage.run().branch("a")
    early.call(notify("x", "opened first"))
    late.call(notify(("x", "y"), "selected first"))
    late.select()
    early.select()
    assert stage.run().branch("a").call(reserve("y")).verdict == "staged"

    run.abort()
    stage.work()

    assert stage.world == [notify(("x", "y"), "selected first"), notify("x", "opened first")]


def test_a_lease_never_expires(stage, run):
    run.branch("a").call(refund("order:1"))
    run.abort()

    stage.now += 365 * 86_400
    stage.work()

    assert stage.run().branch("a").call(refund("order:1")).verdict == "staged"


def test_a_shared_lease_admits_only_calls_that_commute_and_scopes_do_not_meet(stage, run):
    run.branch("a").call(hold("sku:1"))

    assert stage.run().branch("a").call(hold("sku:1")).verdict == "granted"
    assert stage.run().branch("a").call(reserve("sku:1")).verdict == "staged"
    assert stage.run(scope="another tenant").branch("a").call(reserve("sku:1")).verdict == "granted"


def held(run_id, key="x", exclusive=True, scope=""):
    return Lease(run_id=run_id, scope=scope, key=key, exclusive=exclusive, status=LeaseStatus.HELD)


def awaits(run_id, since, key="x", exclusive=True):
    return Lease(run_id=run_id, scope="", key=key, exclusive=exclusive, status=LeaseStatus.AWAITED, queued_at=since)


LINES = {
    "nobody waits": ([held("a")], []),
    "the key is held": ([held("z"), awaits("a", 1)], []),
    "the oldest goes alone": ([awaits("a", 2), awaits("b", 1)], ["b"]),
    "a tie goes to the lower id": ([awaits("b", 1), awaits("a", 1)], ["a"]),
    "each key has its own line": ([awaits("a", 2), awaits("b", 1, "y")], ["b", "a"]),
    "so has each scope": ([held("z", scope="other"), awaits("a", 1)], ["a"]),
    "one held key is enough to wait": ([held("z", "y"), awaits("a", 1), awaits("a", 1, "y")], []),
    "a blocked run keeps its place": ([held("z", "y"), awaits("a", 1), awaits("a", 1, "y"), awaits("b", 2)], []),
    "commuting calls go together": (
        [held("z", exclusive=False), awaits("a", 1, exclusive=False), awaits("b", 2, exclusive=False)],
        ["a", "b"],
    ),
    "but not past an exclusive one": (
        [held("z", exclusive=False), awaits("a", 1), awaits("b", 2, exclusive=False)],
        [],
    ),
}


@pytest.mark.parametrize(("leases", "first"), LINES.values(), ids=LINES)
def test_who_is_first_in_line(leases, first):
    assert first_in_line(leases) == first_in_line(reversed(leases)) == first


@pytest.mark.parametrize("undone", ["never", "after the read", "before the read is recorded"])
@pytest.mark.parametrize("whose", ["another run's", "a sibling's"])
def test_a_branch_that_read_an_effect_which_is_not_its_own_is_stale(stage, run, whose, undone):
    writer, reader = run.branch("a"), (run if whose == "a sibling's" else stage.run()).branch("b")
    writer.call(cancel("slot:7"))
    began_at = stage.now

    if undone != "before the read is recorded":
        reader.read("slot:7", began_at)
    if undone != "never":
        writer.prune()
        stage.work()
    if undone == "before the read is recorded":
        reader.read("slot:7", began_at)

    with pytest.raises(StaleRead, match="slot:7"):
        reader.select()
    reader.select(allow_stale=True)
    assert reader.run.book.run.winner == "b"


@pytest.mark.parametrize("why", ["it was committed since", "it was gone before the read", "it came after the read"])
def test_a_read_is_fresh_if_no_effect_that_may_be_undone_stood_during_it(stage, run, why):
    writer, reader = run.branch("a"), stage.run().branch("b")
    if why == "it came after the read":
        reader.read("slot:7")
    writer.call(cancel("slot:7"))
    if why == "it was committed since":
        reader.read("slot:7")
        writer.select()
    elif why == "it was gone before the read":
        run.abort()
        stage.wait(2, working=True)
        reader.read("slot:7")

    reader.select()

    assert reader.run.status == "committed"


def test_a_corrective_on_the_key_does_not_hide_a_later_effect_from_other_runs_reads(stage, run):
    a, b = run.branches("ab")
    a.call(refund("order:1"))
    a.prune()
    run.decide("approve", charge("card:1"))
    [prepare] = stage.claim()
    prepare.perform()
    assert b.call(cancel("card:1")).verdict == "granted"

    reader = stage.run().branch("a")
    reader.read("card:1")

    with pytest.raises(StaleRead):
        reader.select()


def test_a_read_of_an_effect_that_the_branch_holds_is_fresh(run):
    a, b = run.branches("ab")
    a.call(cancel("slot:7"))
    b.read("slot:7")
    b.call(cancel("slot:7"))

    b.select()

    assert run.status == "committed"


def test_a_branch_cannot_win_on_a_read_that_was_past_the_limit(run, monkeypatch):
    monkeypatch.setattr(limits, "READS", 1)
    a = run.branch("a")
    a.read("slot:7")

    with pytest.raises(InvalidRequest, match="at most 1 keyed reads"):
        a.read("slot:8")
    with pytest.raises(BranchClosed):
        a.select()
