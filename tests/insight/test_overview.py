import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from benchmarks.fill import fill
from effects import store
from effects.core import commands as c
from effects.core.dispatch import Offer
from effects.core.values import Payload
from effects.core.words import Action, Finding, Outcome
from effects.models import Effect, Escalation, Event, Run, ToolControl, Worker
from escalations.models.insight import Follower, Tally
from escalations.overview import charts, following, tallies
from escalations.overview.figures import Figures
from tests.insight.agent import IRREVERSIBLE, STAGED, Agent, read
from tests.support import DATABASE

pytestmark = pytest.mark.django_db
committing = pytest.mark.django_db(transaction=True)


def decide(agent, action):
    case = Escalation.objects.get(run=agent.id, status="open")
    agent.send(c.Decide(agent.id, case.id, action, case.revision, "ada"))


def test_tallies_agree_with_the_ledger_however_its_events_are_split(monkeypatch):
    monkeypatch.setattr(following, "EVENTS_A_PASS", 37)
    fill(600, 8)
    total, ended = tallies.all_time(), Run.objects.exclude(ended_at=None)
    effects = Effect.objects.filter(run__in=ended).values_list("outcome", "fate", "tool")
    undone = Effect.objects.filter(fate="undone")
    assert total.endings == Counter(ended.values_list("status", flat=True))
    assert total.effects_by_tool == Counter(map(" ".join, effects))
    assert total.undos == {"done": undone.count(), "refused": Effect.objects.filter(finding="changed").count()}
    assert total.undo_seconds == pytest.approx(
        sum((effect.resolved_at - effect.branch.closed_at).total_seconds() for effect in undone), abs=0.01
    )
    assert total.opened - total.resolved == 8
    assert total.time_to_resolve == pytest.approx(240, abs=1)
    assert total.refusals == Event.objects.filter(type="budget.refused").count() > 0


def test_a_run_that_ends_twice_is_counted_once(catch_up):
    agent = Agent()
    effect = agent.call("a", "order:1", IRREVERSIBLE, outcome=None)
    Effect.objects.update(silent_at=0, written=99)  # Its caller has gone silent.
    Run.objects.update(revision=99)
    agent.send(c.Sweep(agent.id), c.Abort(agent.id))
    decide(agent, Action.NEVER_HAPPENED)
    agent.send(c.Report(agent.id, effect, Outcome.ISSUED_OK))
    decide(agent, Action.REPORT)
    catch_up()
    assert Event.objects.filter(type="run.finished").count() == 2
    assert (tallies.all_time().runs, tallies.all_time().effects) == (1, 1)


def test_a_check_that_a_person_asks_for_is_no_attempt_to_undo(catch_up):
    agent = Agent()
    agent.call("loser", "slot:7")
    agent.select("winner")
    for _ in range(2):
        [step] = store.submit([], offer=Offer("worker", {"reserve": [1]}, 1)).assignments
        agent.send(c.Checked(agent.id, step.effect, step.attempt, Finding.CHANGED, Payload("{}")))
        decide(agent, Action.CHECK)
    catch_up()
    assert tallies.all_time().undos == {"refused": 1}


@committing
def test_processes_that_read_at_once_count_each_event_once(monkeypatch):
    fill(300, 0)
    expected = tallies.all_time().endings
    Tally.objects.all().delete()
    Follower.objects.all().delete()
    monkeypatch.setattr(following, "EVENTS_A_PASS", 100)

    def catch_up(_):
        tallies.reader.catch_up()
        connection.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(catch_up, range(3)))
    assert tallies.all_time().endings == expected


@committing
@pytest.mark.skipif(DATABASE != "postgresql", reason="SQLite's writers take turns")
def test_an_event_that_commits_after_a_later_one_is_not_skipped(catch_up):
    written, release = threading.Event(), threading.Event()
    refusal = {"type": "budget.refused", "data": '{"budget":"max_effects","tool":"t"}', "at": 1, "unannounced": False}

    def slow_writer():
        with transaction.atomic():
            Event.objects.create(run_id="slow", **refusal)
            written.set()
            release.wait(60)
        connection.close()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(slow_writer)
        written.wait(60)
        Event.objects.create(run_id="quick", **refusal)
        tallies.reader.refresh()
        release.set()
    catch_up()
    assert tallies.all_time().refusals == 2


