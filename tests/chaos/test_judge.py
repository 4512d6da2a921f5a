"""The judge finds each kind of fault in a log that has it."""

import pytest

from tests.chaos.judge import NEVER_STORED, Ending, judge
from tests.chaos.plans import Plan, Step
from tests.chaos.service import THIRD_PARTY, Entry

LOSING, WINNING, STAGED = Step("book", "slot:1", "a"), Step("book", "slot:2", "b"), Step("notify", "inbox:1", "b")
PLAN = Plan(1, {"a": [LOSING], "b": [WINNING, STAGED]}, "b")
COMMITTED = Ending("committed", "b", True)

lost, won, sent = (Entry("apply", name, 1, step.call) for name, step in (("x", LOSING), ("y", WINNING), ("z", STAGED)))


def undo(entry, removed=None):
    return entry._replace(op="undo", removed=removed or entry.effect)


def kinds(log, ending=COMMITTED, plan=PLAN, told=None):
    return {violation.kind for violation in judge([plan], {1: ending}, log, {1: told})}


def test_a_right_log_passes():
    assert kinds([lost, won, undo(lost), sent], told="b") == set()
    assert kinds([lost, undo(lost)], Ending("aborted")) == set()


@pytest.mark.parametrize(
    ("log", "ending", "kind"),
    [
        ([won, sent, sent], COMMITTED, "doubled"),
        ([won, sent, sent._replace(effect="again")], COMMITTED, "doubled"),
        ([lost, undo(lost), undo(lost)], Ending("aborted"), "doubled"),
        ([lost, won, sent], COMMITTED, "orphan"),
        ([won], Ending("aborted"), "orphan"),
        ([lost], NEVER_STORED, "orphan"),
        ([won, undo(won), sent], COMMITTED, "winner's change missing"),
        ([won], COMMITTED, "winner's change missing"),
        ([lost, undo(lost, THIRD_PARTY)], Ending("aborted"), "third party's change undone"),
        ([lost, undo(lost, "another run's")], Ending("aborted"), "another change undone"),
        ([lost, won, sent, undo(lost)], COMMITTED, "winner before losers"),
        ([lost], Ending("reconciling"), "stuck"),
        ([lost], Ending("escalated"), "stuck"),
        ([lost], Ending("partial", leftovers=frozenset("x")), "needless report"),
    ],
)
def test_a_wrong_log_fails(log, ending, kind):
    assert kind in kinds(log, ending)


def test_a_selection_that_the_ledger_forgot_fails():
    assert kinds([], Ending("aborted"), told="b") == {"forgotten selection"}


def test_a_report_must_list_everything_that_remains():
    plan = PLAN._replace(branches={"a": [LOSING._replace(twist="meddled")], "b": [WINNING]})
    assert kinds([lost], Ending("partial", leftovers=frozenset("x")), plan) == set()
    assert kinds([lost, won], Ending("partial", leftovers=frozenset("x")), plan) == {"orphan"}
