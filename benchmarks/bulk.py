"""Time a decision on 300 cases at once, among 10,000 open ones.

It goes through Django's whole stack with no network and no worker, in the configured database, which must be empty.
"""

import re
import time
from typing import NamedTuple

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.fill import fill

CAUSES = {"check": "changed", "retry": "rejected", "approve": "irreversible", "report": "changed"}


class Row(NamedTuple):
    action: str
    ms: float
    queries: int


def measure(cases: int = 300, among: int = 10_000) -> list[Row]:
    from effects.models import Run
    from escalations.access import people

    if Run.objects.exists():
        raise ValueError("This benchmark makes decisions, so it must be given a database that has no runs.")
    fill(0, among)
    client = Client(headers={"Host": "localhost"})
    client.force_login(people.add("benchmark", "operator"), backend="escalations.access.backend.PersonBackend")  # type: ignore[arg-type]
    return [_decide(client, action, cases) for action in CAUSES]


def _decide(client: Client, action: str, cases: int) -> Row:
    url = f"/escalations/bulk/{action}/?cause={CAUSES[action]}"
    ticked = re.findall(r'name="case" value="([^"]*)"', client.get(url, secure=True).text)[:cases]
    with CaptureQueriesContext(connection) as queries:
        began = time.perf_counter()
        status = client.post(url, {"case": ticked}, secure=True).status_code
        seconds = time.perf_counter() - began
    if status != 302 or len(ticked) != cases:
        raise RuntimeError(f"{url} answered {status} for {len(ticked)} cases.")
    return Row(action, seconds * 1000, len(queries))
