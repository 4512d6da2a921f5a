"""The judge can fail: each case changes one thing in the log of a correct race."""

import pytest

from tests.whole_stack import programs as p
from tests.whole_stack.judge import Ending, judge
from tests.whole_stack.values import secrets_in
from tests.whole_stack.world import World

PROGRAM = p.Program(0, (p.Request("r", (p.Delivery("threads", ()),)),))
COMMITTED = Ending("run", "r", "committed", "a", True, frozenset())
ABORTED = Ending("run", "r", "aborted", None, False, frozenset())
PARTIAL = COMMITTED._replace(status="partial", leftovers=frozenset({"run-b"}))


def landed(ref, meant, **changes):
    entry = {"ref": ref, "intention": meant, "request": "r", "args": "25", "result": ref, "service": "works"}
    return "landed", entry | {"by": None, "parts": [], "corrective": False} | changes


def by_the_winner(event, **details):
    return event, {"run": "run", "branch": "a", "delivery": "r.0", **details}


WINNERS, LOSERS = landed("run-a", "table 7"), landed("run-b", "table 8")
TOLD = by_the_winner("told", intention="table 7", ref="run-a", args="25", result="run-a", staged=False)
UNDONE = "undone", {"ref": "run-b", "args": "25", "before": None}
HEARD = by_the_winner("heard", status="committed")
CORRECT = [WINNERS, TOLD, LOSERS, UNDONE, HEARD]
TIMED_OUT = landed("run-b", "table 8", by={"run": "run", "branch": "a"})
ENTERED = [by_the_winner("entered", decided=False), by_the_winner("entered", decided=True, delivery="r.1")]

CASES = {
    "a correct race": (CORRECT, [COMMITTED], set()),
    "a listed leftover": ([WINNERS, TOLD, LOSERS], [PARTIAL], set()),
    "a loser's call stays": ([WINNERS, TOLD, LOSERS], [COMMITTED], {"orphan"}),
    "a call that no check finds stays": (
        [landed("run-a", "table 7", service="is hidden from checks"), TOLD],
        [ABORTED],
        {"orphan"},
    ),
    "it is said to be undone": (
        [landed("run-a", "table 7", service="is hidden from checks"), TOLD],
        [ABORTED._replace(undone=frozenset({"run-a"}))],
        {"unseen undo"},
    ),
    "a committed run lists it": ([WINNERS, TOLD, LOSERS], [PARTIAL._replace(status="committed")], {"orphan"}),
    "an aborted run leaves a call": ([WINNERS, TOLD], [ABORTED], {"orphan"}),
    "the winner's call is not made": ([TOLD], [COMMITTED], {"missing"}),
    "a call that it saw is undone": (
        [TIMED_OUT, by_the_winner("saw", refs=["run-b"], keyed=False), UNDONE],
        [COMMITTED],
        {"missing"},
    ),
    "it is made twice": ([WINNERS, TOLD, landed("run-c", "table 7")], [COMMITTED], {"doubled"}),
    "two runs commit": (CORRECT, [COMMITTED, COMMITTED._replace(run="again")], {"doubled"}),
    "an undo is repeated": ([LOSERS, UNDONE, UNDONE], [ABORTED], {"doubled"}),
    "nobody approved a corrective": ([landed("run-c", "charge", corrective=True)], [ABORTED], {"doubled"}),
    "it gets other arguments": ([landed("run-a", "table 7", args="2500"), TOLD], [COMMITTED], {"arguments"}),
    "it has another result": ([landed("run-a", "table 7", result="other"), TOLD], [COMMITTED], {"result"}),
    "the winner read a loser's call": (
        [*CORRECT, by_the_winner("saw", refs=["run-b"], keyed=True)],
        [COMMITTED],
        {"stale read"},
    ),
    "a leftover is not there": ([WINNERS, TOLD, LOSERS, UNDONE], [PARTIAL], {"false report"}),
    "nothing was there to undo": ([UNDONE], [ABORTED], {"blind undo"}),
    "the ending comes before the undo": ([WINNERS, TOLD, LOSERS, HEARD, UNDONE], [COMMITTED], {"early ending"}),
    "a retry gets an aborted run": (ENTERED, [ABORTED], {"dead key"}),
    "an agent hangs": ([("finished", {"hung": True})], [ABORTED], {"stuck"}),
    "an agent gets a bug's error": ([by_the_winner("crashed", error="KeyError")], [ABORTED], {"crash"}),
}


@pytest.mark.parametrize(("log", "endings", "kinds"), CASES.values(), ids=CASES)
def test_the_judge_reports_exactly_what_is_wrong(tmp_path, log, endings, kinds):
    world = World(0, tmp_path)
    for event, details in [*log, by_the_winner("exited")]:
        world.note(event, **details)
    assert {violation.kind for violation in judge(PROGRAM, world, endings)} == kinds


@pytest.mark.parametrize("text", ['{"card": "secret17xcard"}', '{"token": "c2VjcmV0MTd4dG9rZW4="}'])
def test_a_secret_is_traced_to_its_seed(text):
    assert [seed for seed, _ in secrets_in(text)] == [17]
