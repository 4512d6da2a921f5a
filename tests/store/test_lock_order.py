"""Every transaction locks runs and then keys, each once and in order. A retry would hide a deadlock from callers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from zlib import crc32

import psycopg
import pytest
from django.db import connection

from effects import store
from effects.core import commands as c
from effects.core import machine
from effects.core.answers import Refused
from effects.core.values import Payload, branch_id, new_id, new_run_id
from effects.models import Lease, Run
from effects.store import books, postgresql
from tests.support import DATABASE, eventually
from tests.webhooks import runs

pytestmark = pytest.mark.django_db(transaction=True)
on_postgresql = pytest.mark.skipif(DATABASE != "postgresql", reason="SQLite has one lock")


def lock_of(key):
    return crc32(f":{key}".encode()) >> 1


FIRST, SECOND = sorted(["slot:1", "slot:2"], key=lock_of)


def call(run, key):
    return c.Call(run, branch_id(run, "a"), new_id(run), "tool", 1, runs.REVERSIBLE, [key], key, Payload("{}"))


class Gate:
    """Holds a key's lock, so that transactions can be lined up behind it."""

    def __init__(self, server, log, pool):
        self.server, self.pool, self.submitted = server, pool, []
        self.log, self.logged = log, len(log.read_text())
        server.execute("SELECT pg_advisory_lock(%s, %s::int)", [postgresql._KEY_LOCKS, lock_of(SECOND)])

    def submit(self, *commands):
        """Returns once the transaction waits for a lock."""
        self.submitted.append(self.pool.submit(store.submit, commands))
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        eventually(lambda: self.server.execute(waiting).fetchone()[0] == len(self.submitted))

    def open(self):
        """Every transaction must then succeed, with no deadlock."""
        self.server.execute("SELECT pg_advisory_unlock_all()")
        answers = [answer for each in self.submitted for answer in each.result(60).answers]
        assert not [answer for answer in answers if isinstance(answer, Refused)]
        assert "deadlock detected" not in self.log.read_text()[self.logged :]


@pytest.fixture
def gate(postgres):
    """Its threads are connected already, since a new connection empties the cache."""
    url, everyone = postgres.url(connection.settings_dict["NAME"]), threading.Barrier(3)

    def on_each_thread(act):
        list(pool.map(lambda _: (everyone.wait(), act()), range(3)))

    with ThreadPoolExecutor(3) as pool:
        on_each_thread(lambda: connection.ensure_connection())
        with psycopg.connect(url, autocommit=True) as server:
            yield Gate(server, postgres.folder / "log", pool)
        on_each_thread(lambda: connection.close())


@on_postgresql
def test_a_stale_cached_run_does_not_lock_keys_out_of_order(gate):
    stale, eager, other = runs.opened(), runs.opened(), runs.opened()
    cached = books.take([stale], None)
    runs.staged(stale, "a", "send", key=FIRST)  # As if by another process.
    books.keep(cached.values())

    gate.submit(c.Select(stale, branch_id(stale, "a")), call(eager, SECOND))
    gate.submit(call(other, FIRST), call(other, SECOND))
    gate.open()
    assert Run.objects.get(id=stale).winner == "a"
    assert Lease.objects.filter(status="held").count() == 2


@on_postgresql
def test_a_run_that_is_opened_twice_is_not_waited_for_with_keys_held(gate):
    twice, eager = new_run_id(), runs.opened()
    gate.submit(c.Open(twice, "test"), call(eager, SECOND))
    runs.submit(c.Open(twice, "test"), c.Fork(twice, "a"))
    gate.submit(call(twice, SECOND))
    gate.open()
    assert Lease.objects.filter(status="held").count() == 1


def test_keys_are_worked_out_once_for_runs_that_are_current(monkeypatch):
    run, needs, asked = runs.opened(), machine.needs, []
    monkeypatch.setattr(machine, "needs", lambda *arguments: asked.append(threading.get_ident()) or needs(*arguments))
    runs.submit(call(run, FIRST))
    assert (asked.count(threading.get_ident()), Lease.objects.get().status) == (1, "held")
