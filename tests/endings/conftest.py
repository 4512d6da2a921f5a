import pytest

from tests.endings import records, tools
from tests.endings.people import Operator


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(records.VARIABLE, str(tmp_path_factory.mktemp("records")))
        yield


@pytest.fixture(autouse=True)
def empty_world(folder):
    records.clear()


@pytest.fixture(scope="module")
def stack(start_module_stack, folder):
    return start_module_stack(tools.__name__, heartbeat=4)


@pytest.fixture(scope="module")
def ledger(stack):
    return stack.ledger()


@pytest.fixture(scope="module")
def operator(stack):
    return Operator(stack)
