import time
from contextlib import suppress

import pytest
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from standardwebhooks import WebhookVerificationError

from effects.models import Event
from escalations.models.webhooks import Attempt, Delivery, Endpoint
from escalations.webhooks import endpoints, sweep
from escalations.webhooks.claiming import IN_FLIGHT
from escalations.webhooks.recording import RETRIES
from escalations.webhooks.worker import MOST_ENDPOINTS, Courier
from tests.webhooks import runs
from tests.webhooks.worker import deliver, deliver_later

pytestmark = pytest.mark.django_db(transaction=True)


def statements(act):
    verbs = []

    def note(execute, sql, *rest):
        verbs.append(sql.split()[0])
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        act()
    return [verb for verb in verbs if verb != "BEGIN"]


def test_each_event_of_a_reported_run_arrives_signed(hook, inbox):
    run = runs.reported()
    deliver()
    messages = inbox.messages(inbox.secret)
    kinds = ["escalation.opened", "escalation.resolved", "run.finished", "run.partial_effects"]
    assert sorted(message["type"] for message in messages) == kinds
    assert all(set(m) == {"type", "timestamp", "data"} and m["data"]["run_id"] == run for m in messages)
    assert len({request.headers["webhook-id"] for request in inbox.requests}) == 4
    [report] = [message["data"] for message in inbox.messages(inbox.secret, "run.partial_effects")]
    assert (report["version"], report["winner_committed"]) == (1, False)
    assert [(left["tool"], left["decided_by"]) for left in report["leftovers"]] == [("issue_refund", "ada")]


def test_arguments_arrive_exactly_and_redacted_ones_do_not(hook, inbox):
    args = {"note": "naïve \0 🙂", "big": 10**30, "card": "4242-4242"}
    runs.reported(args=args, redact=["card"])
    deliver()
    [message] = inbox.messages(inbox.secret, "run.partial_effects")
    assert message["data"]["leftovers"][0]["args"] == args | {"card": "[redacted]"}
    assert not any(b"4242-4242" in request.body for request in inbox.requests)


def test_an_endpoint_gets_only_the_events_that_it_chose(inbox):
    _, secret = endpoints.add(inbox.url, events=["run.partial_effects"], allow_private=True)
    runs.reported()
    sweep()
    deliver()
    assert [message["type"] for message in inbox.messages(secret)] == ["run.partial_effects"]


def test_nothing_is_sent_for_a_transaction_that_rolled_back(hook, inbox):
    with suppress(ZeroDivisionError), transaction.atomic():
        runs.reported()
        raise ZeroDivisionError
    run = runs.committed()
    deliver()
    assert [message["data"]["run_id"] for message in inbox.messages(inbox.secret)] == [run]


def test_events_that_nobody_wants_are_struck_off_in_one_statement():
    for _ in range(5):
        runs.committed()
    assert statements(sweep) == ["SELECT", "UPDATE"]
    assert statements(sweep) == ["SELECT"]
    assert not Event.objects.filter(unannounced=True).exists()


def test_an_idle_worker_only_reads(hook):
    assert statements(deliver) == ["SELECT"]


def test_the_failure_of_a_message_that_was_sent_again_meanwhile_does_not_postpone_it(hook, inbox):
    inbox.status = 500
    runs.committed()
    courier = Courier()
    [task] = courier.exchange([], 10)
    failure = courier.perform(task)
    endpoints.send_again(hook, hook.deliveries.all())
    assert [again.id for again in courier.exchange([failure], 10)] == [task.id]


def test_a_running_worker_follows_a_change_of_url(hook, inbox):
    courier = Courier()
    for path in ("/first", "/second"):
        endpoints.change(hook, inbox.url + path, events=["run.finished"], allow_private=True, description="")
        runs.committed()
        courier.exchange(list(map(courier.perform, courier.exchange([], 10))), 10)
    assert [request.path for request in inbox.requests] == ["/hook/first", "/hook/second"]


def test_retries_follow_the_schedule_under_one_id_and_then_stop(hook, inbox):
    inbox.status = 503
    runs.committed()
    for pause in RETRIES:
        began = time.time()
        deliver_later()
        assert began + pause * 0.9 <= Delivery.objects.get().due_at.timestamp() <= time.time() + pause * 1.1
    deliver_later()
    assert (Delivery.objects.get().status, len(inbox.requests), Attempt.objects.count()) == ("failed", 10, 10)
    assert len({(request.headers["webhook-id"], request.body) for request in inbox.requests}) == 1
    assert sum(RETRIES) * 0.9 > 2 * 86_400


