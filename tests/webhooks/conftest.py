import pytest

from escalations.access import people
from escalations.webhooks import endpoints
from tests.support.inbox import Inbox


@pytest.fixture
def inbox():
    with Inbox() as server:
        yield server


@pytest.fixture
def hook(transactional_db, inbox):
    """An endpoint for every event that leads to `inbox`, which is given its secret."""
    endpoint, inbox.secret = endpoints.add(inbox.url, allow_private=True)
    return endpoint


@pytest.fixture
def admin(transactional_db, client):
    client.force_login(people.add("grace", "admin"), backend="django.contrib.auth.backends.ModelBackend")
    return client
