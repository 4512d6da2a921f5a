"""Starts Django on a throwaway ledger, and provides private servers. QUIESCE_TEST_DATABASE picks the database."""

import atexit
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from django.conf import settings
from django.test import Client

from effects.server.data import start_django
from tests.support import DATABASE, Postgres, Redis, Stack
from tests.support.inbox import Inbox

SCRATCH = Path(tempfile.mkdtemp(prefix="quiesce-tests-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)


def start_django_apart_from_any_real_ledger():
    for name in list(os.environ):
        if name in ("DATABASE_URL", "REDIS_URL") or (name.startswith("QUIESCE_") and "_TEST_" not in name):
            del os.environ[name]
    if DATABASE == "postgresql":
        os.environ["DATABASE_URL"] = "postgresql://postgres@127.0.0.1:1/postgres"  # The port is set once it runs.
    start_django(SCRATCH)
    os.environ.pop("DATABASE_URL", None)
    del os.environ["DJANGO_SETTINGS_MODULE"]  # With it, xdist's workers would load settings before this function ran.
    assert settings.DATABASES["default"]["ENGINE"].endswith(DATABASE)


start_django_apart_from_any_real_ledger()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what touches the database, so that only that is run again on the other one."""
    for item in items:
        if item.get_closest_marker("django_db") or {"django_db_setup", "new_database"} & set(item.fixturenames):
            item.add_marker("database")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """The URL of an empty Redis."""
    redis_server.flush()
    return redis_server.url


@pytest.fixture
def inbox():
    with Inbox() as server:
        yield server


@pytest.fixture
def signed_in(db):
    """`signed_in(role)` adds a person, by default named after the role, and gives their browser."""
    from escalations.access import people  # Models cannot be imported until Django has started.
    from escalations.access.signing_in import BACKEND

    def browser(role="operator", name=None):
        client = Client()
        client.force_login(people.add(name or role, role), backend=BACKEND)
        return client

    return browser


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    database = settings.DATABASES["default"]
    if DATABASE == "postgresql":
        database["PORT"] = request.getfixturevalue("postgres").port
    else:
        database["TEST"]["NAME"] = str(SCRATCH / "test.sqlite3")  # A file, so that threads lock as they really do.


@pytest.fixture(scope="session")
def new_database(request):
    """A function that gives the DATABASE_URL of an empty database; "" on SQLite, which lives in the data folder."""
    return request.getfixturevalue("postgres").new_database if DATABASE == "postgresql" else lambda: ""


def stack_factory(new_database, tmp_path_factory):
    with ExitStack() as running:

        def start(tools, *, env=None, **options):
            env = {"DATABASE_URL": new_database(), **(env or {})}
            return running.enter_context(Stack(tools, tmp_path_factory.mktemp("stack"), env=env, **options))

        yield start


@pytest.fixture
def start_stack(new_database, tmp_path_factory):
    """`start_stack(tools, ...)` gives a ready `Stack`, which stops with the test."""
    yield from stack_factory(new_database, tmp_path_factory)


@pytest.fixture(scope="module")
def start_module_stack(new_database, tmp_path_factory):
    """The same for a module's own fixtures: it stops with the module."""
    yield from stack_factory(new_database, tmp_path_factory)
