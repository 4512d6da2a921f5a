import pytest
from django.conf import settings
from django.core.exceptions import ValidationError

from effects.models import Escalation
from escalations.models.webhooks import Delivery, Endpoint
from escalations.webhooks import alerts, endpoints
from tests.webhooks import runs
from tests.webhooks.worker import deliver, deliver_later

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def channel(inbox):
    return endpoints.add_alerts(f"json://127.0.0.1:{inbox.server_port}/s3cret")


def alerts_after_gathering(inbox):
    deliver()
    deliver_later()
    return [request.json() for request in inbox.requests]


def test_an_alert_links_to_its_case_and_holds_no_arguments(channel, inbox):
    runs.escalated(args={"order": "A-77"})
    [alert] = alerts_after_gathering(inbox)
    link = f"{settings.QUIESCE_PUBLIC_URL}/escalations/{Escalation.objects.get().id}/"
    assert alert["title"] == "Quiesce: 1 case needs a decision"
    assert alert["message"].startswith("issue_refund: ")
    assert alert["message"].endswith(link)
    assert "A-77" not in str(alert)


def test_an_outage_sends_one_alert_however_long_its_cases_keep_coming(channel, inbox):
    for tool in ["issue_refund", "send_text"] * 5:
        runs.escalated(tool)
        deliver()
    alerts_after_gathering(inbox)
    for tool in ["issue_refund", "send_text"]:
        runs.escalated(tool)
        [alert] = alerts_after_gathering(inbox)
    assert alert["title"] == "Quiesce: 10 cases need a decision"
    assert alert["message"].count("(5 cases)") == 2
    assert Delivery.objects.count() == 1


def test_trouble_with_another_tool_is_news(channel, inbox):
    runs.escalated("issue_refund")
    alerts_after_gathering(inbox)
    runs.escalated("send_text")
    _, second = alerts_after_gathering(inbox)
    assert "send_text" in second["message"]
    assert "issue_refund" not in second["message"]


def test_the_same_trouble_is_news_again_once_its_cases_were_closed(channel, inbox):
    run = runs.escalated()
    alerts_after_gathering(inbox)
    runs.decide(run)
    runs.escalated()
    assert len(alerts_after_gathering(inbox)) == 2


def test_an_outage_that_goes_on_is_alerted_again_later(channel, inbox, monkeypatch):
    runs.escalated()
    alerts_after_gathering(inbox)
    monkeypatch.setattr(alerts, "REMIND_SECONDS", 0)
    runs.escalated()
    assert "(2 cases)" in alerts_after_gathering(inbox)[1]["message"]


def test_a_case_that_closes_at_once_wakes_nobody(channel, inbox):
    runs.reported()
    assert alerts_after_gathering(inbox) == []


def test_an_alert_is_retried_until_the_service_takes_it(channel, inbox):
    inbox.status = 500
    runs.escalated()
    alerts_after_gathering(inbox)
    assert Endpoint.objects.get().state == "failing"
    inbox.status = 200
    first, second = alerts_after_gathering(inbox)
    assert (first, Delivery.objects.get().status) == (second, "delivered")


def test_the_url_is_neither_stored_nor_shown_in_the_clear(channel, inbox, admin, caplog):
    inbox.status = 500
    runs.escalated()
    alerts_after_gathering(inbox)
    paths = ["", f"{channel.pk}/", f"{channel.pk}/deliveries/{Delivery.objects.get().pk}/"]
    pages = [admin.get(f"/webhooks/{path}").text for path in paths]
    assert all("JSON" in page for page in pages)
    assert "s3cret" not in str([pages, list(Endpoint.objects.values()), caplog.text])


def test_a_url_that_apprise_does_not_know_is_refused():
    with pytest.raises(ValidationError, match="Apprise"):
        endpoints.add_alerts("pigeon://roof")
