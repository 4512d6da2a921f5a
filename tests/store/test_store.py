"""What the store adds to the core: every row comes back as it was, whatever this process remembers."""

import json

import pytest
from django.db import OperationalError

from effects import models, store
from effects.core import commands as c
from effects.core import machine
from effects.core.answers import Described, Granted, Pending
from effects.core.dispatch import Offer
from effects.core.rows import Traits
from effects.core.values import Payload, branch_id, new_id, new_run_id
from effects.core.words import Outcome
from effects.store import books, tables

pytestmark = pytest.mark.django_db(transaction=True)

REVERSIBLE = Traits(reversible=True, checkable=True)


def call(run, key, args='{"n":1}', traits=REVERSIBLE, unmasked=None):
    return c.Call(run, branch_id(run, "a"), new_id(run), "tool", 1, traits, [key], key, Payload(args, unmasked))


def opened(scope=""):
    run = new_run_id()
    store.submit([c.Open(run, "test", scope=scope), c.Fork(run, "a")])
    return run


def claimed(free=10):
    return store.submit([], offer=Offer("worker", {"tool": [1]}, free)).assignments


def test_each_row_of_the_core_has_exactly_its_tables_columns():
    for table in (tables.RUNS, *tables.MEMBERS, tables.EVENTS):
        fields = getattr(models, table.row.__name__)._meta.concrete_fields
        assert set(table.columns) == {field.attname for field in fields if not field.auto_created}


@pytest.mark.parametrize("remembered", [True, False])
def test_large_payloads_survive_later_changes_to_their_effect(remembered):
    args, result = json.dumps({"text": "a" * 50_000}), json.dumps("r" * 50_000)
    first = call(run := opened(), "k", args)
    for command in (first, c.Report(run, first.id, Outcome.ISSUED_OK, Payload(result)), c.Abort(run)):
        store.submit([command])
        if not remembered:
            books.forget_all()
    [undo] = claimed()
    store.submit([c.Undone(run, first.id, undo.attempt, Outcome.ISSUED_OK)])
    assert (undo.args, undo.result) == (args, result)
    assert models.Effect.objects.values_list("args", "result", "fate").get() == (args, result, "undone")


def test_a_redacted_value_is_stored_sealed_and_reaches_a_worker_whole():
    secret = call(run := opened(), "k", '{"card":"[redacted]"}', unmasked='{"card":"4242"}')
    store.submit([secret, c.Report(run, secret.id, Outcome.ISSUED_OK), c.Abort(run)])
    books.forget_all()
    assert '"4242"' not in json.dumps(models.Effect.objects.values("args", "secrets").get()).replace("\\", "")
    assert [undo.args for undo in claimed()] == ['{"card":"4242"}']


@pytest.mark.parametrize("remembered", [True, False])
def test_large_secrets_survive_later_changes_to_their_effect(remembered):
    args, result = json.dumps({"card": "4" * 50_000}), json.dumps("r" * 50_000)
    first = call(run := opened(), "k", '{"card":"[redacted]"}', unmasked=args)
    report = c.Report(run, first.id, Outcome.ISSUED_OK, Payload('"[redacted]"', result))
    for command in (first, c.Heartbeat(run, [first.id]), report, c.Abort(run)):
        store.submit([command])
        if not remembered:
            books.forget_all()
    books.forget_all()
    assert [(undo.args, undo.result) for undo in claimed()] == [(args, result)]


def test_a_batch_that_fails_to_commit_leaves_no_trace_in_memory(monkeypatch):
    def fail(name):
        raise OperationalError("the disk is full")

    lost = call(run := opened(), "k")
    with monkeypatch.context() as patch:
        patch.setattr("effects.store.committing.reached", fail)
        assert store.submit([lost]).answers[0].error == "LedgerUnavailable"
    store.submit([c.Abort(run)])
    assert models.Run.objects.get().status == "aborted"
    assert not models.Effect.objects.exists()


def test_a_run_that_cannot_be_processed_does_not_stop_its_batch(monkeypatch):
    broken, sound, apply = opened(), opened(), machine.apply
    monkeypatch.setattr(machine, "apply", lambda batch, *rest: 1 / 0 if broken in batch.books else apply(batch, *rest))
    refused, granted = store.submit([call(broken, "k1"), call(sound, "k2")]).answers
    assert (refused.error, granted) == ("LedgerUnavailable", Granted())
    assert [effect.run_id for effect in models.Effect.objects.all()] == [sound]


def test_a_key_passes_from_one_run_to_another_within_a_batch():
    taker, holder = opened(), opened()
    held = call(holder, "k")
    store.submit([held, c.Report(holder, held.id, Outcome.ISSUED_OK)])
    assert store.submit([c.Select(holder, held.branch), call(taker, "k")]).answers[1] == Granted()
    assert models.Lease.objects.get(status="held").run_id == taker


def test_the_oldest_waiter_gets_a_key_as_soon_as_it_is_free():
    held = call(holder := opened(), "k")
    store.submit([held, c.Report(holder, held.id, Outcome.ISSUED_OK)])
    waiters = [opened() for _ in range(3)][::-1]
    for run in waiters:
        staged = call(run, "k", traits=Traits())
        store.submit([staged, c.Confirm(run, staged.branch, staged.id), c.Select(run, staged.branch)])
    assert claimed() == []
    store.submit([c.Select(holder, held.branch)])
    for run in waiters:
        [issue] = claimed()
        assert issue.run == run
        store.submit([c.Report(run, issue.effect, Outcome.ISSUED_OK, attempt=issue.attempt)])


def test_watching_tells_of_an_ending_and_nothing_of_another_scope():
    running, ended, foreign = opened("acme"), opened("acme"), opened("other")
    store.submit([c.Abort(ended, "changed its mind")])
    answers = store.watch({running, ended, foreign}, "acme")
    assert answers[running] == Pending("open")
    assert isinstance(answers[ended], Described)
    assert answers[ended].reason == "changed its mind"
    assert answers[foreign].error == "NotFound"
