import pytest

from escalations.access import people
from escalations.overview import tallies
from escalations.runs import terms


@pytest.fixture
def signed_in(client, db):
    def sign_in(role):
        client.force_login(people.add(f"the-{role}", role), backend="django.contrib.auth.backends.ModelBackend")
        return client

    return sign_in


@pytest.fixture
def operator(signed_in):
    return signed_in("operator")


@pytest.fixture
def catch_up():
    def read_every_event():
        tallies.reader.catch_up()
        terms.reader.catch_up()

    return read_every_event
