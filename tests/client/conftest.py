import subprocess
import sys
import textwrap

import pytest

from effects.server.demo.client import SHOP_URL
from effects.server.demo.shop import Shop
from effects.testing import MemoryLedger
from tests.client.diary import Diary
from tests.client.real_tools import SPANS
from tests.support import ROOT
from tests.support.processes import environment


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


@pytest.fixture(scope="module")
def shop():
    with Shop() as shop, pytest.MonkeyPatch.context() as patch:
        patch.setenv(SHOP_URL, shop.url)
        yield shop


@pytest.fixture(scope="module")
def stack(start_module_stack, shop, tmp_path_factory):
    spans = tmp_path_factory.mktemp("spans") / "spans.jsonl"
    return start_module_stack("tests.client.real_tools", env={SPANS: spans}, heartbeat=60)


@pytest.fixture
def another_process(stack):
    """Runs Python source as an agent of the stack, with the demo's tools, and gives the `CompletedProcess`."""

    def run(source, *arguments):
        imports = "import os, sys\nfrom effects import Ledger\nfrom effects.server.demo.tools import *\n"
        command = [sys.executable, "-c", imports + textwrap.dedent(source), *arguments]
        done = subprocess.run(command, cwd=ROOT, env=environment(stack.env), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run
