"""The ledger fails on one run: nothing of that run is lost or overtaken, and the others go on."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from effects import Ledger, LedgerUnavailable, StaleRead, read_only
from effects.core.values import branch_id, new_id, new_run_id
from tests.limits import tools
from tests.limits.playing import send, shown, win
from tests.support import DATABASE, eventually
from tests.support.processes import environment
from tests.upgrade.versions import extract_release

REPORTS = "effects_event", "NEW.type = 'effect.reported'"
READS = "effects_read", "true"
BRANCHES = "effects_branch", "true"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack("tests.limits.tools", heartbeat=4)


@contextmanager
def failing(stack, run_id, table, condition, error="data_exception"):
    """The database refuses these rows of the run. It gives a wait until the ledger has met the error."""
    when = f"BEFORE INSERT ON {table} FOR EACH ROW WHEN (NEW.run_id = '{run_id}' AND {condition})"
    if DATABASE == "postgresql":
        database = psycopg.connect(stack.env["DATABASE_URL"], autocommit=True)
        database.execute(f"CREATE FUNCTION fail() RETURNS trigger AS 'BEGIN RAISE {error}; END' LANGUAGE plpgsql")
        start, end = f"CREATE TRIGGER fail {when} EXECUTE FUNCTION fail()", "DROP FUNCTION fail CASCADE"
    else:
        database = sqlite3.connect(next(stack.data.glob("*.sqlite3")), timeout=60, isolation_level=None)
        act = "RAISE(ABORT, 'no')" if error == "data_exception" else "json('an OperationalError')"
        start, end = f"CREATE TRIGGER fail {when} BEGIN SELECT {act}; END", "DROP TRIGGER fail"
    with closing(database):
        database.execute(start)
        try:
            yield lambda: stack.wait_for(f"Run {run_id} cannot be processed")
        finally:
            database.execute(end)


def outlast_the_heartbeat_timeout(stack):
    send(stack, [{"op": "open", "run": (silent := new_run_id()), "name": "no heartbeats"}])
    eventually(lambda: shown(stack, silent)["status"] == "aborted")


def create_and_select(run, path):
    with run.branch("a"):
        tools.create(path)
    run.select("a")


@pytest.mark.parametrize("error", ["data_exception", "program_limit_exceeded"])
def test_a_report_that_fails_is_sent_again_while_other_runs_go_on(stack, ledger, path, error):
    with ledger.run("failing") as run, ThreadPoolExecutor() as pool:
        with failing(stack, run.id, *REPORTS, error) as met:
            selected = pool.submit(create_and_select, run, path)
            met()
            assert win(ledger, lambda: tools.create(f"{path}.other")).status == "committed"
            assert not selected.done()
        selected.result()
    assert run.wait(60).status == "committed"
    assert len(tools.contents(path)) == len(tools.contents(f"{path}.other")) == 1


def test_a_select_does_not_overtake_a_read_that_fails(stack, path):
    look = read_only(key="{path}")(lambda path: Path(path).exists())
    with Ledger(stack.url, stack.agent_token, patience=3).run("failing") as run:
        with run.branch("loser"):
            tools.create(path)
        with failing(stack, run.id, *READS):
            with run.branch("reader"):
                assert look(path)
            with pytest.raises(LedgerUnavailable, match=f"The ledger failed on run {run.id}"):
                run.select("reader")
        with pytest.raises(StaleRead):
            run.select("reader")
    assert run.wait(60).status == "aborted"


def test_another_client_cannot_select_past_a_report_that_is_still_to_come(stack, ledger, path):
    with ledger.run("failing") as run:
        branch = Ledger(stack.url, stack.agent_token, patience=60).branch(run.branch("a").id)

        def work():
            with branch:
                tools.create(path)

        with ThreadPoolExecutor() as pool, failing(stack, run.id, *REPORTS) as met:
            pool.submit(work)
            met()
            outlast_the_heartbeat_timeout(stack)
            [answer] = send(stack, [{"op": "select", "run": run.id, "branch": branch.id}]).json()["answers"]
        assert answer["answer"] == "pending"
        run.select("a")
    assert (run.wait(60).status, len(tools.contents(path))) == ("committed", 1)


def test_a_worker_keeps_an_outcome_that_fails_and_does_other_work(stack, ledger, path):
    with ledger.run("failing") as run, failing(stack, run.id, *REPORTS) as met:
        with run.branch("a"):
            tools.int_staged(path, 7)
        run.select("a")
        met()
        assert win(ledger, lambda: tools.int_staged(f"{path}.other", 8)).status == "committed"
    assert run.wait(60, for_people=True).status == "committed"
    assert (tools.contents(path), shown(stack, run.id)["effects"][0]["result"]) == ([7], 7)


def test_the_released_client_loses_no_report(stack, path, tmp_path_factory):
    program = f"""if True:
        from effects import Ledger, effect
        create = effect(name="create", key="{{path}}", settle=1)(lambda path: open(path, "w").close())
        create.check(lambda e: None)
        create.undo(lambda e: None)
        with Ledger(patience=60).run("released") as run:
            print(run.id, flush=True)
            input()
            with run.branch("a"):
                create({path!r})
            run.select("a")
        print(run.wait(60).status)
    """
    release = extract_release(tmp_path_factory.mktemp("release"))
    options = {"cwd": release, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], env=environment(stack.env), **options) as agent:
        with failing(stack, agent.stdout.readline().strip(), *REPORTS) as met:
            print(file=agent.stdin, flush=True)
            met()
        assert agent.stdout.read() == "committed\n"
    assert Path(path).exists()


def test_a_client_that_does_not_know_retry_gets_503_for_what_it_must_not_drop(stack):
    broken, sound = new_run_id(), new_run_id()
    opens = [{"op": "open", "run": run, "name": "raw"} for run in (broken, sound)]
    send(stack, [*opens, {"op": "fork", "run": broken, "name": "a"}])
    branch = {"run": broken, "branch": branch_id(broken, "a")}
    withdraw, select = {"op": "withdraw", "id": new_id(broken), **branch}, {"op": "select", **branch}
    with failing(stack, broken, *BRANCHES):
        assert send(stack, [withdraw, select, opens[1]]).status == 503
        assert [each["answer"] for each in send(stack, [select, opens[1]]).json()["answers"]] == [
            "refused",
            "described",
        ]
        body = {"commands": [withdraw, select, opens[1]], "retries": True}
        answers = stack.post("/api/v1/commands", body, stack.agent_token).json()["answers"]
        assert [each["answer"] for each in answers] == ["retry", "retry", "described"]
    assert shown(stack, broken)["winner"] is None
