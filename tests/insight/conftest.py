import pytest

from escalations.overview import tallies
from escalations.runs import terms


@pytest.fixture
def operator(signed_in):
    return signed_in("operator")


@pytest.fixture
def catch_up():
    def read_every_event():
        tallies.reader.catch_up()
        terms.reader.catch_up()

    return read_every_event
