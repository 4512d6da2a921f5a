import pytest

from effects import Ledger


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack("tests.limits.tools", heartbeat=10)


@pytest.fixture
def ledger(stack):
    return Ledger(stack.url, stack.agent_token, patience=60)


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "world")
