import pytest
from django.test import Client

from escalations.access import people
from escalations.access.signing_in import BACKEND


@pytest.fixture(autouse=True)
def quick_hashes(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def signed_in(db):
    """`signed_in(name, role)` adds a person and gives their browser."""

    def browser(name, role):
        client = Client()
        client.force_login(people.add(name, role), backend=BACKEND)
        return client

    return browser
