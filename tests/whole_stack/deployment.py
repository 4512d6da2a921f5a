"""A real `quiesce up` whose statements fail, and the process that runs agents against it."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import psycopg
import urllib3

from effects.server.data import LEDGER
from tests.support import ROOT, Stack
from tests.support.processes import environment
from tests.whole_stack import sql_faults
from tests.whole_stack.world import FOLDER_VARIABLE, World

HEARTBEAT = 5


class Deployment(ExitStack):
    """Use it in a `with`, and `start` it. With no `database_url` the ledger is on SQLite."""

    def __init__(self, folder, database_url, env):
        super().__init__()
        self.folder, self.database_url, self.worlds = folder, database_url, folder / "worlds"
        self.env = {FOLDER_VARIABLE: self.worlds, "PYTHONPATH": f"{ROOT}/tests/whole_stack/hook:{ROOT}", **env}

    def start(self):
        self.worlds.mkdir()
        database = "postgresql" if self.database_url else "sqlite"
        env = self.env | {"DATABASE_URL": self.database_url, sql_faults.VARIABLE: database}
        self.stack = Stack("tests.whole_stack.tools", self.folder, env=env, heartbeat=HEARTBEAT)
        self._start_agents()
        self.callback(self.stack.stop, timeout=10)
        self.stack.start()
        assert self.stack.operator_token  # It is made by a command, whose statements must not fail.
        World(sql_faults.LOG, self.worlds).path.touch()

    def _start_agents(self):
        with (self.folder / "agents.log").open("w") as log:
            self.agents = subprocess.Popen(
                [sys.executable, "-m", "tests.whole_stack.processes"],
                cwd=ROOT,
                env=environment(self.env | {"QUIESCE_URL": self.stack.url, "QUIESCE_TOKEN": self.stack.agent_token}),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        self.enter_context(self.agents)
        self.callback(os.killpg, self.agents.pid, signal.SIGTERM)

    def begin(self, seed):
        self.agents.stdin.write(b"%d\n" % seed)

    def api(self, method, path, **options):
        """The answer, or None after a refusal or a fault."""
        with suppress(urllib3.exceptions.HTTPError):
            response = self.stack.request(method, f"/api/v1{path}", **options)
            if response.status == 200:
                return response.json()
        return None

    def query(self, sql):
        ledger = self.stack.data / LEDGER
        with closing(psycopg.connect(self.database_url) if self.database_url else sqlite3.connect(ledger, 60)) as db:
            return db.execute(sql).fetchall()

    def everything_stored(self):
        """The name and text of each log and each table."""
        for log in ("up.log", "agents.log"):
            yield log, (self.folder / log).read_text()
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
        if self.database_url:
            tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        for (table,) in self.query(tables):
            yield f"the table {table}", repr(self.query(f"SELECT * FROM {table}"))
