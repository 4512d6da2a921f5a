"""A run that cannot be loaded is set aside, in the queue, and delays no other."""

import json
from contextlib import contextmanager

import pytest
from django.db import connection

from effects import store, sweeper, worker
from effects.core import commands as c
from effects.core.answers import Pending
from effects.core.dispatch import Offer
from effects.core.words import Outcome
from effects.models import Effect, Escalation, Event, Lease, Run, ToolControl
from effects.store import books
from escalations.webhooks import endpoints, sweep
from tests.support import eventually
from tests.webhooks import runs
from tests.webhooks.worker import deliver

pytestmark = pytest.mark.django_db(transaction=True)

CARD = {"args": {"card": "4242-4242"}, "redact": ["card"]}
DAMAGE = {
    "a secret": ("effects_effect", "run_id", "secrets", '{"args": "garbled"}'),
    "an effect": ("effects_effect", "run_id", "traits", "[]"),
    "a branch": ("effects_branch", "run_id", "unconfirmed", "7"),
    "the run": ("effects_run", "id", "labels", "[]"),
}


@contextmanager
def damaged(run, what="a secret"):
    table, link, column, value = DAMAGE[what]
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT CAST({column} AS text), id FROM {table} WHERE {link} = %s", [run])
        sound = cursor.fetchall()
        cursor.execute(f"UPDATE {table} SET {column} = %s WHERE {link} = %s", [value, run])
        books.forget_all()
        yield
        cursor.executemany(f"UPDATE {table} SET {column} = %s WHERE id = %s", sound)


@contextmanager
def another_key(settings):
    right, settings.SECRET_KEY = settings.SECRET_KEY, "another key" * 4
    books.forget_all()
    yield
    settings.SECRET_KEY = right


def with_an_undo_due(**call):
    runs.call(run := runs.opened(), "a", "charge", traits=runs.REVERSIBLE, **call)
    return runs.select(run)


def work():
    return store.submit([], offer=Offer("worker", {"charge": [1]}, worker.THREADS)).assignments


def escalated_by(settings, attempt):
    settings.QUIESCE_HEARTBEAT_TIMEOUT = 0.2
    case = eventually(lambda: attempt() or Escalation.objects.filter(cause="unreadable", status="open").first())
    settings.QUIESCE_HEARTBEAT_TIMEOUT = 30
    return case


@pytest.mark.parametrize("cap", [None, 1000])
def test_steps_that_cannot_be_decrypted_do_not_starve_another_undo(settings, cap):
    ToolControl.objects.create(name="charge", cap=cap)  # With a cap, steps are claimed inside another transaction.
    for _ in range(worker.THREADS):
        with_an_undo_due(**CARD)
    sound = with_an_undo_due()
    with another_key(settings):
        assert [step.run for step in work() + work()] == [sound]


def test_runs_that_cannot_be_loaded_do_not_fill_the_sweepers_batch(settings, monkeypatch):
    monkeypatch.setattr(sweeper, "RUNS_AT_ONCE", 3)
    for _ in range(3):
        runs.call(runs.opened(), "a", "charge", traits=runs.REVERSIBLE, **CARD)
    Run.objects.update(due_at=1)
    late = runs.opened(deadline=0.5)
    with another_key(settings):
        eventually(lambda: sweeper.sweep() or Run.objects.get(id=late).status == "aborted", timeout=20)


def test_a_waiter_that_cannot_be_loaded_lets_the_next_have_the_key_and_then_has_its_turn():
    runs.call(holder := runs.opened(), "b", "charge", traits=runs.REVERSIBLE, key="card:1")
    first, second = runs.opened(), runs.opened()
    for run in (first, second):
        runs.staged(run, "b", "charge", key="card:1")
        runs.select(run)
    with damaged(first):
        runs.select(holder)
        [step] = eventually(lambda: sweeper.sweep() or work(), timeout=20)
        assert step.run == second
        runs.submit(c.Report(second, step.effect, Outcome.ISSUED_OK, attempt=step.attempt))
    assert [step.run for step in eventually(lambda: sweeper.sweep() or work())] == [first]


def test_a_damaged_lease_escalates_its_waiter_and_does_not_stop_the_sweeper(settings):
    runs.call(runs.opened(), "b", "charge", traits=runs.REVERSIBLE, key="card:1")
    runs.staged(waiter := runs.opened(), "b", "charge", key="card:1")
    Lease.objects.filter(run=runs.select(waiter)).update(status="garbled")
    books.forget_all()
    assert escalated_by(settings, sweeper.sweep).run_id == waiter


@pytest.mark.parametrize("what", DAMAGE)
def test_it_escalates_keeps_its_keys_and_goes_on_once_it_loads(settings, what):
    run = with_an_undo_due(**CARD)
    Effect.objects.update(error="its own error")
    with damaged(run, what):
        case = escalated_by(settings, work)
        assert (case.run_id, case.actions, Lease.objects.get().status) == (run, [], "held")
        assert Effect.objects.get().error.startswith("The ledger cannot load this run.")
    [undo] = eventually(work)
    assert (Escalation.objects.get().status, Effect.objects.get().error) == ("resolved", "its own error")
    assert json.loads(undo.args) == CARD["args"]
    runs.submit(c.Undone(run, undo.effect, undo.attempt, Outcome.ISSUED_OK))
    assert Run.objects.get().status == "committed"


def test_the_escalation_is_announced_and_its_pages_open(settings, inbox, signed_in):
    endpoints.add(inbox.url, allow_private=True)
    browser, run = signed_in(), with_an_undo_due(**CARD)
    with damaged(run):
        case = escalated_by(settings, work)
        sweep()
        deliver()
        [message] = [request.json() for request in inbox.requests]
        assert (message["type"], message["data"]["cause"]) == ("escalation.opened", "unreadable")
        assert (message["data"]["escalation_id"], message["data"]["effect"]["branch"]) == (case.id, "a")
        assert "QUIESCE_SECRET_KEY" in message["data"]["error"]
        assert "Cannot be loaded" in browser.get("/escalations/").text
        assert "QUIESCE_SECRET_KEY" in browser.get(f"/escalations/{case.id}/").text
        assert browser.get(f"/runs/{run}/").status_code == 200
    eventually(work)
    assert browser.get(f"/escalations/{case.id}/").status_code == 200


def test_a_passing_error_pages_nobody():
    with damaged(run := with_an_undo_due()):
        revision = Run.objects.get().revision
        eventually(lambda: work() or Run.objects.get().revision > revision + 5)
    assert [step.run for step in eventually(work)] == [run]
    assert not Escalation.objects.exists()


def test_an_escalation_takes_its_true_cause_again(settings):
    run = runs.escalated()
    with damaged(run):
        case = escalated_by(settings, lambda: store.submit([c.Sweep(run)]) and None)
    eventually(lambda: sweeper.sweep() or Escalation.objects.get(id=case.id).cause == "irreversible")
    assert Run.objects.get(id=runs.decide(run, "fixed")).status == "committed"


def test_it_is_announced_once_while_only_workers_lack_the_key(settings):
    run = with_an_undo_due(**CARD)
    for _ in range(2):
        with another_key(settings):
            escalated_by(settings, work)
        runs.submit(c.Sweep(run))
    assert list(Event.objects.filter(type__startswith="escalation").values_list("type")) == [("escalation.opened",)]


def test_watching_a_run_that_cannot_be_loaded_does_not_fail_the_others():
    broken, sound = runs.opened(), runs.opened()
    with damaged(broken, "the run"):
        answers = store.watch({broken, sound})
    assert (answers[broken].error, answers[sound]) == ("LedgerUnavailable", Pending("open"))
