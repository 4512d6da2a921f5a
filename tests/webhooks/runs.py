"""Runs in given states, made in this process through the real store."""

from django.test import override_settings

from effects import store
from effects.core import commands as c
from effects.core.answers import Refused
from effects.core.dispatch import Offer
from effects.core.masking import payload
from effects.core.rows import Traits
from effects.core.values import branch_id, keyed_run_id, new_id, new_run_id
from effects.core.words import Action, Outcome
from effects.models import Effect, Escalation

IRREVERSIBLE = Traits(eager=True, settle=0)
STAGED = Traits(settle=0)
REVERSIBLE = Traits(reversible=True, checkable=True, settle=0)


def submit(*commands):
    answers = store.submit(commands).answers
    assert not [answer for answer in answers if isinstance(answer, Refused)]
    return answers


def opened(name="book-table", key=None, **options):
    run = keyed_run_id("", key) if key else new_run_id()
    submit(c.Open(run, name, key, **options), c.Fork(run, "a"), c.Fork(run, "b"))
    return run


def call(run, branch, tool="issue_refund", args=None, *, traits=IRREVERSIBLE, key=None, outcome="issued_ok", redact=()):
    """With no `outcome`, nothing is reported."""
    effect = new_id(run)
    arguments = payload(args or {"order": "A-1", "cents": 4200}, redact)
    submit(c.Call(run, branch_id(run, branch), effect, tool, 1, traits, [key or effect], effect[-16:], arguments))
    if outcome:
        submit(c.Report(run, effect, Outcome(outcome)))
    return effect


def staged(run, branch, tool, *, traits=STAGED, **options):
    effect = call(run, branch, tool, traits=traits, outcome=None, **options)
    submit(c.Confirm(run, branch_id(run, branch), effect))
    return effect


def select(run, branch="b"):
    submit(c.Select(run, branch_id(run, branch)))
    return run


def decide(run, action="report", by="ada", note="The customer may keep it.", **options):
    case = Escalation.objects.get(run=run, status="open")
    submit(c.Decide(run, case.id, Action(action), case.revision, by, note, **options))
    return run


def committed(**options):
    run = opened(**options)
    call(run, "b", "reserve_slot", {"slot": 8}, traits=REVERSIBLE)
    return select(run)


def escalated(tool="issue_refund", args=None, redact=(), **options):
    """The loser made a call that has no undo."""
    run = opened(**options)
    call(run, "a", tool, args, redact=redact)
    return select(run)


def reported(*arguments, **options):
    return decide(escalated(*arguments, **options))


def corrected():
    proposal = payload({"tool": "charge", "version": 1, "args": {"cents": 4200}, "reason": "Refunded twice."}, ())
    run = decide(escalated(), "approve", proposal=proposal)
    [step] = store.submit([], offer=Offer("worker", {"charge": [1]}, 1)).assignments
    prepared = c.Prepared(run, step.effect, step.attempt, STAGED, ["card:1"], payload({"cents": 4200}, ()))
    [step] = store.submit([prepared], offer=Offer("worker", {"charge": [1]}, 1)).assignments
    submit(c.Report(run, step.effect, Outcome.ISSUED_OK, attempt=step.attempt))
    return run


def reported_in_silence():
    """Its caller went silent inside a refund, and a person reported that. The outcome may yet come."""
    run = opened()
    with override_settings(QUIESCE_HEARTBEAT_TIMEOUT=0):
        effect = call(run, "a", outcome=None)
    submit(c.Abort(run), c.Sweep(run))
    assert Effect.objects.get(id=effect).unreported
    return decide(run), effect
