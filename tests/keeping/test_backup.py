"""`quiesce backup` and `restore`, on ledgers that really run."""

import gzip
import json
import random
import shutil
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support import ROOT, Stack, eventually, quiesce
from tests.support.inbox import Inbox
from tests.webhooks import tools

PAUSE = "from effects.models import ToolControl as T; T.objects.update_or_create(name='*', defaults={'paused': %s})"


def shell(stack, code):
    return stack.cli("shell", "--no-imports", "-c", code).stdout


def status(stack, run):
    return stack.get(f"/api/v1/runs/{run.id}", stack.agent_token).json()["status"]


def lines(path):
    return map(json.loads, gzip.decompress(path.read_bytes()).splitlines()[1:])


def table(path, name):
    own = [rows for rows in lines(path) if rows["table"] == name]
    return [dict(zip(rows["columns"], row, strict=True)) for rows in own for row in rows["values"]]


def contents(path):
    """Each table's rows, in a form that both databases share."""

    def plain(value):
        try:
            return json.dumps(json.loads(value), sort_keys=True) if isinstance(value, str) else float(value)
        except (ValueError, TypeError):
            return value

    found = {}
    for rows in lines(path):
        found.setdefault(rows["table"], set()).update(tuple(map(plain, row)) for row in rows["values"])
    return found


@pytest.fixture(scope="module")
def past(start_module_stack, tmp_path_factory):
    """A backup with work of every kind due. The original ledger then did that work, and stopped."""
    stack, world = start_module_stack("tests.webhooks.tools", heartbeat=30), tmp_path_factory.mktemp("world")
    ledger = stack.ledger()
    with ExitStack() as open_runs, Inbox() as inbox:
        inbox.status = 503
        secret = stack.cli("webhook", "add", inbox.url, "--allow-private").stdout.split()[-1]
        stack.cli("person", "add", "ada", "--role", "admin")
        with ledger.run("done") as done:
            with (branch := done.branch("a")):
                tools.refund(str(world / "refund"), card="naïve \0 🙂")
            done.select(branch)
        done.wait(timeout=60)
        eventually(lambda: inbox.requests)

        shell(stack, PAUSE % True)
        with ledger.run("due") as due:
            with due.branch("a"):
                tools.create(str(world / "stray"))
            with (branch := due.branch("b")):
                tools.send(str(world / "letter"))
            due.select(branch)
        undecided = open_runs.enter_context(ledger.run("open"))
        with (branch := undecided.branch("a")):
            tools.create(str(world / "booking"))
        file = tmp_path_factory.mktemp("backups") / "ledger.backup"
        stack.cli("backup", file)

        shell(stack, PAUSE % False)
        undecided.select(branch)
        assert [run.wait(timeout=60).status for run in (due, undecided)] == ["committed", "committed"]
        open_runs.close()
        stack.stop()
        runs = {"done": done, "due": due, "undecided": undecided}
        yield SimpleNamespace(stack=stack, file=file, world=world, inbox=inbox, secret=secret, **runs)


@pytest.fixture
def target(past, new_database, tmp_path):
    """A stack that has never run, and has the old secret key."""
    stack = Stack("tests.webhooks.tools", tmp_path, env={"DATABASE_URL": new_database()})
    stack.data.mkdir()
    shutil.copy(past.stack.data / "secret-key", stack.data)
    return stack


def refusal(stack, *arguments):
    done = stack.cli(*arguments, check=False)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    return line


def test_a_restored_ledger_repeats_nothing_and_undoes_nothing_that_won_since(past, target):
    past.inbox.status = 200
    first_id, sent = past.inbox.requests[0].headers["webhook-id"], len(past.inbox.requests)
    assert "quiesce webhook enable 1" in target.cli("restore", past.file).stdout
    with target:
        assert [status(target, run) for run in (past.done, past.due)] == ["committed", "reconciling"]
        assert status(target, past.undecided) == "escalated"
        assert shell(target, "from effects.models import ToolControl as T; print(T.objects.get().paused)") == "True\n"
        shell(target, PAUSE % False)
        eventually(lambda: status(target, past.due) == "committed")
        assert len((past.world / "letter").read_text().splitlines()) == 1
        assert (past.world / "booking").exists()

        assert len(past.inbox.requests) == sent
        target.cli("webhook", "enable", "1")
        target.cli("webhook", "resend", "1")
        eventually(lambda: first_id in [request.headers["webhook-id"] for request in past.inbox.requests[sent:]])
        assert past.inbox.messages(past.secret)

        assert "already running" in refusal(target, "restore", past.file)
    assert "already has runs" in refusal(target, "restore", past.file)


