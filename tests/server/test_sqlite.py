"""The SQLite backend's checkpoints, seen from the files and from other connections."""

import sqlite3
from contextlib import closing

import pytest
from django.db.utils import ConnectionHandler

from effects.server.settings.environment import sqlite
from effects.server.sqlite.base import LOG_BYTES


@pytest.fixture
def file(tmp_path):
    return tmp_path / "ledger.sqlite3"


@pytest.fixture
def ledger(file, django_db_blocker):
    with django_db_blocker.unblock(), closing(ConnectionHandler({"default": sqlite(file)})["default"]) as connection:
        execute(connection, "CREATE TABLE pages (content)")
        yield connection


@pytest.fixture
def outsider(file, ledger):
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as connection:
        yield connection


def execute(ledger, sql):
    with ledger.cursor() as cursor:
        return cursor.execute(sql).fetchall()


def write(ledger, size):
    execute(ledger, f"INSERT INTO pages VALUES (zeroblob({size}))")


def log_size(file):
    return file.with_name(f"{file.name}-wal").stat().st_size


def test_no_checkpoint_runs_beside_a_writer(ledger, outsider, file):
    write(ledger, 2 * LOG_BYTES)
    outsider.execute("BEGIN IMMEDIATE")
    assert execute(ledger, "SELECT count(*) FROM pages") == [(1,)]
    assert file.stat().st_size < LOG_BYTES


def test_no_writer_starts_during_a_checkpoint(ledger, outsider, file):
    refusals = []

    def try_to_write(sql):
        if "wal_checkpoint" in sql:
            try:
                outsider.execute("INSERT INTO pages VALUES (1)")
            except sqlite3.OperationalError as error:
                refusals.append(error.sqlite_errorname)

    write(ledger, 2 * LOG_BYTES)
    ledger.connection.set_trace_callback(try_to_write)
    write(ledger, 1)
    assert refusals == ["SQLITE_BUSY"]
    assert file.stat().st_size > 2 * LOG_BYTES


def test_the_log_stays_small(ledger, file):
    for _ in range(20):
        write(ledger, LOG_BYTES // 4)
        assert log_size(file) < 1.5 * LOG_BYTES


def test_a_long_read_holds_up_no_write_and_the_log_shrinks_after_it(ledger, outsider, file):
    outsider.execute("BEGIN")
    outsider.execute("SELECT * FROM pages").fetchall()
    for _ in range(8):
        write(ledger, LOG_BYTES // 2)
    assert log_size(file) > 4 * LOG_BYTES
    outsider.execute("ROLLBACK")
    write(ledger, 1)
    assert log_size(file) <= LOG_BYTES
    assert outsider.execute("SELECT count(*) FROM pages").fetchall() == [(9,)]


def test_commits_ask_macos_to_empty_the_drives_cache(ledger):
    assert execute(ledger, "PRAGMA fullfsync") == [(1,)]
