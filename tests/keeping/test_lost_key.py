"""What a restore does with secrets that its key cannot open."""

import pytest
from django.core.exceptions import ValidationError

from effects import store
from effects.core.commands import Distrust
from effects.core.dispatch import Offer
from effects.core.rows import Traits
from effects.models import Run
from effects.server.keeping import keys
from effects.store import books
from escalations.models.webhooks import Attempt, Endpoint
from escalations.webhooks import endpoints
from tests.support.inbox import Inbox
from tests.webhooks import runs
from tests.webhooks.worker import deliver

pytestmark = pytest.mark.django_db(transaction=True)

CARD = {"args": {"card": "4242-4242"}, "redact": ["card"]}


@pytest.fixture
def lose_the_key(settings):
    def lose(*unfinished):
        settings.SECRET_KEY, settings.QUIESCE_HEARTBEAT_TIMEOUT = "another key" * 4, 0
        books.forget_all()
        with pytest.raises(ValidationError, match="--lost-secret-key"):
            keys.require_right_key(key_is_lost=False)
        keys.require_right_key(key_is_lost=True)
        runs.submit(*map(Distrust, unfinished))

    return lose


def work():
    return store.submit([], offer=Offer("worker", {"charge": [1]}, 10)).assignments


def test_no_undo_is_made_with_masked_arguments(lose_the_key):
    run = runs.opened()
    runs.call(run, "a", "charge", traits=runs.REVERSIBLE, **CARD)
    lose_the_key(runs.select(run))
    assert (work(), Run.objects.get().status) == ([], "escalated")
    runs.decide(run, "retry")
    assert work() == []
    runs.decide(run, "fixed")
    assert Run.objects.get().status == "committed"


def test_no_staged_call_is_made_with_masked_arguments(lose_the_key):
    run = runs.opened()
    runs.staged(run, "b", "charge", traits=Traits(idempotent=True, checkable=True, settle=0), **CARD)
    lose_the_key(runs.select(run))
    assert (work(), Run.objects.get().status) == ([], "escalated")
    runs.decide(run, "never_happened")
    assert work() == []
    runs.decide(run, "report")
    assert Run.objects.get().status == "aborted"


def test_a_webhook_works_again_once_its_secret_is_rotated(lose_the_key):
    with Inbox() as inbox:
        endpoints.add(inbox.url, allow_private=True)
        lose_the_key()
        endpoint = Endpoint.objects.get()
        endpoints.ping(endpoint)
        deliver()
        assert (inbox.requests, "Rotate the secret" in Attempt.objects.get().error) == ([], True)
        secret = endpoints.rotate(endpoint)
        endpoints.send_again(endpoint, endpoint.deliveries.all())
        deliver()
    assert len(inbox.messages(secret)) == 1
