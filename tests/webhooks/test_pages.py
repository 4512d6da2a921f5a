import re

import pytest

from escalations.models.webhooks import Delivery, Endpoint
from escalations.webhooks import endpoints, views
from tests.webhooks import runs
from tests.webhooks.worker import deliver

pytestmark = pytest.mark.django_db(transaction=True)


def act(admin, endpoint, action):
    return admin.post(f"/webhooks/{endpoint.pk}/actions/", {"action": action}, follow=True)


def secret_on(page):
    return re.search(r"whsec_[\w+/=]+", page.text)[0]


def test_an_added_endpoint_shows_its_secret_once_and_can_be_pinged(admin, inbox):
    form = {"url": inbox.url, "events": ["run.finished"], "allow_private": "on"}
    secret = secret_on(admin.post("/webhooks/new/", form))
    endpoint = Endpoint.objects.get()
    page = act(admin, endpoint, "ping")
    deliver()
    assert [message["type"] for message in inbox.messages(secret)] == ["ping"]
    assert "It answered 200." in admin.get(page.request["PATH_INFO"]).text
    assert "whsec_" not in admin.get(f"/webhooks/{endpoint.pk}/").text


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({}, "127.0.0.1 is a private address"),
        ({"url": "javascript:alert(1)"}, "must look like https://"),
        ({"events": []}, "at least one event"),
    ],
)
def test_a_mistake_in_the_form_is_named(admin, inbox, changes, complaint):
    page = admin.post("/webhooks/new/", {"url": inbox.url, "events": ["run.finished"]} | changes)
    assert (page.status_code, complaint in page.text, Endpoint.objects.count()) == (422, True, 0)


def test_editing_changes_the_url_and_the_events(admin, hook, inbox):
    form = {"url": f"{inbox.url}/2", "events": ["escalation.opened"], "allow_private": "on"}
    admin.post(f"/webhooks/{hook.pk}/edit/", form)
    runs.reported()
    deliver()
    assert [(request.path, request.json()["type"]) for request in inbox.requests] == [("/hook/2", "escalation.opened")]


def test_each_attempt_is_shown_with_its_answer_as_text(admin, hook, inbox):
    inbox.status, inbox.body = 500, b"<script>alert(1)</script>"
    runs.committed()
    deliver()
    path = f"/webhooks/{hook.pk}/deliveries/{Delivery.objects.get().pk}/"
    inbox.status, inbox.body = 200, b""
    admin.post(path)
    deliver()
    page = admin.get(path).text
    assert re.findall(r"It answered (\d+)", page) == ["200", "500"]
    assert "&lt;script&gt;alert(1)" in page
    assert inbox.requests[0].headers["webhook-id"] in page


def test_rotating_shows_a_secret_that_verifies(admin, hook, inbox):
    secret = secret_on(act(admin, hook, "rotate"))
    runs.committed()
    deliver()
    assert secret != inbox.secret
    assert len(inbox.messages(secret)) == 1


def test_discarded_messages_are_not_sent_when_the_endpoint_is_enabled(admin, hook, inbox):
    assert "grace disabled it" in act(admin, hook, "disable").text
    runs.committed()
    deliver()
    act(admin, hook, "discard")
    act(admin, hook, "enable")
    run = runs.committed()
    deliver()
    assert [message["data"]["run_id"] for message in inbox.messages(inbox.secret)] == [run]


def test_paging_reaches_every_delivery_once(admin, hook, monkeypatch):
    monkeypatch.setattr(views, "PAGE", 2)
    sent = [endpoints.ping(hook).pk for _ in range(5)]
    seen, before = [], ""
    while before is not None:
        page = admin.get(f"/webhooks/{hook.pk}/", {"before": before, "status": "pending"})
        seen += map(int, re.findall(r"deliveries/(\d+)/", page.text))
        before = page.context["older"]
    assert seen == sent[::-1]


def test_removing_the_last_endpoint_leaves_a_page_that_says_what_to_do(admin, hook):
    assert "No endpoints yet" in act(admin, hook, "remove").text
