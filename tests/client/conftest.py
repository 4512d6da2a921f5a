import pytest

from effects.testing import MemoryLedger
from tests.client.diary import Diary


@pytest.fixture
def ledger():
    return MemoryLedger()


@pytest.fixture
def diary():
    return Diary()


@pytest.fixture
def run(ledger):
    with ledger.run("test") as run:
        yield run
