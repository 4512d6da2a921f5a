"""Running the released code and today's, each only as its docs say."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, Stack
from tests.support.processes import environment

RELEASE = "dc06184"
APP = Path(__file__).parent / "app"


def extract_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"These tests need the released commit, {RELEASE}. Use a full clone, or run `git fetch --unshallow`. "
            f"git said: {archive.stderr.decode()}"
        )
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


class Installation(Stack):
    """`quiesce up` from the checkout at `source`, with the application's tools. Its world is a file in `folder`."""

    def __init__(self, source, folder, database_url):
        self.world_file = Path(folder) / "world"
        self.world_file.touch()
        env = {"DATABASE_URL": database_url, "WORLD": self.world_file}
        super().__init__("shop_tools", folder, cwd=APP, env=env, heartbeat=10)
        self.install(source)

    def install(self, source):
        self.program = [sys.executable, str(source / "manage.py")]
        self.env["PYTHONPATH"] = source


class Agent(subprocess.Popen):
    """`app/agent.py` on the client at `source`. `agent("race", order)` calls its function of that name."""

    def __init__(self, source, installation):
        env = environment(installation.env | {"PYTHONPATH": source})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        super().__init__([sys.executable, "agent.py"], cwd=APP, env=env, **pipes)
        assert Path(self("source")).is_relative_to(source)

    def __call__(self, *request):
        print(json.dumps(request), file=self.stdin, flush=True)
        answer = self.stdout.readline()
        assert answer, f"The agent failed at {request}. Its traceback is on stderr."
        return json.loads(answer)

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)