def test_a_follower_waits_between_passes_unless_it_is_behind(monkeypatch):
    monkeypatch.setattr(following, "INTERVAL", 1e6)
    monkeypatch.setattr(following, "EVENTS_A_PASS", 2)
    monkeypatch.setattr(tallies.reader, "looked_at", -1e6)
    for _ in range(2):
        for _ in range(3):
            Agent().select("a")
        for _ in range(10):
            tallies.sweep()
        assert tallies.all_time().runs == 3


def test_queue_age_counts_cases_that_have_since_been_resolved():
    spans = [Figures(), Figures(), Figures(), Figures(longest_open_since=115), Figures()]
    assert charts.queue_ages(spans, [110, 120, 130, 140, 150], oldest_open=138) == [None, 5, 15, 2, 12]


def test_the_charts_show_the_periods_figures(operator):
    for _ in range(3):
        Agent().select("a")
    refused = Agent(max_effects=0)
    refused.call("a", "slot:1")
    refused.send(c.Abort(refused.id))
    for period in charts.PERIODS:
        page = operator.get("/overview/", {"period": period})
        assert "4 runs ended" in read(page)
        assert "3 committed1 aborted" in read(page)
        assert "reservemax_effects 1" in read(page, "refusals")


def test_contended_keys_name_their_holder_and_count_their_waiters(operator):
    Agent("the-holder").call("a", "slot:7")
    for traits in (STAGED, IRREVERSIBLE):
        waiter = Agent()
        waiter.call("a", "slot:7", traits)
        waiter.select("a")
    assert "the-holderOpen 2 1" in read(operator.get("/overview/"), "keys")


def test_work_that_no_worker_can_do_is_announced(operator):
    agent = Agent()
    agent.call("loser", "slot:7")
    agent.select("winner")
    assert "No worker is alive" in read(operator.get("/overview/"))
    Worker.objects.create(name="worker-9", tools={"reserve": [2, 3]})
    page = operator.get("/overview/")
    assert "No live worker has version 1 of reserve" in read(page)
    assert "reserve v2, v3" in read(page, "workers")


def test_a_restored_ledger_says_that_it_is_paused_until_it_is_resumed(operator):
    ToolControl.objects.create(name="*", paused=True)
    assert "Every tool is paused" in read(operator.get("/overview/"))
    page = operator.post("/overview/tools/", {"tool": "*", "change": "resume"}, follow=True)
    assert "Every tool is paused" not in read(page)
    assert not ToolControl.objects.get().paused


def test_a_cap_and_a_pause_leave_each_other_alone(operator):
    for change in ({"change": "cap", "cap": 3}, {"change": "pause"}, {"change": "cap", "cap": 4}):
        operator.post("/overview/tools/", {"tool": "reserve", **change})
    assert ToolControl.objects.values_list("paused", "cap").get() == (True, 4)
    operator.post("/overview/tools/", {"tool": "reserve", "change": "cap", "cap": ""})
    assert ToolControl.objects.values_list("paused", "cap").get() == (True, None)


@pytest.mark.parametrize("cap", ["0", "-1", "many", "9" * 30])
def test_a_bad_cap_changes_nothing(operator, cap):
    page = operator.post("/overview/tools/", {"tool": "reserve", "change": "cap", "cap": cap}, follow=True)
    assert "the cap is not valid" in read(page)
    assert not ToolControl.objects.exists()


def test_a_viewer_cannot_pause(signed_in):
    assert signed_in("viewer").post("/overview/tools/", {"tool": "*", "change": "pause"}).status_code == 403
    assert not ToolControl.objects.exists()
