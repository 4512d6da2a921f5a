"""With a full disk or no database, calls are refused and nothing is lost."""

import os
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest

from effects import Ledger, LedgerUnavailable, effect
from tests.limits import tools
from tests.limits.playing import limited, shown
from tests.support import DATABASE, Postgres, eventually


@pytest.fixture(scope="module")
def own_postgres():
    if DATABASE == "postgresql":
        with Postgres() as server:
            yield server
    else:
        yield None


@pytest.fixture(scope="module")
def stack(own_postgres, start_module_stack):
    env = {"DATABASE_URL": own_postgres.new_database()} if own_postgres else {}
    return start_module_stack("tests.limits.tools", env=env, heartbeat=5)


@contextmanager
def full_disk(stack, postgres):
    """On SQLite the kernel fails every write to a file. PostgreSQL is made to give its own error for a full disk."""
    if postgres:
        with psycopg.connect(stack.env["DATABASE_URL"], autocommit=True) as database:
            database.execute("CREATE FUNCTION fail() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql")
            for table in ("effects_clock", "effects_run"):
                database.execute(f"CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION fail()")
            yield
            database.execute("DROP FUNCTION fail CASCADE")
    else:
        if sys.platform != "linux":
            pytest.skip("Only Linux can limit a running process.")
        writers = [pid for part in ("web", "worker", "webhooks") for pid in stack.pids(part)]
        with limited(writers, psutil.RLIMIT_FSIZE, lambda process: 0):
            yield


@contextmanager
def lost_database(stack, postgres):
    if postgres:
        postgres.stop()
        yield
        postgres.start()
    else:
        with closing(sqlite3.connect(next(stack.data.glob("*.sqlite3")), timeout=60)) as stuck:
            stuck.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.parametrize("outage", [full_disk, lost_database])
def test_calls_are_refused_and_the_run_goes_on_afterwards(stack, own_postgres, tmp_path, outage):
    ledger = Ledger(stack.url, stack.agent_token, patience=8)  # So one refusal outlasts the heartbeat timeout.
    stray, refused, staged, during = (str(tmp_path / name) for name in ("stray", "refused", "staged", "during"))
    trouble = outage(stack, own_postgres)

    @effect(name=f"starts_{outage.__name__}", key="{path}", eager=True)
    def starts_the_outage(path: str):
        tools.append(path, os.getpid())
        trouble.__enter__()
        return "a result that must be kept"

    with ledger.run("outage") as run:
        with run.branch("loser"):
            tools.create(stray)
        with (winner := run.branch("winner")):
            starts_the_outage(during)
            try:
                with pytest.raises(LedgerUnavailable):
                    tools.create(refused)
                assert not Path(refused).exists()
            finally:
                trouble.__exit__(None, None, None)
            eventually(lambda: stack.get("/healthz", "").status == 200)
            tools.any_staged(staged, "sent")
        run.select(winner)
    assert run.wait(timeout=120).status == "committed"
    assert {file.name: len(tools.contents(file)) for file in tmp_path.iterdir()} == {"during": 1, "staged": 1}
    stored = shown(stack, run.id)
    assert "a result that must be kept" in [effect["result"] for effect in stored["effects"]]
    assert stored["escalations"] == []


@contextmanager
def read_only_database(stack, postgres):
    """As in a failover: connections break, and those made meanwhile stay read-only for as long as they last."""
    name = stack.env["DATABASE_URL"].rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as server:
        server.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        server.execute("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s", [name])
        try:
            yield
        finally:
            server.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")


@contextmanager
def standby(stack, postgres):
    (postgres.folder / "data" / "standby.signal").touch()
    postgres.restart()
    try:
        yield
    finally:
        with psycopg.connect(postgres.url(), autocommit=True) as server:
            server.execute("SELECT pg_promote()")


@pytest.mark.skipif(DATABASE != "postgresql", reason="Only PostgreSQL has read-only connections.")
@pytest.mark.parametrize("failover", [read_only_database, standby])
def test_an_outcome_outlasts_a_read_only_database(stack, own_postgres, tmp_path, failover):
    booking, stray, staged = (str(tmp_path / name) for name in ("booking", "stray", "staged"))
    pids = stack.pids("web"), stack.pids("worker")
    refusal = "The database failed: cannot execute UPDATE in a read-only transaction"
    refused = stack.logs().count(refusal)
    with ExitStack() as trouble, Ledger(stack.url, stack.agent_token, patience=60).run("failover") as run:

        @effect(name=f"starts_{failover.__name__}", key="{path}", eager=True)
        def book_during_a_failover(path: str):
            tools.append(path, "booked")
            trouble.enter_context(failover(stack, own_postgres))

        with run.branch("loser"):
            tools.create(stray)
        with run.branch("winner"):
            book_during_a_failover(booking)
            eventually(lambda: stack.get("/healthz/web", "").json() == {"database": "read-only"})
            assert stack.get("/healthz/web", "").status == 503
            stack.wait_for(refusal, times=refused + 1)
            trouble.close()
            assert stack.get("/healthz/web", "").status == 200
            tools.any_staged(staged, "sent")
        run.select("winner")
    assert run.wait(timeout=60).status == "committed"
    assert {file.name: tools.contents(file) for file in tmp_path.iterdir()} == {
        "booking": ["booked"],
        "staged": ["sent"],
    }
    assert (stack.pids("web"), stack.pids("worker")) == pids
