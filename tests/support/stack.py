"""A real `quiesce up`."""

import re
import secrets
from functools import cached_property
from pathlib import Path

import urllib3

import effects

from .processes import ROOT, Process, free_port, quiesce


class Stack(Process):
    """`quiesce up --tools TOOLS` on a free port, with its data and log in `folder`. Use it in a `with`.

    `tools` is importable from `cwd`. With `redis=False` it finds no Redis, so jobs run on threads.
    """

    def __init__(self, tools, folder, *, cwd=ROOT, env=None, workers=1, heartbeat=5, redis=True):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data = Path(folder) / "data"
        self.agent_token = f"qsc_{secrets.token_urlsafe(32)}"
        self.starts = 0
        env = {
            "QUIESCE_DATA": str(self.data),
            "QUIESCE_URL": self.url,
            "QUIESCE_TOKEN": self.agent_token,
            "QUIESCE_HEARTBEAT_TIMEOUT": str(heartbeat),
            **({} if redis else {"PATH": str(folder)}),
            **(env or {}),
        }
        arguments = ["up", "--tools", tools, "--port", self.port, "--workers", workers]
        super().__init__(*arguments, log=Path(folder) / "up.log", cwd=cwd, env=env)

    def start(self):
        super().start()
        self.starts += 1
        self.wait_for("Ready.", times=self.starts)

    @property
    def redis_url(self):
        return self.env.get("REDIS_URL") or f"unix://{(self.data / 'redis').resolve()}/redis.sock"

    @property
    def sign_in_link(self):
        """The one-time link that the latest start printed."""
        return re.findall(r"once:\s+(\S+)", self.logs())[-1]

    @cached_property
    def operator_token(self):
        return self.new_token("operator")

    @cached_property
    def viewer_token(self):
        return self.new_token("viewer")

    def new_token(self, role, *options):
        return self.cli("token", "add", f"{role}-{secrets.token_hex(3)}", "--role", role, *options).stdout.split()[-1]

    def ledger(self):
        return effects.Ledger(self.url, self.agent_token)

    def cli(self, *arguments, check=True, **options):
        """Run another `quiesce` command on this stack's ledger."""
        done = quiesce(*arguments, cwd=self.cwd, env=self.env, program=self.program, **options)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def get(self, path, token=None):
        return self.request("GET", path, token)

    def post(self, path, json=None, token=None):
        return self.request("POST", path, token, json=json)

    def request(self, method, path, token=None, **options):
        """A urllib3 response (`.status`, `.json()`). The token is the operator's unless given; "" sends none."""
        token = self.operator_token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return urllib3.request(method, self.url + path, headers=headers, retries=False, timeout=60, **options)
