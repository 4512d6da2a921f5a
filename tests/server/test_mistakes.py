"""Each mistake gets one message that says what to change."""

import socket

import pytest

from effects.server.demo import tools
from tests.support import free_port, quiesce

TOOLS = tools.__name__
SECRET = {"QUIESCE_SECRET_KEY": "0123456789abcdef" * 4}


@pytest.fixture
def refusal(tmp_path):
    def run(*arguments, **env):
        done = quiesce(*arguments, cwd=tmp_path, env=env)
        assert done.returncode == 1, done.stdout + done.stderr
        assert done.stderr.startswith("Error: "), done.stderr
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr

    return run


def up(module=TOOLS):
    return "up", "--tools", module, "--port", free_port()


def test_a_port_in_use(refusal):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        message = refusal("up", "--tools", TOOLS, "--port", port)
    assert f"port {port}: Address already in use" in message
    assert "--port" in message


def test_a_tools_module_that_is_not_there(refusal):
    assert "no_such_tools" in refusal(*up("no_such_tools"))


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("import left_pad", "left_pad"),
        ("def broken(:", "line 2"),
        ("@effect(key='slot:{slto}')\ndef book(slot): ...", "slto"),
        ("@effect(key='slot:{slot}')\ndef book(slot): ...\n@book.undo\ndef _(e): ...", "check"),
    ],
    ids=["missing import", "syntax error", "key names no argument", "undo without check"],
)
def test_a_faulty_tools_module(refusal, tmp_path, source, named):
    (tmp_path / "faulty.py").write_text(f"from effects import effect\n{source}\n")
    assert named in refusal(*up("faulty"))


@pytest.mark.parametrize("url", ["hunter2", "mysql://u:hunter2@127.0.0.1/x", "postgresql://u:hunter2@127.0.0.1:x/db"])
def test_a_database_url_that_is_not_postgresql(refusal, url):
    message = refusal(*up(), DATABASE_URL=url)
    assert "DATABASE_URL must look like" in message
    assert "hunter2" not in message


def test_a_database_that_does_not_answer(refusal):
    message = refusal(*up(), DATABASE_URL=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db")
    assert "Connection refused" in message
    assert "DATABASE_URL" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("url", ["redis://:hunter2@127.0.0.1:{port}", "127.0.0.1:{port}"])
def test_a_redis_that_cannot_be_used(refusal, url):
    message = refusal(*up(), REDIS_URL=url.format(port=free_port()))
    assert "REDIS_URL" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("command", [["serve"], ["work", "--tools", TOOLS], ["token", "list"]], ids=lambda c: c[0])
def test_an_unmigrated_database(refusal, postgres, command):
    assert "quiesce migrate" in refusal(*command, DATABASE_URL=postgres.new_database(), **SECRET)


@pytest.mark.parametrize("command", [["serve"], ["work", "--tools", TOOLS]], ids=lambda c: c[0])
def test_many_machines_without_a_shared_secret_key(refusal, postgres, command):
    assert "Set QUIESCE_SECRET_KEY" in refusal(*command, DATABASE_URL=postgres.url())


def test_a_webhook_whose_secret_no_worker_could_read(refusal, postgres, tmp_path):
    url = postgres.new_database()
    assert quiesce("migrate", cwd=tmp_path, env={"DATABASE_URL": url}).returncode == 0
    assert "Set QUIESCE_SECRET_KEY" in refusal("webhook", "add", "http://127.0.0.1:1/", DATABASE_URL=url)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("QUIESCE_HEARTBEAT_TIMEOUT", "soon"),
        ("QUIESCE_HEARTBEAT_TIMEOUT", "0"),
        ("QUIESCE_PUBLIC_URL", "quiesce.example.com"),
        ("QUIESCE_PUBLIC_URL", "https://example.com/quiesce"),
        ("QUIESCE_SECRET_KEY", "short"),
        ("QUIESCE_LOG_FORMAT", "xml"),
        ("QUIESCE_OIDC_GROUPS", '{"sre": "owner"}'),
        ("QUIESCE_OIDC_ISSUER", "http://login.example.com"),
    ],
)
def test_a_bad_setting(refusal, name, value):
    assert f"{name} is not valid" in refusal("migrate", **{name: value})


def test_a_mistyped_data_folder_makes_no_ledger(refusal, tmp_path):
    assert "There is no ledger in" in refusal("token", "list", "--data", "typo")
    assert list(tmp_path.iterdir()) == []


def test_a_ledger_file_that_is_something_else_is_left_alone(refusal, tmp_path):
    (tmp_path / "ledger.sqlite3").write_text("shopping list\n" * 100)
    assert "not a database" in refusal("migrate", "--data", ".")
    assert (tmp_path / "ledger.sqlite3").read_text() == "shopping list\n" * 100


def test_token_names_must_be_new_to_add_and_known_to_revoke(refusal, tmp_path):
    assert quiesce("migrate", cwd=tmp_path).returncode == 0
    assert quiesce("token", "add", "bot", "--role", "agent", cwd=tmp_path).returncode == 0
    assert "bot" in refusal("token", "add", "bot", "--role", "operator")
    assert "No token named 'robot'" in refusal("token", "revoke", "robot")
