"""Finding the leases under a read's key that ends in `*`."""

import json

import pytest
from django.db import connection

from effects.core.leases import FOREVER
from effects.models import Lease
from effects.store import postgresql
from effects.store.connecting import using
from tests.support import DATABASE

pytestmark = pytest.mark.django_db(transaction=True)

SINCE = 1_000_000


def add(*keys, until, scope=""):
    common = {"run_id": "run", "written": 1, "scope": scope, "status": "released", "exclusive": True}
    Lease.objects.bulk_create(Lease(key=key, matters_until=until, **common) for key in keys)


def under(prefix):
    return sorted(lease.key for lease in using(lambda database: database.leases_under([("", prefix)], SINCE)))


def work():
    """SQLite's instructions, or the pages that PostgreSQL reads."""
    if DATABASE == "sqlite":
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        under("order:")
        connection.connection.set_progress_handler(None, 1)
        return len(steps)
    under("order:")
    raw = connection.connection
    prepared = "SELECT name FROM pg_prepared_statements WHERE strpos(statement, %s) > 0"
    [name] = raw.execute(prepared, [postgresql._LEASES_UNDER]).fetchone()
    execute = f"""EXECUTE {name}('[["", "order:"]]', {SINCE})"""
    [[[explained]]] = raw.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {execute}").fetchall()
    assert "lease_recent" in json.dumps(explained)
    return explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"]


def test_a_prefix_finds_live_and_recent_leases_of_its_scope_and_is_no_pattern():
    add("order:1", "order_2", "Order:3", "an order:4", "ordér%:5", until=FOREVER)
    add("order:6", until=SINCE)
    add("order:7", until=SINCE - 1)
    add("order:8", until=None)
    add("order:9", until=FOREVER, scope="other")
    assert [under(prefix) for prefix in ("order:", "order_", "ordér%", "%")] == [
        ["order:1", "order:6"],
        ["order_2"],
        ["ordér%:5"],
        [],
    ]
    assert len(under("")) == 6


@pytest.mark.parametrize("analyzed", [False, True])
def test_old_leases_add_no_work(analyzed):
    add("order:live", "slot:live", until=FOREVER)
    before = work()
    add(*(f"order:undone-{number}" for number in range(10_000)), until=SINCE - 1)
    add(*(f"order:committed-{number}" for number in range(10_000)), until=None)
    if analyzed:
        connection.connection.execute("ANALYZE effects_lease")
    assert work() <= before + 5
