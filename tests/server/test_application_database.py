"""An application's DATABASE_URL is in the environment."""

import sqlite3
from contextlib import closing

import pytest

from effects.server.demo import tools
from tests.server import application
from tests.support import Stack, free_port, quiesce

TOOLS = tools.__name__


@pytest.fixture(scope="module")
def url(postgres):
    return application.install(postgres.new_database())


@pytest.fixture
def run(tmp_path):
    return lambda *arguments, **env: quiesce(*arguments, cwd=tmp_path, env={"QUIESCE_SECRET_KEY": "k" * 32, **env})


def assert_refused(done):
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "another application's tables" in line
    assert "QUIESCE_DATABASE_URL" in line


@pytest.mark.parametrize(
    "command",
    [
        f"up --tools {TOOLS} --port PORT",
        "migrate",
        "serve --port PORT",
        f"work --tools {TOOLS}",
        f"restore {__file__}",
        "person remove alice",
        "flush --no-input",
        "createcachetable cache",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_command_refuses_the_applications_database(run, url, command):
    before = application.contents(url)
    assert_refused(run(*command.replace("PORT", str(free_port())).split(), DATABASE_URL=url))
    assert application.contents(url) == before


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE orders (id integer)",
        "CREATE TABLE effects_reverb (id integer)",
        "CREATE TABLE auth_user AS SELECT 'alice' AS username",
        "CREATE SCHEMA shop CREATE TABLE orders (id integer)",
    ],
)
def test_one_table_is_enough_to_be_refused(run, postgres, sql):
    application.execute(url := postgres.new_database(), sql)
    assert_refused(run("migrate", DATABASE_URL=url))


def test_an_applications_sqlite_file_is_refused(run, tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as database:
        database.execute("CREATE TABLE accounts (balance)")
    assert_refused(run("migrate", "--data", "."))


def test_a_first_migration_that_was_cut_short_goes_on(run, postgres):
    url = postgres.new_database()
    cut_short = (
        "from django.db import connection; from django.db.migrations.executor import MigrationExecutor as E; "
        "E(connection).migrate([('auth', '0001_initial'), ('effects', '0001_initial')])"
    )
    assert run("shell", "--command", cut_short, DATABASE_URL=url).returncode == 0
    assert run("migrate", DATABASE_URL=url).returncode == 0
    assert "escalations_person" in application.contents(url)


def test_the_ledger_can_have_a_schema_of_its_own(run, url):
    before = application.contents(url)
    application.execute(url, "CREATE SCHEMA quiesce")
    try:
        own = f"{url}?options=-csearch_path%3Dquiesce"
        assert run("migrate", QUIESCE_DATABASE_URL=own).returncode == 0
        assert run("person", "add", "alice", "--role", "admin", QUIESCE_DATABASE_URL=own).returncode == 0
    finally:
        application.execute(url, "DROP SCHEMA quiesce CASCADE")
    assert application.contents(url) == before


def test_quiesces_own_variable_comes_first(run, url, postgres):
    own = postgres.new_database()
    assert run("migrate", DATABASE_URL=url, QUIESCE_DATABASE_URL=own).returncode == 0
    assert "effects_run" in application.contents(own)


def test_sqlite_means_the_data_folder_whatever_the_application_uses(run, tmp_path):
    env = {"DATABASE_URL": "mysql://127.0.0.1/shop", "QUIESCE_DATABASE_URL": "sqlite"}
    assert "There is no ledger" in run("token", "list", **env).stderr
    assert run("migrate", **env).returncode == 0
    assert (tmp_path / ".quiesce" / "ledger.sqlite3").stat().st_size


def test_a_url_that_the_tools_module_sets_does_not_move_the_ledger(url, tmp_path):
    before = application.contents(url)
    source = f"import os\nos.environ.setdefault('DATABASE_URL', {url!r})\nfrom {TOOLS} import *\n"
    (tmp_path / "with_dotenv.py").write_text(source)
    with Stack("with_dotenv", tmp_path, cwd=tmp_path) as stack:
        with stack.ledger().run("empty") as empty:
            pass
        assert empty.wait(60).status == "aborted"
    assert application.contents(url) == before
