import time
from datetime import timedelta

import pytest
from django.apps import apps

from effects.core import commands as c
from effects.core.values import branch_id, new_id
from effects.core.words import Outcome
from effects.models import Effect, Escalation, Lease, Run
from effects.server.keeping import prune as pruning
from escalations.models.decisions import Claim, Decision, Note
from escalations.runs import terms
from escalations.webhooks import endpoints, sweep
from tests.support.inbox import Inbox
from tests.webhooks import runs
from tests.webhooks.worker import deliver, deliver_later

pytestmark = pytest.mark.django_db(transaction=True)


def prune(**options):
    sweep()
    return pruning.prune(timedelta(0), **options)


def remaining():
    return set(Run.objects.values_list("id", flat=True))


def test_nothing_of_a_pruned_run_remains_in_any_table():
    with Inbox() as inbox:
        endpoints.add(inbox.url, allow_private=True)
        run = runs.opened()
        runs.call(run, "a")
        runs.call(run, "b", "reserve_slot", traits=runs.REVERSIBLE)
        runs.submit(c.Looked(run, branch_id(run, "a"), new_id(run), "look", ["slot:1"], time.time()))
        runs.decide(runs.select(run), "commit")
        deliver()
    case = Escalation.objects.get()
    Decision.objects.create(escalation=case, revision=1, action="commit", by="ada", note="", saw="{}")
    Note.objects.create(escalation=case, by="ada", text="Calling them.")
    Claim.objects.create(escalation=case, assignee="ada")
    terms.reader.catch_up()
    assert prune().runs == 1
    filled = {model.__name__ for model in apps.get_models() if model._default_manager.exists()}
    assert filled <= {"Endpoint", "Subscription", "Follower", "Clock", "ContentType", "Permission"}


def test_only_runs_that_ended_before_the_cutoff_go(monkeypatch):
    monkeypatch.setattr(pruning, "RUNS_AT_ONCE", 2)
    old = [runs.committed() for _ in range(5)]
    long_running = runs.committed()
    Run.objects.update(opened_at=time.time() - 86_400 * 9)
    Run.objects.filter(id__in=old).update(ended_at=time.time() - 86_400 * 8)
    sweep()
    assert pruning.prune(timedelta(days=7)).runs == 5
    assert remaining() == {long_running}


def test_unfinished_runs_stay():
    unfinished = {runs.opened(), runs.escalated()}
    runs.committed()
    prune()
    assert remaining() == unfinished


def test_a_dry_run_counts_and_deletes_nothing():
    run = runs.committed()
    assert (prune(dry_run=True).runs, remaining()) == (1, {run})


def test_a_run_stays_until_its_webhooks_are_delivered():
    with Inbox() as inbox:
        endpoint, _ = endpoints.add(inbox.url, allow_private=True)
        runs.committed()
        inbox.status = 500
        for _ in range(11):  # In the outbox, then pending, then given up.
            assert prune() == (0, {"an undelivered webhook": 1})
            deliver_later()
        inbox.status = 200
        endpoints.send_again(endpoint, endpoint.deliveries.undelivered())
        deliver()
    assert prune().runs == 1


def test_a_late_outcome_still_finds_its_run():
    run, effect = runs.reported_in_silence()
    assert prune() == (0, {pruning.UNREPORTED: 1})
    runs.submit(c.Report(run, effect, Outcome.ISSUED_OK))
    assert Effect.objects.get().outcome == "issued_ok"
    assert prune().runs == 1


def test_a_silent_caller_can_be_given_up():
    runs.reported_in_silence()
    assert prune(unreported=True).runs == 1


def test_a_read_that_an_undone_effect_misled_is_still_refused():
    loser, reader = runs.opened(), runs.opened()
    effect = runs.call(loser, "a", "reserve_slot", traits=runs.REVERSIBLE, key="slot:7")
    runs.submit(c.Looked(reader, branch_id(reader, "b"), new_id(reader), "look", ["slot:7"], time.time()))
    runs.select(loser)
    runs.submit(c.Undone(loser, effect, 2, Outcome.ISSUED_OK))
    assert Lease.objects.get().status == "released"

    assert prune() == (0, {"a lease that an open run's reads may need": 1})
    [refusal] = runs.store.submit([c.Select(reader, branch_id(reader, "b"))]).answers
    assert refusal.error == "StaleRead"
    runs.submit(c.Abort(reader))
    assert prune().runs == 2


def test_the_key_of_a_pruned_run_starts_a_new_run():
    run = runs.committed(key="order-7")
    prune()
    assert runs.opened(key="order-7") == run
    runs.call(run, "a")
    assert (Run.objects.get().status, Effect.objects.get().tool) == ("open", "issue_refund")
