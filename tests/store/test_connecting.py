"""A kept connection that has gone read-only is replaced, whichever code finds that out. A new one is durable."""

import pytest
from django.db import InternalError, close_old_connections, connection, transaction

from effects.models import Run, ToolControl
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
