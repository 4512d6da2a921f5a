"""A process's memory does not grow with the number of large runs that are open."""

import gc
import tracemalloc
from contextlib import nullcontext

import pytest
from django.db import OperationalError

from effects import store
from effects.core import commands as c
from effects.core.answers import DONE
from effects.core.dispatch import Offer
from effects.core.values import branch_id
from effects.models import Branch, Effect, Run
from effects.store import books, splitting
from effects.store.connecting import taking_turns
from tests.support import eventually
from tests.webhooks import runs

pytestmark = pytest.mark.django_db(transaction=True)

MB = 1_000_000
CALLS, RUN_BYTES = 20, 2 * MB


@pytest.fixture(autouse=True)
def scaled_down(monkeypatch):
    """So that a run of 2 MB counts as one of 64 MB does."""
    monkeypatch.setattr(splitting, "LOAD_BYTES", MB // 2)
    monkeypatch.setattr(books, "_LARGE_RUN", MB // 2)
    monkeypatch.setattr(books, "_LARGE_CACHE", 5 * MB)
    monkeypatch.setattr(books, "_large", type(books._large)(5 * MB, books._large.getsizeof))


def large_run(text="x" * (RUN_BYTES // CALLS), **options):
    run = runs.opened()
    for _ in range(CALLS):
        runs.call(run, "a", "reserve", {"text": text}, traits=runs.REVERSIBLE, **options)
    return run


def measured(act):
    """What `act` returns, and the bytes that were in use at its peak and at its end."""
    books.forget_all()
    tracemalloc.start()
    try:
        result = act()
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return result, peak, held


@pytest.mark.parametrize("redact", [(), ["text"]], ids=["plain", "redacted"])
@pytest.mark.parametrize("around", [nullcontext, taking_turns])
def test_one_batch_ends_many_large_runs_without_holding_them_all(redact, around):
    names = [large_run(redact=redact) for _ in range(12)]

    def abort():
        with around():
            return store.submit([c.Abort(run) for run in names])

    _, peak, _ = measured(abort)
    assert set(Effect.objects.values_list("fate", flat=True)) == {"stray"}
    assert peak < 9 * RUN_BYTES


@pytest.mark.parametrize(
    "options", [{"redact": ["text"]}, {"text": "x" * (RUN_BYTES // CALLS // 4) + "🙂"}], ids=["redacted", "wide"]
)
def test_the_cache_counts_what_a_run_really_holds(options):
    _, _, held = measured(lambda: [large_run(**options) for _ in range(8)])
    assert held < 4 * RUN_BYTES


def test_answers_keep_their_order_when_a_batch_is_split():
    first, second = large_run(), large_run()
    books.forget_all()
    commands = [c.Fork(first, "c"), c.Abort(second), c.Sweep("missing"), c.Abort(first), c.Sweep(second)]
    answers = store.submit(commands).answers
    assert [getattr(answer, "error", None) for answer in answers] == [None, None, "NotFound", None, None]
    assert Branch.objects.get(id=branch_id(first, "c")).status == "lost"


def test_a_worker_gets_every_step_of_many_large_runs_a_run_at_a_time():
    names = [large_run() for _ in range(12)]
    runs.submit(*map(c.Abort, names))

    def claim_all():
        offer, claimed = Offer("worker", {"reserve": [1]}, 128), []
        while work := [each.run for each in store.submit([], offer=offer).assignments]:
            claimed += work
        return claimed

    claimed, peak, _ = measured(claim_all)
    assert set(claimed) == set(names)
    assert peak < 9 * RUN_BYTES


def test_a_split_batch_that_fails_loses_no_claimed_step(monkeypatch):
    first, second = large_run(), large_run()
    books.forget_all()
    changes = books.changes

    def failing(batch):
        if second in batch.books:
            raise OperationalError("the disk is full")
        return changes(batch)

    monkeypatch.setattr(books, "changes", failing)
    applied = store.submit([c.Abort(first), c.Abort(second)], offer=Offer("worker", {"reserve": [1]}, 128))
    [work] = applied.assignments
    assert Effect.objects.get(running=True).id == work.effect


def test_a_heartbeat_keeps_a_run_alive_without_loading_it():
    run = large_run()
    silent_at = Run.objects.get().silent_at
    applied, peak, _ = measured(lambda: store.submit([c.Heartbeat(run, [])]))
    assert (applied.answers, Run.objects.get().silent_at > silent_at) == ([DONE], True)
    assert peak < RUN_BYTES / 4
    runs.submit(c.Abort(run))
    assert Effect.objects.filter(fate="stray").count() == CALLS


def test_a_sweep_sets_a_live_runs_next_timer_without_loading_it():
    run = large_run()
    Run.objects.update(due_at=1)  # As when the time set at its opening has come.
    _, peak, _ = measured(lambda: runs.submit(c.Sweep(run)))
    after = Run.objects.get()
    assert (after.status, after.due_at.timestamp()) == ("open", pytest.approx(after.silent_at, abs=0.001))
    assert peak < RUN_BYTES / 4


def until(condition, *commands):
    def holds():
        for command in commands:
            books.forget_all()
            runs.submit(command)
        return condition()

    eventually(holds, timeout=30)


@pytest.mark.parametrize("command", [c.Heartbeat, c.Sweep])
def test_a_run_that_is_not_loaded_keeps_its_branchs_deadline(command):
    run = large_run("short")
    runs.submit(c.Fork(run, "hurried", deadline=2.5))
    until(Branch.objects.filter(name="hurried", status="lost").exists, command(run))


def test_a_run_that_is_not_loaded_notices_a_silent_caller(settings):
    run = large_run("short")
    settings.QUIESCE_HEARTBEAT_TIMEOUT = 2.5
    effect = runs.call(run, "a", outcome=None)
    settings.QUIESCE_HEARTBEAT_TIMEOUT = 600
    until(Effect.objects.filter(id=effect, running=False).exists, c.Heartbeat(run), c.Sweep(run))


def test_a_run_that_is_not_loaded_is_undone_when_its_client_goes_silent(settings):
    run = large_run("short")
    settings.QUIESCE_HEARTBEAT_TIMEOUT = 2.5
    runs.submit(c.Heartbeat(run))
    until(lambda: Effect.objects.filter(fate="stray").count() == CALLS, c.Sweep(run))
