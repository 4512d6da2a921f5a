"""Plays a range of seeds against one `quiesce up`, and judges each program once its runs have ended."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

import psycopg
import urllib3

from effects import LedgerUnavailable
from effects.core.words import ENDINGS
from effects.server.data import LEDGER
from tests.support import ROOT, Stack, eventually
from tests.support.processes import environment
from tests.whole_stack import sql_faults
from tests.whole_stack.generator import generate
from tests.whole_stack.judge import Ending, Violation, judge
from tests.whole_stack.occurrences import what_occurred
from tests.whole_stack.programs import readable
from tests.whole_stack.scripted_operator import Operator
from tests.whole_stack.values import secrets_in
from tests.whole_stack.world import FOLDER_VARIABLE, World

AT_ONCE = 16
HEARTBEAT = 5
STUCK_AFTER = 90
"""Seconds after its agents have finished in which a program's runs must end."""


@dataclass
class Verdict:
    folder: object
    violations: defaultdict = field(default_factory=lambda: defaultdict(list))
    """By seed."""
    occurred: Counter = field(default_factory=Counter)

    @property
    def kinds(self):
        return {violation.kind for found in self.violations.values() for violation in found}

    def explain(self, most=3):
        lines = [f"Seed {s}: {v.kind}: {v.detail}" for s, found in self.violations.items() for v in found[:3]]
        for seed in list(self.violations)[:most]:
            lines += ["", readable(generate(seed)), f"What happened is in {World(seed, self.folder).path}"]
        return "\n".join(lines)


def play(seeds, folder, database_url="", env=None, until=lambda verdict: False):
    """`seeds` is a range. With no `database_url` the ledger is on SQLite."""
    with _Runner(folder, database_url, env or {}) as runner:
        runner.start(seeds)
        runner.judge_as_they_end(seeds, until)
        runner.look_for_secrets()
    return runner.verdict


class _Runner(ExitStack):
    def __init__(self, folder, database_url, env):
        super().__init__()
        self.folder, self.database_url, self.worlds = folder, database_url, folder / "worlds"
        self.worlds.mkdir()
        self.env = {FOLDER_VARIABLE: self.worlds, "PYTHONPATH": f"{ROOT}/tests/whole_stack/hook:{ROOT}", **env}
        self.verdict = Verdict(self.worlds)

    def start(self, seeds):
        database = "postgresql" if self.database_url else "sqlite"
        env = self.env | {"DATABASE_URL": self.database_url, "WHOLE_STACK_SQL_FAULTS": database}
        self.stack = Stack("tests.whole_stack.tools", self.folder, env=env, heartbeat=HEARTBEAT)
        self.callback(self.stack.stop, timeout=10)
        self.stack.start()
        assert self.stack.operator_token  # It is made by a command, whose statements must not fail.
        World(sql_faults.LOG, self.worlds).path.touch()

        env = environment(self.env | {"QUIESCE_URL": self.stack.url, "QUIESCE_TOKEN": self.stack.agent_token})
        command = [sys.executable, "-m", "tests.whole_stack.processes", *map(str, (seeds.start, len(seeds), AT_ONCE))]
        with (self.folder / "agents.log").open("w") as log:
            self.agents = subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log, start_new_session=True)
        self.callback(self._stop_agents)

    def _stop_agents(self):
        with suppress(ProcessLookupError):
            os.killpg(self.agents.pid, signal.SIGTERM)
        self.agents.wait()

    def judge_as_they_end(self, seeds, until):
        operator, ledger = Operator(self._api, self.worlds), self.stack.ledger()
        waiting, finished_at = set(seeds), {}
        while waiting and not until(self.verdict):
            assert not self.agents.poll(), (self.folder / "agents.log").read_text()
            operator.settle_what_it_can()
            for seed in waiting - finished_at.keys():
                if World(seed, self.worlds).events("finished"):
                    finished_at[seed] = time.monotonic()
            runs = defaultdict(list)
            for run_id, name, status in self._query("SELECT id, name, status FROM effects_run"):
                runs[int(name.split()[0])].append((run_id, status))
            for seed in waiting & finished_at.keys():
                unfinished = [f"Run {run_id} is {status}." for run_id, status in runs[seed] if status not in ENDINGS]
                if not unfinished:
                    with suppress(LedgerUnavailable, TimeoutError):
                        self._judge(seed, [ledger.get(run_id).wait(1, for_people=True) for run_id, _ in runs[seed]])
                        waiting.remove(seed)
                elif time.monotonic() > finished_at[seed] + STUCK_AFTER:
                    self.verdict.violations[seed].append(Violation("stuck", " ".join(unfinished)))
                    waiting.remove(seed)
            time.sleep(0.25)
        for fault in World(sql_faults.LOG, self.worlds).events():
            self.verdict.occurred.update([fault.kind, f"SQL fault {fault.moment}", f"SQL fault in a {fault.process}"])

    def _judge(self, seed, results):
        world, endings = World(seed, self.worlds), []
        for result in results:
            view = eventually(lambda: self._api("GET", f"/runs/{result.run_id}"))  # noqa: B023
            self._note_secrets("the API's view of the run", json.dumps(view))
            ending = (result.status, result.winner, result.winner_committed)
            leftovers = frozenset(left.id for left in result.leftovers)
            endings.append(Ending(result.run_id, view["name"].split()[1], *ending, leftovers))
        if found := list(judge(generate(seed), world, endings)):
            self.verdict.violations[seed] += found
        self.verdict.occurred.update(what_occurred(world, endings))

    def look_for_secrets(self):
        for log in ("up.log", "agents.log"):
            self._note_secrets(log, (self.folder / log).read_text())
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
        if self.database_url:
            tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        for (table,) in self._query(tables):
            self._note_secrets(f"the table {table}", repr(self._query(f"SELECT * FROM {table}")))

    def _note_secrets(self, where, text):
        for seed, surroundings in dict(secrets_in(text)).items():
            self.verdict.violations[seed].append(Violation("leak", f"A redacted value is in {where}: {surroundings}"))

    def _api(self, method, path, **options):
        """The answer, or None after a refusal or a fault."""
        with suppress(urllib3.exceptions.HTTPError):
            response = self.stack.request(method, f"/api/v1{path}", **options)
            if response.status == 200:
                return response.json()
        return None

    def _query(self, sql):
        ledger = self.stack.data / LEDGER
        with closing(psycopg.connect(self.database_url) if self.database_url else sqlite3.connect(ledger, 60)) as db:
            return db.execute(sql).fetchall()
