"""The ledger's time when the database's clock is stepped. Only what the store reads is shifted."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from django.db import connection

from effects import store, sweeper
from effects.core import commands as c
from effects.core.dispatch import Offer
from effects.core.values import branch_id, new_id
from effects.core.words import Outcome
from effects.models import Run
from effects.store import books, clock, uptime
from effects.store.connecting import using
from tests.support import DATABASE, ROOT, eventually
from tests.support.processes import environment
from tests.webhooks import runs

HOUR = 3600
in_process = pytest.mark.django_db(transaction=True)

SHADOW_THE_CLOCK = """
    CREATE SCHEMA shifted;
    CREATE TABLE shifted.shift AS SELECT 0::float8 AS seconds;
    CREATE FUNCTION shifted.clock_timestamp() RETURNS timestamptz LANGUAGE sql
        AS 'SELECT pg_catalog.clock_timestamp() + make_interval(secs => seconds) FROM shifted.shift';
    ALTER DATABASE {name} SET search_path = public, shifted, pg_catalog;
"""
DYING_AGENT = """
import os, sys
from effects import Ledger
from tests.webhooks import tools

with Ledger().run("dies") as run, run.branch("a"):
    tools.create(sys.argv[1])
    print(run.id, flush=True)
    os._exit(1)
"""


def execute(url, sql):
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(sql.format(name=server.info.dbname))


def restart():
    clock._latest = (0.0, -math.inf)
    books.forget_all()


@pytest.fixture
def shift(request, monkeypatch):
    """`shift(seconds)` puts the database's clock that far from the true time. A web process has ticked."""
    if DATABASE == "postgresql":
        url = request.getfixturevalue("postgres").url(connection.settings_dict["NAME"])
        execute(url, SHADOW_THE_CLOCK)
        connection.close()

    def set_shift(seconds):
        if DATABASE == "postgresql":
            execute(url, f"UPDATE shifted.shift SET seconds = {seconds}")
        else:
            shifted = SimpleNamespace(time=lambda: time.time() + seconds, monotonic=time.monotonic)
            monkeypatch.setattr("effects.store.sqlite.time", shifted)

    restart()
    sweeper.sweep()
    yield set_shift
    restart()
    if DATABASE == "postgresql":
        connection.close()
        execute(url, "DROP SCHEMA shifted CASCADE; ALTER DATABASE {name} RESET search_path")


def now():
    """The time that the ledger gives a new run."""
    return Run.objects.get(id=runs.opened()).opened_at.timestamp()


def claimed():
    return store.submit([], offer=Offer("worker", {"reserve": [1]}, 10)).assignments


@in_process
@pytest.mark.parametrize("restarted", [False, True])
def test_a_stale_read_is_refused_after_a_step_back(shift, restarted):
    reader, writer = runs.opened(), runs.opened()
    runs.call(writer, "a", "reserve", traits=runs.REVERSIBLE, key="slot:7")
    began_at = uptime.database_time()
    shift(-5)
    if restarted:
        restart()
    runs.submit(c.Looked(reader, branch_id(reader, "a"), new_id(reader), "look", ["slot:7"], began_at))
    [answer] = store.submit([c.Select(reader, branch_id(reader, "a"))]).answers
    assert answer.error == "StaleRead"


@in_process
@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("seconds", [5, HOUR])
def test_time_does_not_go_back_and_goes_on_advancing(shift, seconds, restarted):
    before = now()
    shift(-seconds)
    if restarted:
        restart()
    after = now()
    time.sleep(0.2)
    assert before < after < now() - 0.19


@in_process
def test_a_restart_resumes_after_times_that_only_a_worker_used(shift):
    time.sleep(2.2)  # No web process ticks.
    before = now()
    shift(-HOUR)
    restart()
    assert now() > before


@in_process
def test_a_worker_alone_gets_a_retry_that_falls_due_after_a_step_back(shift):
    run = runs.opened()
    runs.call(run, "a", "reserve", traits=runs.REVERSIBLE)
    runs.submit(c.Abort(run))
    [undo] = claimed()
    runs.submit(c.Undone(run, undo.effect, undo.attempt, Outcome.NOT_ISSUED, error="It is down."))
    shift(-HOUR)
    restart()
    [again] = eventually(claimed, timeout=20)
    assert again.effect == undo.effect


@in_process
@pytest.mark.parametrize("restarted", [False, True])
def test_a_step_back_that_is_corrected_leaves_no_lead(shift, restarted):
    shift(-HOUR)
    before = now()
    shift(0)
    if restarted:
        restart()
    assert before < now() < time.time() + 1.5


@in_process
def test_a_lead_wears_off(shift):
    shift(-5)
    first = using(clock.read).ahead

    def lead():
        sweeper.sweep()
        return using(clock.read).ahead

    eventually(lambda: lead() < first - 1e-4, timeout=20)


@in_process
def test_a_steady_clock_gives_the_ledger_no_lead(shift):
    for _ in range(50):
        sweeper.sweep()
        restart()
        assert time.time() - 1e-6 <= now() <= time.time() + 1e-5


@pytest.mark.parametrize("restarted", [False, True])
def test_a_dead_agents_call_is_undone_after_a_step_back_of_an_hour(start_stack, new_database, tmp_path, restarted):
    url, seconds, booking = new_database(), tmp_path / "shift", tmp_path / "booking"
    seconds.write_text("0")
    hook = {"PYTHONPATH": Path(__file__).parent / "hook", "CLOCK_SHIFT": seconds}
    stack = start_stack("tests.webhooks.tools", heartbeat=4, env={"DATABASE_URL": url} if url else hook)
    if url:
        execute(url, SHADOW_THE_CLOCK)
        stack.restart()
    agent = subprocess.run(
        [sys.executable, "-c", DYING_AGENT, booking], cwd=ROOT, env=environment(stack.env), stdout=subprocess.PIPE
    )
    if restarted:
        stack.stop()
    if url:
        execute(url, f"UPDATE shifted.shift SET seconds = {-HOUR}")
    else:
        (tmp_path / "next").write_text(str(-HOUR))
        os.replace(tmp_path / "next", seconds)
    if restarted:
        stack.start()
    page = f"/api/v1/runs/{agent.stdout.decode().strip()}"
    eventually(lambda: stack.get(page, stack.agent_token).json()["status"] == "aborted")
    assert [effect["fate"] for effect in stack.get(page, stack.agent_token).json()["effects"]] == ["undone"]
    assert not booking.exists()
