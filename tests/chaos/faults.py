"""The faults. Each strikes as a call reaches the service, so there is always work in flight."""

import os
import signal
import threading
import time
from contextlib import contextmanager, suppress

from tests.chaos.cluster import WEBS

KINDS = (
    "kill an agent",
    "kill a worker",
    "kill a web process",
    "pause an agent",
    "pause a worker",
    "pause a web process",
    "flush Redis",
    "restart Redis",
    "restart PostgreSQL",
    "crash PostgreSQL",
)


def schedule(rng, count, database):
    """Every kind comes once before any comes again."""
    kinds = [kind for kind in KINDS if database == "postgresql" or "PostgreSQL" not in kind]
    rounds = (rng.sample(kinds, len(kinds)) for _ in range(count // len(kinds) + 1))
    return [kind for kinds in rounds for kind in kinds][:count]


class Ambush:
    """Waits for a call from the right kind of process, and holds that call back for as long as its fault lasts."""

    def __init__(self, cluster, kind, rng, longest_pause):
        self.cluster, self.kind = cluster, kind
        self.web, self.pause = rng.randrange(WEBS), rng.uniform(0.1, 1) * longest_pause
        self.sprung, self.over = threading.Event(), threading.Event()
        self.failure = None
        self._once = threading.Lock()

    def __call__(self, pid, op):
        agent = next((number for number, agent in self.cluster.agents.items() if agent.pid == pid), None)
        wrong_sender = self.kind.endswith("an agent" if agent is None else "a worker")
        if op not in ("apply", "undo") or wrong_sender or not self._once.acquire(blocking=False):
            return
        self.sprung.set()
        try:
            self._strike(pid, agent)
        except Exception as error:
            self.failure = error
        finally:
            self.over.set()

    def _strike(self, pid, agent):
        cluster = self.cluster
        pids = cluster.webs[self.web].pids("web") if "web" in self.kind else [pid]
        match self.kind.split():
            case ["kill", *_]:
                _signal(pids, signal.SIGKILL)
                if self.kind == "kill an agent":
                    cluster.agents[agent].wait()
                    cluster.start_agent(agent)
            case ["pause", *_]:
                with paused(pids):
                    time.sleep(self.pause)
            case ["flush", "Redis"]:
                cluster.redis.flush()
            case [how, server]:
                # Restarting may take longer than the settle window, so the call that was caught does not wait for it.
                self.server = cluster.redis if server == "Redis" else cluster.postgres
                self.server.stop(signal.SIGQUIT if how == "crash" else None)  # PostgreSQL then recovers from its WAL.

    def recover(self):
        self.over.wait()
        if self.failure:
            raise self.failure
        if self.kind.startswith(("restart", "crash")):
            self.server.start()


@contextmanager
def paused(pids):
    _signal(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(pids, signal.SIGCONT)


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
