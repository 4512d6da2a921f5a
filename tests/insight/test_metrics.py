import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.fill import fill
from effects import tokens
from effects.models import Effect, Escalation, Event
from escalations.models.webhooks import Delivery, Endpoint
from tests.insight.agent import Agent
from tests.support import ROOT

pytestmark = pytest.mark.django_db


def get(client, role="viewer", scope=None):
    return client.get("/metrics", headers={"Authorization": f"Bearer {tokens.create('prometheus', role, scope)}"})


def scrape(client):
    """Each sample's value, by its name and its labels' values."""
    families = text_string_to_metric_families(get(client).content.decode())
    return {(s.name, *(s.labels[name] for name in sorted(s.labels))): s.value for f in families for s in f.samples}


def test_metrics_agree_with_the_ledger(client):
    fill(600, 4)
    endpoint = Endpoint.objects.create(url="https://example.com/hook")
    Delivery.objects.create(endpoint=endpoint, type="ping", due_at=1)
    samples, undone = scrape(client), Effect.objects.filter(fate="undone")
    oldest = Escalation.objects.filter(status="open").earliest("opened_at").opened_at
    assert (
        samples["quiesce_effects_total", "undone", "issued_ok", "hold_stock"]
        == undone.filter(tool="hold_stock").count()
    )
    assert (
        samples["quiesce_budget_refusals_total", "max_effects"] == Event.objects.filter(type="budget.refused").count()
    )
    assert samples["quiesce_open_escalations",] == 4
    assert samples["quiesce_oldest_escalation_age_seconds",] > (Event.objects.latest("at").at - oldest).total_seconds()
    assert samples["quiesce_undo_latency_seconds_bucket", "0.05"] == 0
    assert samples["quiesce_undo_latency_seconds_bucket", "1"] == undone.count()
    assert samples["quiesce_undo_latency_seconds_count",] == undone.count()
    assert samples["quiesce_webhook_backlog", str(endpoint.id)] == 1


def test_a_scrape_sees_a_run_that_has_just_ended_whatever_its_tool_is_called(client):
    agent, tool = Agent(), 'a "tool"\nwith \\ spaces'
    agent.call("a", "slot:7", tool=tool)
    agent.select("a")
    assert scrape(client)["quiesce_effects_total", "kept", "issued_ok", tool] == 1


def test_a_step_that_waits_for_a_worker_has_an_age(client):
    agent = Agent()
    agent.call("loser", "slot:7")
    agent.select("winner")
    samples = scrape(client)
    assert samples["quiesce_oldest_due_step_age_seconds", "reserve"] > 0
    assert (samples["quiesce_runs_under_way", "reconciling"], samples["quiesce_workers",]) == (1, 0)


@pytest.mark.parametrize(("role", "scope"), [("agent", None), ("viewer", "acme"), ("operator", "acme")])
def test_an_agents_or_a_tenants_token_is_refused(client, role, scope):
    assert get(client, role, scope).status_code == 403


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic abc"])
def test_a_missing_or_wrong_token_is_refused(client, header):
    assert client.get("/metrics", headers={"Authorization": header}).status_code == 401


def test_the_alert_rules_and_the_manual_name_real_metrics(client):
    exported = set(re.findall(r"^# TYPE (\w+)", get(client).content.decode(), re.MULTILINE))

    def named_in(path):
        return {name.removesuffix("_bucket") for name in re.findall(r"quiesce_\w+", (ROOT / path).read_text())}

    assert set() < named_in("examples/prometheus-alerts.yml") <= exported
    assert named_in("docs/monitoring.md") == exported
