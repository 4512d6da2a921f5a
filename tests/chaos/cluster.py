"""Two web processes, three RQ workers and four agents on private servers."""

import secrets
import subprocess
import sys
from contextlib import ExitStack

import urllib3

from tests.support import ROOT, Postgres, Process, Redis, eventually, free_port, quiesce
from tests.support.processes import environment

WEBS, WORKERS, AGENTS = 2, 3, 4


class Cluster(ExitStack):
    """Use it in a `with`. Logs go in `folder`. `serve` and `work` restart their own parts."""

    def __init__(self, folder, database, seed, env):
        super().__init__()
        self.folder, self.database, self.seed = folder, database, seed
        self.env = {"QUIESCE_DATA": folder / "data", "QUIESCE_SECRET_KEY": secrets.token_hex(32), **env}
        self.agents = {}

    def start(self):
        self.redis = self.enter_context(Redis())
        self.postgres = self.enter_context(Postgres()) if self.database == "postgresql" else None
        self.env |= {"REDIS_URL": self.redis.url, "DATABASE_URL": self.postgres.new_database() if self.postgres else ""}
        self._run("migrate")
        self.agent_token = self._run("token", "add", "agents", "--role", "agent").split()[-1]
        self.operator_token = self._run("token", "add", "overseer", "--role", "operator").split()[-1]
        ports = [free_port() for _ in range(WEBS)]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.webs = [self._start(f"web-{number}", "serve", "--port", port) for number, port in enumerate(ports)]
        self.work = self._start("work", "work", "--tools", "tests.chaos.tools", "--workers", WORKERS, "--grace", 1)
        self.callback(self.stop_agents)
        for number in range(AGENTS):
            self.start_agent(number)
        for url in self.urls:
            self.wait_until_ready(url)

    def wait_until_ready(self, url):
        def ready():
            try:
                return urllib3.request("GET", f"{url}/healthz", retries=False, timeout=30).status == 200
            except urllib3.exceptions.HTTPError:
                return False

        eventually(ready, timeout=180, interval=0.2)

    def start_agent(self, number):
        """Agents use different web processes, and have no other to turn to."""
        env = environment(self.env | {"QUIESCE_URL": self.urls[number % WEBS], "QUIESCE_TOKEN": self.agent_token})
        with (self.folder / "agents.log").open("a") as log:
            command = [sys.executable, "-m", "tests.chaos.agent", str(self.seed)]
            self.agents[number] = subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log)

    def stop_agents(self):
        for agent in self.agents.values():
            agent.kill()
            agent.wait()

    def _run(self, *arguments):
        done = quiesce(*arguments, cwd=ROOT, env=self.env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _start(self, name, *arguments):
        process = Process(*arguments, log=self.folder / f"{name}.log", cwd=ROOT, env=self.env)
        process.start()
        self.callback(process.stop, timeout=15)
        return process
