"""One session of chaos: traffic with faults spread through it, then calm, then the verdict."""

import random
import threading
import time
from collections import Counter
from typing import NamedTuple

from effects import Ledger
from tests.chaos import faults, overseer
from tests.chaos.cluster import Cluster
from tests.chaos.judge import FINAL, Violation, judge
from tests.chaos.plans import plan
from tests.chaos.service import Entry, Service
from tests.support import eventually

PATIENCE = 180
"""Seconds without progress after which the command gives up."""


class Options(NamedTuple):
    runs: int = 10_000
    faults: int = 200
    seed: int = 1
    database: str = "postgresql"
    heartbeat: float = 3
    settle: float = 12
    stuck_after: float = PATIENCE


class Verdict(NamedTuple):
    endings: Counter[str]
    faults: Counter[str]
    log: list[Entry]
    violations: list[Violation]


def storm(options, folder, progress=lambda text: None):
    with Service() as service:
        env = service.env | {"QUIESCE_HEARTBEAT_TIMEOUT": options.heartbeat, "CHAOS_SETTLE": options.settle}
        with Cluster(folder, options.database, options.seed, env) as cluster:
            cluster.start()
            done = threading.Event()
            cluster.callback(done.set)
            threading.Thread(target=_operate, args=[cluster, done], daemon=True).start()
            struck = _strike(options, service, cluster, progress)
            endings = _calm(options, service, cluster, progress)
    plans = [plan(options.seed, request) for request in endings]
    violations = judge(plans, endings, service.log, service.told)
    return Verdict(Counter(ending.status for ending in endings.values()), struck, service.log, violations)


def _operate(cluster, done):
    while not done.wait(1):
        overseer.report_what_needs_a_person(random.choice(cluster.urls), cluster.operator_token)


def _strike(options, service, cluster, progress):
    """Requests are let in fault by fault, so that a fast machine cannot finish them before the faults are done."""
    rng = random.Random(options.seed)
    kinds = faults.schedule(rng, options.faults, options.database)
    share = options.runs / (len(kinds) + 1)
    for number, kind in enumerate(kinds):
        service.allowed = max(service.allowed, round(share * (number + 1)))
        eventually(lambda number=number: service.taken >= share * (number + 0.25), PATIENCE)
        # A pause ends well inside the settle window, and often outlasts the heartbeat timeout.
        ambush = service.on_arrival = faults.Ambush(cluster, kind, rng, longest_pause=options.settle / 2)
        deadline = time.monotonic() + PATIENCE
        while not ambush.sprung.wait(0.5):
            assert time.monotonic() < deadline, f"No call came for {PATIENCE} s."
            service.allowed = max(service.allowed, service.taken + 1)
        ambush.recover()
        for url in cluster.urls:
            cluster.wait_until_ready(url)
        progress(f"{number + 1}/{len(kinds)} after {service.taken:,} runs: {kind}")
    service.allowed = max(service.allowed, options.runs)
    eventually(lambda: service.taken == service.allowed, PATIENCE)
    return Counter(kinds)


def _calm(options, service, cluster, progress):
    """Wait for endings until none has come for a long while. Then read them all again, in case one has reopened."""
    ledger, requests = Ledger(cluster.urls[0], cluster.agent_token, patience=PATIENCE), range(1, service.taken + 1)

    def wait_for_endings(unfinished):
        moved_at = time.monotonic()
        while unfinished and time.monotonic() - moved_at < options.stuck_after:
            time.sleep(1)
            found = overseer.endings(ledger, unfinished)
            still = [request for request in unfinished if found[request].status not in FINAL]
            if len(still) < len(unfinished):
                moved_at = time.monotonic()
                progress(f"{len(still):,} runs have not ended")
            unfinished = still
        return not unfinished

    ended = wait_for_endings(requests)
    cluster.stop_agents()
    if ended:
        wait_for_endings(requests)  # An agent may have been just about to open one.
    eventually(lambda: not service.in_progress)
    return overseer.endings(ledger, requests)
