"""Races in which the first choice cannot win."""

from tests.endings.records import world
from tests.endings.tools import is_taken, refund, reserve
from tests.support import eventually


def test_a_fallback_starts_once_the_failed_branch_is_undone(ledger):
    def attempt(branch):
        assert not is_taken(7)
        reserve(7)
        if branch.index == 0:
            raise ConnectionError("the model is overloaded")

    result = ledger.race_sync(attempt, n=2, stagger=3600)

    assert (result.status, result.winner, world()) == ("committed", "branch-1", ["table 7"])


def test_a_fallback_does_not_wait_for_a_person(ledger):
    def attempt(branch):
        if branch.index == 0:
            refund("late", 100)
            raise ConnectionError("the model is overloaded")

    result = ledger.race_sync(attempt, n=2, stagger=3600)

    assert (result.status, result.winner, world()) == ("escalated", "branch-1", ["refund 100"])


def test_the_result_and_the_page_say_why_the_best_branch_lost(ledger, operator):
    def attempt(branch):
        if branch.index == 0:
            reserve(8)
        else:
            eventually(lambda: is_taken(8))
        return branch.index

    result = ledger.race_sync(attempt, n=2, score=lambda index: index)

    assert (result.winner, result.preferred, world()) == ("branch-0", "branch-1", ["table 8"])
    assert "read table:8 while an effect that is not its own" in result.passed_over
    page = operator.reads(f"/runs/{result.run_id}/")
    assert f"Branch branch-1 was preferred, but could not win. {result.passed_over}" in page
