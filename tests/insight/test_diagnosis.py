import time

import pytest

from effects.models import Clock, Effect, Event, ToolControl, Worker
from escalations.models.webhooks import Endpoint
from escalations.overview.diagnosis import examine
from tests.insight.agent import IRREVERSIBLE, Agent

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def running(db):
    Clock.objects.create(listening_at=time.time() + 3600)
    Worker.objects.create(name="worker", tools={"reserve": [1]})


def lose(**call):
    agent = Agent()
    agent.call("loser", "slot:7", **call)
    agent.select("winner")


def troubles():
    """The tests' own PostgreSQL runs without fsync."""
    return [finding for finding in examine() if finding.level != "ok" and finding.check != "database"]


def test_work_that_has_only_just_come_due_is_no_trouble():
    lose()
    assert troubles() == []


@pytest.mark.parametrize(
    ("mishap", "level", "words"),
    [
        (lambda: Clock.objects.update(listening_at=1), "problem", "No web process"),
        (lambda: Worker.objects.all().delete(), "problem", "None is alive"),
        (lambda: ToolControl.objects.create(name="*", paused=True), "problem", "Every tool is paused"),
        (lambda: lose(tool="retired"), "problem", "waits for version 1 of retired"),
        (lambda: (lose(), Effect.objects.update(due_at=1)), "warning", "A step of reserve has been due"),
        (lambda: lose(traits=IRREVERSIBLE), "warning", "1 open"),
        (lambda: Endpoint.objects.create(url="https://example.com", disabled="Gone"), "warning", "is disabled"),
        (lambda: (Agent(), Event.objects.update(at=1)), "warning", "Charts and counters are"),
    ],
)
def test_each_mishap_is_named(mishap, level, words):
    mishap()
    [finding] = troubles()
    assert finding.level == level
    assert words in finding.message
