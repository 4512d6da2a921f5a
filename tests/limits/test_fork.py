import subprocess
import sys

import pytest

from tests.limits import tools
from tests.support import ROOT
from tests.support.processes import environment


@pytest.mark.parametrize(
    "how",
    [
        "children have their own runs",
        "children call in the parent's branch",
        "a pool calls in the parent's branch",
        "children exit through the parent's blocks",
    ],
)
def test_every_call_around_a_fork_is_made_once_and_kept(stack, tmp_path, how):
    command = [sys.executable, "-m", "tests.limits.forking", how, tmp_path]
    done = subprocess.run(command, cwd=ROOT, env=environment(stack.env), capture_output=True, text=True, timeout=200)
    assert done.stdout == "committed\n", done.stderr
    assert [len(tools.contents(file)) for file in tmp_path.iterdir()] == [1] * 6
