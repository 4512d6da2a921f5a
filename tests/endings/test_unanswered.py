"""Calls of which the winner, or the world, knows more than the ledger does."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from effects import StaleRead, read_only
from tests.endings import tools
from tests.endings.people import agent_process
from tests.endings.records import clear, world
from tests.endings.tools import email, reserve, reserve_without_answer

READS = {"unkeyed": tools.everything, "keyed": lambda: tools.is_taken(7), "a list": tools.taken_tables}


def time_out_and_then(ledger, read, **call):
    def agent(branch):
        with suppress(TimeoutError):
            reserve_without_answer(7, **call)
        read()
        email("ada", "Table 7 is yours")

    return ledger.race_sync(agent, n=1, timeout=60)


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_person_can_keep_a_timed_out_call_that_the_winner_then_saw(ledger, operator, read):
    result = time_out_and_then(ledger, read)
    assert (result.status, world()) == ("escalated", ["table 7"])
    page = operator.reads(f"/escalations/{operator.case(result.run_id, 'relied_on')['id']}/")
    assert all(words in page for words in ("may have seen", "Keep it for the winner", "Undo it"))

    operator.decide(result.run_id, "relied_on", "keep")

    assert ledger.get(result.run_id).wait(60, for_people=True).status == "committed"
    assert world() == ["table 7", "email Table 7 is yours"]


def test_a_person_can_undo_it(ledger, operator):
    result = time_out_and_then(ledger, tools.everything)
    operator.decide(result.run_id, "relied_on", "retry")

    assert ledger.get(result.run_id).wait(60, for_people=True).status == "committed"
    assert world() == ["email Table 7 is yours"]


@pytest.mark.parametrize(("read", "lands"), [(lambda: tools.is_taken(8), True), (tools.everything, False)])
def test_nobody_is_asked_if_the_winner_cannot_have_seen_it(ledger, read, lands):
    assert time_out_and_then(ledger, read, lands=lands).status == "committed"
    assert world() == ["email Table 7 is yours"]


def test_a_call_whose_caller_died_is_not_undone_under_the_winner(stack, ledger, operator):
    with ledger.run("elsewhere") as run:
        branch = run.branch()
        assert agent_process(stack, f"with ledger.branch({branch.id!r}): reserve_and_die(7)", DIE="yes") == 9
        run.select(branch)
    assert (run.wait(60).status, world()) == ("escalated", ["table 7"])

    operator.decide(run.id, "relied_on", "keep")
    assert (run.wait(60, for_people=True).status, world()) == ("committed", ["table 7"])


@pytest.mark.parametrize("undone_by_then", [False, True])
def test_a_list_that_showed_another_runs_doomed_effect_is_stale(ledger, undone_by_then):
    with ledger.run("reader") as reader, ledger.run("writer") as writer:
        with writer.branch():
            reserve(7)
        with reader.branch("a"):
            email("ada", f"Taken: {tools.taken_tables()}")
        if undone_by_then:
            writer.abort()
            writer.wait(60)
        with pytest.raises(StaleRead, match="table:7"):
            reader.select("a")
    assert (reader.wait(60).status, writer.wait(60).status, world()) == ("aborted", "aborted", [])


def test_a_stream_is_judged_by_when_it_could_be_consumed(ledger):
    stream_tables = read_only(key="table:*")(lambda: (table for _ in "1" for table in tools.taken_tables.fn()))
    with ledger.run("reader") as reader, ledger.run("writer") as writer, ThreadPoolExecutor() as pool:
        other = writer.branch()

        def book():
            with other:
                reserve(7)

        with reader.branch("a"):
            tables = stream_tables()
            reader.preview("a")
            pool.submit(book).result()
            assert list(tables) == ["table 7"]
        with pytest.raises(StaleRead, match="table:7"):
            reader.select("a")
    assert (writer.wait(60).status, world()) == ("aborted", [])


def test_a_list_is_judged_by_the_keys_and_the_scope_that_it_covers(ledger):
    with ledger.run("reader") as reader, ledger.run("writer", scope="another tenant") as writer:
        with writer.branch():
            reserve(7)
        with reader.branch("early"):
            tools.credit("a", 1), tools.taken_tables(), reserve(8)
        with reader.branch("late"):
            tools.taken_tables()
        assert [reader.preview(name).stale for name in ("early", "late")] == [[], ["table:8"]]
    assert (reader.wait(60).status, writer.wait(60).status, world()) == ("aborted", "aborted", [])


def test_a_booking_that_its_check_never_finds_is_not_written_off(ledger, operator):
    with ledger.run("rooms") as run, run.branch():
        tools.book_room(1, site="paris")

    assert (run.wait(60).status, world()) == ("escalated", ["room 1 in paris"])
    assert "wrong place" in operator.reads(f"/escalations/{operator.case(run.id, 'not_found')['id']}/")
    clear()
    operator.decide(run.id, "not_found", "fixed")
    assert run.wait(60, for_people=True).status == "aborted"


def test_a_hold_that_may_vanish_needs_no_person_when_it_has(ledger):
    with ledger.run("rooms") as run, run.branch():
        tools.hold_room(2)
        clear()
    assert (run.wait(60).status, world()) == ("aborted", [])


def test_a_corrective_of_unknown_outcome_is_reported_and_not_offered_again(stack, ledger, operator):
    with ledger.run("refund") as run, run.branch():
        tools.refund("slow", 100)
    operator.decide(run.id, "irreversible", "approve")
    operator.decide(run.id, "unknown", "report")

    result = run.wait(60, for_people=True)

    assert (result.status, operator.cases(run.id), world()) == ("partial", [], ["refund 100", "charge 100"])
    assert {call.tool: call.outcome for call in result.leftovers} == {"refund": "issued_ok", "charge": "issued_unknown"}
