import pytest

from escalations.webhooks import endpoints


@pytest.fixture
def hook(transactional_db, inbox):
    """An endpoint for every event that leads to `inbox`, which is given its secret."""
    endpoint, inbox.secret = endpoints.add(inbox.url, allow_private=True)
    return endpoint


@pytest.fixture
def admin(transactional_db, signed_in):
    return signed_in("admin", "grace")