def test_a_message_that_was_given_up_can_be_sent_again(hook, inbox):
    inbox.status = 500
    runs.committed()
    for _ in range(10):
        deliver_later()
    inbox.status = 204
    assert endpoints.send_again(hook, hook.deliveries.undelivered()) == 1
    deliver()
    assert (Delivery.objects.get().status, Endpoint.objects.get().state) == ("delivered", "active")


def test_a_redirect_is_a_failure(hook, inbox):
    inbox.status, inbox.headers = 302, {"Location": "/elsewhere"}
    runs.committed()
    deliver()
    assert [request.path for request in inbox.requests] == ["/hook"]
    assert (Delivery.objects.get().status, Attempt.objects.get().status) == ("pending", 302)


def test_410_disables_the_endpoint_and_its_messages_wait(hook, inbox):
    inbox.status = 410
    first = runs.committed()
    deliver()
    inbox.status = 200
    second = runs.committed()
    deliver_later()
    assert (Endpoint.objects.get().state, len(inbox.requests)) == ("disabled", 1)
    endpoints.enable(hook)
    deliver()
    assert {message["data"]["run_id"] for message in inbox.messages(inbox.secret)[1:]} == {first, second}


def test_an_answer_that_is_not_text_is_recorded(hook, inbox):
    inbox.status, inbox.body = 500, b"\0\xff" * 5000
    runs.committed()
    deliver()
    assert Attempt.objects.get().answer == "\\0\ufffd" * 512


def test_both_secrets_sign_until_the_old_one_expires(hook, inbox):
    new = endpoints.rotate(hook)
    endpoints.ping(hook)
    deliver()
    assert inbox.messages(inbox.secret) == inbox.messages(new) != []
    newest = endpoints.rotate(hook, overlap_hours=0)
    endpoints.ping(hook)
    deliver()
    assert inbox.requests[-1].verified(newest)["type"] == "ping"
    with pytest.raises(WebhookVerificationError):
        inbox.requests[-1].verified(new)


def test_secrets_are_encrypted_at_rest(hook, inbox):
    new = endpoints.rotate(hook)
    stored = str(list(Endpoint.objects.values()))
    assert inbox.secret[6:] not in stored
    assert new[6:] not in stored


def test_the_address_is_checked_again_at_each_attempt(hook, inbox):
    Endpoint.objects.update(allow_private=False)
    runs.committed()
    deliver()
    assert (inbox.requests, Attempt.objects.get().error) == ([], "127.0.0.1 is a private address.")


def test_a_warning_does_not_wait_behind_routine_messages(hook):
    for _ in range(IN_FLIGHT + 5):
        runs.committed()
    courier = Courier()
    assert courier.exchange([], courier.threads)  # They hang.
    runs.call(runs.opened(), "a", outcome="issued_unknown")
    assert [task.type for task in courier.exchange([], courier.threads)] == ["escalation.opened"]


def test_an_endpoint_that_hangs_takes_only_its_share_of_threads(hook):
    for _ in range(IN_FLIGHT + 5):
        endpoints.ping(hook)
    courier = Courier()
    assert len(courier.exchange([], courier.threads)) == IN_FLIGHT
    assert courier.exchange([], courier.threads) == []


def test_a_claimed_message_goes_to_no_other_worker_until_its_claim_runs_out(hook, inbox):
    runs.committed()
    slow = Courier()
    [task] = slow.exchange([], 10)
    deliver()
    assert inbox.requests == []
    deliver_later()
    inbox.status = 500
    slow.exchange([slow.perform(task)], 10)
    assert (Delivery.objects.get().status, Attempt.objects.count()) == ("delivered", 2)


def test_an_endpoint_can_be_removed_while_a_message_is_in_flight(hook):
    runs.committed()
    courier = Courier()
    [task] = courier.exchange([], 10)
    endpoints.remove(hook)
    assert courier.exchange([courier.perform(task)], 10) == []
    assert [model.objects.count() for model in (Endpoint, Delivery, Attempt)] == [0, 0, 0]


def test_there_is_a_limit_on_endpoints(inbox):
    for _ in range(MOST_ENDPOINTS):
        endpoints.add(inbox.url, events=["run.finished"], allow_private=True)
    with pytest.raises(ValidationError, match="at most 32"):
        endpoints.add(inbox.url, allow_private=True)
