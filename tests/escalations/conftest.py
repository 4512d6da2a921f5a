import pytest

from escalations.access import people


@pytest.fixture
def signed_in(client, db):
    """`signed_in(role)` gives Django's test client, as a person named after that role."""

    def sign_in(role="operator"):
        client.force_login(people.add(role, role), backend="django.contrib.auth.backends.ModelBackend")
        return client

    return sign_in
