"""Time every page, search and API read in a small ledger and in one a thousand times its size.

`python -m benchmarks.pages` does it in the configured database, which must be migrated and empty.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.fill import fill
from effects.server.data import DEFAULT_FOLDER, start_django

ROUNDS = 25


class Row(NamedTuple):
    name: str
    small_ms: float
    large_ms: float
    small_queries: int
    large_queries: int

    @property
    def ratio(self) -> float:
        return self.large_ms / self.small_ms


def measure(effects: int = 1_000_000, escalations: int = 10_000, shrink: int = 1000, rounds: int = ROUNDS) -> list[Row]:
    """Each read's best time through Django's whole stack, with no network. It leaves the large ledger in place."""
    from effects.models import Run

    if Run.objects.exists():
        raise ValueError("This benchmark erases its database, so it must be given one that has no runs.")
    fill(effects // shrink, escalations // shrink)
    small = time_reads(rounds)
    call_command("flush", interactive=False, verbosity=0)
    fill(effects, escalations)
    large = time_reads(rounds)
    return [Row(name, small[name][0], large[name][0], small[name][1], large[name][1]) for name in small]


def time_reads(rounds: int, clock: Callable[[], float] = time.perf_counter) -> dict[str, tuple[float, int]]:
    """Milliseconds and queries, by the read's name."""
    client, paths = _client(), _paths()
    queries = {}
    for name, path in paths.items():
        with CaptureQueriesContext(connection) as captured:
            status = client.get(path, secure=True).status_code
        if status != 200:
            raise RuntimeError(f"{path} answered {status}.")
        queries[name] = len(captured)
    best = dict.fromkeys(paths, float("inf"))
    for _ in range(rounds):  # In turns, so that a busy moment on the machine spoils no read's every sample.
        for name, path in paths.items():
            began = clock()
            client.get(path, secure=True)
            best[name] = min(best[name], (clock() - began) * 1000)
    return {name: (best[name], queries[name]) for name in paths}


def _client() -> Client:
    from effects import tokens
    from escalations.access import people

    name = f"benchmark-{time.time_ns()}"
    client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {tokens.create(name, 'viewer')}"})
    client.force_login(people.add(name, "admin"), backend="escalations.access.backend.PersonBackend")  # type: ignore[arg-type]
    return client


def _endpoint() -> int:
    """A disabled endpoint, so that nothing is sent, with a finished delivery for every run's ending."""
    from escalations.models.webhooks import Endpoint

    endpoint = Endpoint.objects.create(url="https://example.com/hook", disabled="It belongs to a benchmark.")
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO escalations_delivery "
            "(endpoint_id, event_id, type, body, routine, status, created_at, claims, failures) "
            "SELECT %s, id, type, '', true, 'delivered', at, 1, 0 FROM effects_event WHERE type = 'run.finished'",
            [endpoint.id],
        )
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE escalations_delivery")
    return endpoint.id


def _paths() -> dict[str, str]:
    """The runs and cases that are looked up are the oldest of their kind."""
    from effects.models import Escalation, Run

    oldest = Run.objects.order_by("opened_at")
    run, partial = oldest.filter(name="book-table")[0], oldest.filter(status="partial")[0]
    effect = run.effects.filter(tool="reserve_slot")[0]
    case = Escalation.objects.filter(status="open", tool="issue_refund").earliest("opened_at")
    order, endpoint = case.effect.keys[0].split(":")[1], _endpoint()
    return {
        "Queue": "/escalations/",
        "Queue, one group": "/escalations/?cause=irreversible&tool=issue_refund",
        "Queue, one scope": "/escalations/?scope=acme",
        "Queue, unclaimed": "/escalations/?assignee=(nobody)",
        "Queue, resolved": "/escalations/?status=resolved",
        "Queue, search by key": f"/escalations/?q={case.effect.keys[0]}",
        "Queue, search by run": f"/escalations/?q={case.run_id}",
        "Queue, search by argument": f"/escalations/?q={order}",
        "Queue, search for a common value": "/escalations/?q=Late delivery",
        "Queue, search with no match": "/escalations/?q=nothing-has-this",
        "Escalation": f"/escalations/{case.id}/",
        "Runs": "/runs/",
        "Runs, by status": "/runs/?status=aborted",
        "Runs, by a status none has": "/runs/?status=committing",
        "Runs, far back": f"/runs/?before={oldest[40].opened_at.timestamp()}_0",
        "Runs, by scope": "/runs/?scope=acme",
        "Runs, search by id": f"/runs/?q={run.id}",
        "Runs, search by name": "/runs/?q=book-table",
        "Runs, search by key": f"/runs/?q={effect.keys[0]}",
        "Runs, search by argument": f"/runs/?q={order}",
        "Runs, search with no match": "/runs/?q=nothing-has-this",
        "Runs, search with filters": "/runs/?q=table-linen&status=committed&scope=acme",
        "Run": f"/runs/{run.id}/",
        "Run, escalated": f"/runs/{case.run_id}/",
        "Effect": f"/runs/{run.id}/effects/{effect.id}/",
        "Overview": "/overview/",
        "Overview, 30 days": "/overview/?period=month",
        "Reports": "/reports/",
        "Report": f"/runs/{partial.id}/report/",
        "Report as JSON": f"/runs/{partial.id}/report.json",
        "Webhooks": "/webhooks/",
        "Webhook endpoint": f"/webhooks/{endpoint}/",
        "Tokens": "/tokens/",
        "People": "/people/",
        "Metrics": "/metrics",
        "API: run": f"/api/v1/runs/{run.id}",
        "API: report": f"/api/v1/runs/{partial.id}/report",
        "API: escalations": "/api/v1/escalations",
        "API: escalations, filtered": "/api/v1/escalations?tool=issue_refund&scope=acme",
        "API: escalation": f"/api/v1/escalations/{case.id}",
    }


if __name__ == "__main__":
    start_django(Path(os.environ.get("QUIESCE_DATA", DEFAULT_FOLDER)))
    print(f"{'':34}{'small ms':>9}{'large ms':>9}{'ratio':>7}{'queries':>9}")
    for row in measure():
        queries = f"{row.small_queries}, {row.large_queries}"
        print(f"{row.name:34}{row.small_ms:9.1f}{row.large_ms:9.1f}{row.ratio:7.2f}{queries:>9}")