def test_a_backup_moves_between_the_databases_with_every_row(past, target, postgres, tmp_path):
    target.env["DATABASE_URL"] = "" if target.env["DATABASE_URL"] else postgres.new_database()
    target.cli("migrate")
    target.cli("restore", past.file)
    target.cli("backup", tmp_path / "again")
    before, after = contents(past.file), contents(tmp_path / "again")
    for table in ("escalations_person", "effects_token", "effects_event", "escalations_attempt"):
        assert before[table] <= after[table]
    for table in ("effects_run", "effects_branch", "effects_effect"):
        finished = {row for row in before[table] if past.done.id in row}
        assert finished
        assert finished <= after[table]


def test_a_backup_is_private_holds_no_secret_and_replaces_no_file(past):
    text = gzip.decompress(past.file.read_bytes()).decode()
    secrets = [past.secret[6:], past.stack.agent_token, (past.stack.data / "secret-key").read_text().strip(), "naïve"]
    assert [secret for secret in secrets if secret in text] == []
    assert past.file.stat().st_mode & 0o077 == 0
    assert "already exists" in refusal(past.stack, "backup", past.file)
    assert list(past.file.parent.iterdir()) == [past.file]


def flip_a_bit(data):
    place = random.Random(1).randrange(len(data) // 2, len(data) - 8)
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def edited(old, new):
    return lambda data: gzip.compress(gzip.decompress(data).replace(old, new))


def test_a_bad_file_is_named_for_what_it_is_and_leaves_the_target_usable(past, target, tmp_path):
    for spoil, complaint in [
        (lambda data: data[:-9], "damaged or cut short"),
        (flip_a_bit, "damaged or cut short"),
        (lambda data: b"", "not a file that `quiesce backup` made"),
        (lambda data: b"SQLite format 3\0", "not a file that `quiesce backup` made"),
        (edited(b'["effects","0001', b'["effects","9999'), "newer version"),
        (edited(b'"table":"escalations_endpoint"', b'"table":"other"'), "not a ledger's"),
    ]:
        (tmp_path / "bad").write_bytes(spoil(past.file.read_bytes()))
        assert complaint in refusal(target, "restore", tmp_path / "bad")
    target.cli("restore", past.file)


def test_another_secret_key_is_refused_unless_the_old_one_is_lost(past, target):
    (target.data / "secret-key").unlink()
    assert str(target.data / "secret-key") in refusal(target, "restore", past.file)
    target.cli("restore", past.file, "--lost-secret-key")
    assert "Rotate the secret" in refusal(target, "webhook", "ping", "1")


def test_a_backup_of_an_older_schema_is_brought_up_to_date(new_database, tmp_path):
    old, new = ({"QUIESCE_DATA": tmp_path / name, "DATABASE_URL": new_database()} for name in ("old", "new"))
    migrate = "from django.core.management import call_command as do; do('migrate', 'effects')"
    add = "from effects import tokens; tokens.create('kept', 'agent')"
    for env, arguments in [
        (old, ["shell", "--no-imports", "-c", f"{migrate}; {add}"]),
        (old, ["backup", tmp_path / "file"]),
        (new, ["restore", tmp_path / "file"]),
    ]:
        done = quiesce(*arguments, cwd=ROOT, env=env)
        assert done.returncode == 0, done.stderr
    assert "kept" in quiesce("token", "list", cwd=ROOT, env=new).stdout


def test_backing_up_and_pruning_under_load_disturbs_no_run_and_splits_none(start_stack, tmp_path):
    stack, stop, endings = start_stack("tests.webhooks.tools", heartbeat=30), threading.Event(), []

    def work():
        ledger = stack.ledger()
        while not stop.is_set():
            with ledger.run("load") as run:
                with run.branch("a"):
                    tools.create(str(tmp_path / f"stray-{run.id}"))
                run.select(run.branch("b"))
            endings.append(run.wait(timeout=60).status)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: len(endings) > 20)
        stack.cli("backup", tmp_path / "file")
        eventually(lambda: "Deleted 0" not in stack.cli("prune", "--older-than", "5s").stdout)
        assert all(thread.is_alive() for thread in threads)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert (set(endings), list(tmp_path.glob("stray-*"))) == ({"committed"}, [])
    ended = {row["id"] for row in table(tmp_path / "file", "effects_run") if row["ended_at"]}
    events = table(tmp_path / "file", "effects_event")
    assert len(ended) >= 20
    assert ended == {row["run_id"] for row in events if row["type"] == "run.finished"}
