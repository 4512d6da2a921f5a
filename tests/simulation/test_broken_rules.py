"""The simulator can fail: each case breaks one rule of the core, and some seed must break the promise that it keeps."""

import inspect
import textwrap
from typing import NamedTuple

import pytest

from effects.core import (
    book,
    branches,
    chains,
    decisions,
    escalation,
    evidence,
    findings,
    gate,
    leases,
    planning,
    reconcile,
    reports,
    staleness,
    steps,
    timers,
    unanswered,
)

from . import promises as p
from .simulation import Simulation, simulate
from .store import Violation


class Break(NamedTuple):
    function: object
    old: str
    new: str
    promise: str


BREAKS = {
    "a call starts with no record of its attempt": Break(
        steps.begin_attempt, "effect.unreported.append(effect.attempt)", "pass", p.RECORDED_FIRST
    ),
    "an undo starts with no record": Break(
        steps.begin_attempt,
        "UndoStatus.IN_DOUBT, undo.started_at or",
        "undo.status, undo.started_at or",
        p.RECORDED_FIRST,
    ),
    "a run with leftovers is called committed": Break(
        reconcile._end, "whole and not fates & {*LEFT_OVER, Fate.SKIPPED}", "whole", p.HONEST_ENDINGS
    ),
    "the report leaves out half a winner": Break(reports.leftovers, "book.run.cut_short", "False", p.HONEST_ENDINGS),
    "a late outcome is ignored": Break(
        evidence.report, "_revive(batch, book, effect, command)", "return DONE", p.HONEST_ENDINGS
    ),
    "a withdrawn call stays staged": Break(gate._take_back, "effect.fate is Fate.QUEUED", "False", p.HONEST_ENDINGS),
    "selection does not wait for calls": Break(
        branches.select, "if calls or branch.unconfirmed:", "if branch.unconfirmed:", p.HONEST_ENDINGS
    ),
    "a link is shared while it is being undone": Break(chains.is_intact, "link.touched or ", "", p.HONEST_ENDINGS),
    "a call that the winner saw land is undone": Break(
        unanswered._may_know, "branch.read_at is not None and", "False and", p.HONEST_ENDINGS
    ),
    "a list is never stale": Break(staleness._covered, "not read_key.endswith(WILDCARD)", "True", p.STALE_READS),
    "a holder does not keep an effect": Break(chains.is_wanted, "return any(", "return False and any(", p.FAIL_CLOSED),
    "strays are undone in any order": Break(
        planning._remove, "chains.waits_for_later_strays(book, stray)", "False", p.FAIL_CLOSED
    ),
    "a changed stray is retried": Break(
        findings.checked, "effect.halt = effect.halt or Cause.CHANGED", "pass", p.FAIL_CLOSED
    ),
    "a refused undo is retried": Break(
        findings.undone, "        if command.refused:", "        if False:", p.FAIL_CLOSED
    ),
    "an unknown stray does not hold up the winner": Break(
        book.Book._index_effect,
        "fate is Fate.STRAY or",
        "(fate is Fate.STRAY and effect.outcome != 'issued_unknown') or",
        p.LOSERS_FIRST,
    ),
    "absent counts inside the settle window": Break(
        findings.checked, "effect.started_at >= effect.settles_at", "True", p.UNKNOWN_STAYS_UNKNOWN
    ),
    "a check that ends after the window counts": Break(
        findings.checked,
        "effect.started_at >= effect.settles_at",
        "batch.now >= effect.settles_at",
        p.UNKNOWN_STAYS_UNKNOWN,
    ),
    "no answer is taken for a rejection": Break(
        evidence.report,
        "in (Outcome.ISSUED_ERR, Outcome.NOT_ISSUED)",
        "is not Outcome.ISSUED_OK",
        p.UNKNOWN_STAYS_UNKNOWN,
    ),
    "a rejection clears earlier attempts": Break(
        evidence._attempt_did_not_land, "if effect.sent:", "if False:", p.UNKNOWN_STAYS_UNKNOWN
    ),
    "a person may decide inside the window": Break(
        decisions._refuse_while_it_may_land, "- batch.now) > 0", "- batch.now) > 99", p.UNKNOWN_STAYS_UNKNOWN
    ),
    "any unknown call is sent again": Break(planning._send, "call.traits.idempotent and ", "", p.ONCE),
    "an undo in doubt is sent again at once": Break(
        planning._remove, "undo_may_land and not stray.traits.idempotent", "False", p.ONCE
    ),
    "an irreversible stray does not escalate": Break(
        planning._hand_over, "return Plan(cause=cause)", "return NOTHING", p.NOTHING_WAITS_UNSEEN
    ),
    "an escalation is stored without its event": Break(
        escalation._open, '"escalation.opened"', '"effect.noted"', p.NOTHING_WAITS_UNSEEN
    ),
    "a dead worker is never noticed": Break(
        timers._timers, "type(row) is Effect and row.running", "False", p.NOTHING_WAITS_UNSEEN
    ),
    "a released key wakes nobody": Break(
        leases._refresh, "batch.queues_moved |= oldest is None", "pass", p.EVERY_RUN_ENDS
    ),
    "a branch steps over another's link": Break(
        gate._reason_busy, "if link := ", "if link := None and ", p.FAIL_CLOSED
    ),
    "a held key is free to other runs": Break(leases.blocker, "lease.status is LeaseStatus.HELD", "False", "store"),
    "a read of another run's undone effect is fresh": Break(
        staleness._lease_stood, "lease.undone_until is not None", "False", p.STALE_READS
    ),
    "a stale decision is applied": Break(decisions.decide, "case.revision != decision.revision", "False", p.DECISIONS),
    "a change is not saved": Break(gate.confirm, "book.save(branch)", "pass", "store"),
    "an index keeps what has left it": Break(book.Book._index_by_branch, "del self.by_call[call_id]", "pass", "store"),
}


def rewrite(monkeypatch, function, old, new):
    source = inspect.getsource(function)
    assert source.count(old) == 1, "the rule has been reworded: restate how to break it"
    scope = dict(function.__globals__)
    exec(textwrap.dedent(source.replace(old, new)), scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)


def first_seed_that_breaks(promise, seeds=20_000):
    for seed in range(seeds):
        try:
            Simulation(seed).run()
        except Violation as violation:
            if violation.rule == promise:
                return seed
    return None


@pytest.mark.parametrize("broken", BREAKS.values(), ids=BREAKS)
def test_a_broken_rule_is_caught(monkeypatch, broken):
    rewrite(monkeypatch, broken.function, broken.old, broken.new)

    seed = first_seed_that_breaks(broken.promise)

    assert seed is not None
    monkeypatch.undo()
    simulate(seed)  # The break is to blame, not the seed.


def test_a_failure_gives_its_seed_and_a_short_trace(monkeypatch):
    broken = BREAKS["absent counts inside the settle window"]
    rewrite(monkeypatch, broken.function, broken.old, broken.new)
    seed = first_seed_that_breaks(broken.promise)

    with pytest.raises(Violation, match="is or may be there") as caught:
        simulate(seed)

    heading, *trace = caught.value.__notes__[0].splitlines()
    assert heading == f"seed {seed}"
    assert any("finds absent" in line for line in trace)
    assert len(trace) <= 45
