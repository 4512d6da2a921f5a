"""A kept connection that has gone read-only is replaced, whichever code finds that out. A new one is durable."""

from unittest.mock import patch

import psycopg
import pytest
from django.db import DatabaseError, InternalError, close_old_connections, connection, transaction

from effects.models import Run, ToolControl
from effects.store.connecting import require_writable, using
from tests.support import DATABASE
from tests.webhooks import runs

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(DATABASE != "postgresql", reason="Only PostgreSQL has read-only connections."),
]


@pytest.fixture(autouse=True)
def gone_read_only():
    connection.cursor().execute("SET default_transaction_read_only = on")
    yield
    connection.close()


def test_the_store_goes_on_with_a_new_connection():
    run = runs.opened()
    assert Run.objects.get().id == run


def test_a_page_or_a_chore_fails_once():
    with pytest.raises(InternalError), transaction.atomic():
        ToolControl.objects.create(name="first")
    close_old_connections()
    ToolControl.objects.create(name="second")
    assert ToolControl.objects.get().name == "second"


def test_commits_wait_for_the_disk_although_the_databases_default_says_otherwise(monkeypatch):
    connection.close()
    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=off")
    with connection.cursor() as cursor:
        cursor.execute("SELECT setting, reset_val FROM pg_settings WHERE name = 'synchronous_commit'")
        assert cursor.fetchone() == ("on", "off")


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [(psycopg.Connection, "commit", MemoryError), (psycopg.Cursor, "execute", psycopg.errors.QueryCanceled)],
    ids=["its commit failed", "its set-up failed"],
)
def test_a_spoilt_connection_is_not_used_again(owner, method, error):
    connection.close()
    with patch.object(owner, method, side_effect=error), pytest.raises(DatabaseError):
        using(require_writable)

    run = runs.opened()

    assert connection.get_autocommit()
    assert connection.connection.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("10s",)
    assert Run.objects.get().id == run
