"""A person at the dashboard, and an agent in a process of its own."""

import html
import re
import subprocess
import sys
import textwrap

from tests.support import ROOT, eventually
from tests.support.processes import environment
from tests.support.visitor import Visitor


class Operator:
    def __init__(self, stack):
        self.stack, self.browser = stack, Visitor(stack.url).sign_in(stack.sign_in_link)

    def cases(self, run_id):
        listed = self.stack.get(f"/api/v1/runs/{run_id}").json()["escalations"]
        return [self.stack.get(f"/api/v1/escalations/{c['id']}").json() for c in listed if c["status"] == "open"]

    def case(self, run_id, cause):
        return eventually(lambda: [c for c in self.cases(run_id) if c["cause"] == cause and not c["working"]])[0]

    def decide(self, run_id, cause, action):
        def accepted():  # It is refused while a call may still land.
            case = self.case(run_id, cause)
            body = {"action": action, "revision": case["revision"]}
            return self.stack.post(f"/api/v1/escalations/{case['id']}/decisions", body).status == 200

        eventually(accepted)

    def reads(self, path):
        response = self.browser.get(path)
        assert response.status_code == 200
        return " ".join(html.unescape(re.sub("<[^>]+>", "", response.text)).split())


def agent_process(stack, source, **env):
    """Runs the source with `ledger` and the tools defined, and gives its exit status."""
    start = "import os\nfrom effects import Ledger\nfrom tests.endings.tools import *\nledger = Ledger()\n"
    command = [sys.executable, "-c", start + textwrap.dedent(source)]
    return subprocess.run(command, cwd=ROOT, env=environment(stack.env | env), timeout=120).returncode
