"""The queue and the pages of a case, on a ledger filled with played runs."""

import json
import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from benchmarks.fill import fill
from effects import tokens
from effects.core.words import Action, Cause
from effects.models import Effect, Escalation, Lease, Run, Tool, ToolControl, Worker
from escalations import decisions
from escalations.cases.comparison import compare
from escalations.models.decisions import Decision, Immutable
from escalations.queue import queries
from escalations.templatetags.ui import call
from tests.support import ROOT

HTMX = {"HX-Request": "true"}


@pytest.fixture
def client(signed_in):
    fill(0, 8)
    return signed_in()


def oldest(cause):
    return Escalation.objects.filter(cause=cause, status="open").earliest("opened_at")


def rows(client, **query):
    response = client.get("/escalations/", query)
    assert response.status_code == 200
    return response.context["rows"]


def found(client, **query):
    return {row.case.id for row in rows(client, **query)}


def decide(client, case, action, **fields):
    return client.post(f"/escalations/{case.id}/decide/", {"action": action, "revision": case.revision, **fields})


def test_the_queue_groups_by_cause_and_tool_most_urgent_first(client):
    assert [(row.case.cause, row.count) for row in rows(client)] == [
        ("unknown", 2),
        ("irreversible", 2),
        ("rejected", 2),
        ("changed", 2),
    ]
    assert rows(client)[0].opened_at == oldest("unknown").opened_at


def test_each_filter_narrows_the_queue(client):
    mine = oldest("changed")
    client.post(f"/escalations/{mine.id}/claim/")
    assert [row.case.cause for row in rows(client, cause="rejected")] == ["rejected"]
    assert [row.case.tool for row in rows(client, tool="text_courier")] == ["text_courier"]
    assert [row.case.scope for row in rows(client, scope="acme")] == ["acme"]
    assert found(client, assignee="operator") == {mine.id}
    assert sum(row.count for row in rows(client, assignee=queries.NOBODY)) == 7


def test_a_search_finds_a_case_by_key_run_or_argument(client):
    case = oldest("irreversible")
    order = json.loads(case.effect.args)["order"]
    for text in (case.effect.keys[0], case.run_id, case.id, order.upper(), f"{order}:ref"):
        assert found(client, q=text) == {case.id}, text
    assert len(found(client, q="late deliv")) == 2
    assert found(client, q="%") == set()


def test_a_search_says_when_it_left_older_cases_unread(client, monkeypatch):
    monkeypatch.setattr(queries, "SEARCHED_IN_PART", 2)
    case = oldest("irreversible")
    key = case.effect.keys[0]
    assert found(client, q=key) == found(client, q=key[:-2], deep=1) == {case.id}
    assert "Search inside every case" in client.get("/escalations/", {"q": key[:-2]}).text


@pytest.mark.parametrize("query", [{"cause": "x"}, {"q": "\0"}, {"start": "-1"}, {"q": "a", "after": "nan_x"}])
def test_a_mistaken_address_is_explained(client, query):
    response = client.get("/escalations/", query)
    assert (response.status_code, "has a mistake" in response.text) == (400, True)


def test_a_poll_gets_no_content_until_something_changes(client):
    case = oldest("changed")
    pages = ["/escalations/?cause=changed&tool=reserve_slot", f"/escalations/{case.id}/"]
    polls = [re.search(r'hx-get="([^"]*version=[^"]*)', client.get(url).text)[1].replace("&amp;", "&") for url in pages]
    assert [client.get(url, headers=HTMX).status_code for url in polls] == [204, 204]
    client.post(f"/escalations/{case.id}/claim/")
    assert [client.get(url, headers=HTMX).status_code for url in polls] == [200, 200]


@pytest.mark.parametrize(
    ("cause", "recommended"),
    [
        ("irreversible", "Approve the corrective"),
        ("changed", "Report and fail the request"),
        ("rejected", "Retry the call"),
        ("unknown", "Find out whether it happened"),
    ],
)
def test_a_case_recommends_one_action_and_has_a_page_for_each_other(client, cause, recommended):
    response = client.get(f"/escalations/{oldest(cause).id}/")
    links = re.findall(r'href="(/escalations/[^"]+/(?:decide|corrective)/[^"]*)', response.text)
    assert response.context["page"].advice.title == recommended
    assert {client.get(link).status_code for link in links} == {200}


def test_every_cause_has_its_own_sentence_and_its_section_in_the_guide(client):
    case, guide = oldest("changed"), (ROOT / "docs/operators.md").read_text()
    headlines = set()
    for cause in Cause:
        Escalation.objects.filter(id=case.id).update(cause=cause)
        page = client.get(f"/escalations/{case.id}/").context["page"]
        headlines.add(page.headline)
        assert f"### {page.cause} (`{cause}`)" in guide
    assert len(headlines) == len(Cause)


def test_a_lost_call_is_set_beside_the_winners_on_the_same_key(client):
    rows = client.get(f"/escalations/{oldest('irreversible').id}/").context["page"].rivalry.rows
    assert [(row.field, row.left, row.right) for row in rows if row.differs] == [("cents", "12000", "1500")]


def test_a_rejected_call_is_shown_with_what_the_winner_already_got(client):
    page = client.get(f"/escalations/{oldest('rejected').id}/").context["page"]
    assert [(made.tool, made.fate) for made in page.elsewhere] == [("reserve_slot", "kept"), ("hold_stock", "kept")]


def test_a_call_that_may_still_land_offers_nothing_that_would_be_refused(client):
    case = oldest("unknown")
    Effect.objects.filter(id=case.effect_id).update(settles_at=4e9)
    text = client.get(f"/escalations/{case.id}/").text
    assert ("Wait: it may still land" in text, "/decide/" in text) == (True, False)


def test_a_call_shows_markup_and_hidden_characters_as_text():
    shown = call("pay", {"to": "<i>1\u202e23\u200b</i>", "cents": 10**30}, 0)
    assert unescape(strip_tags(shown)) == f'pay(to="<i>1\\u202e23\\u200b</i>", cents={10**30})'
    assert strip_tags(call("ping", {})) == "ping()"


def test_a_case_names_the_runs_that_wait_for_its_keys(client):
    case, waiter = oldest("changed"), oldest("rejected").run
    held = Lease.objects.get(run=case.run, key=case.effect.keys[0])
    held.run, held.status, held.queued_at = waiter, "awaited", 1.0
    held.save(force_insert=True)
    response = client.get(f"/escalations/{case.id}/")
    assert response.context["page"].held_up == "the winner's commit and 1 other run"
    assert f"/runs/{waiter.id}/" in response.text


def test_a_case_says_why_no_worker_takes_its_step(client):
    case = oldest("rejected")
    decide(client, case, "retry")
    assert "no live worker has version 1" in client.get(f"/escalations/{case.id}/").text
    Worker.objects.create(name="one", tools={case.tool: [1]})
    ToolControl.objects.create(name=case.tool, paused=True)
    assert "is paused" in client.get(f"/escalations/{case.id}/").text


def test_a_viewer_is_offered_nothing_and_can_decide_nothing(client, signed_in):
    case, viewer = oldest("irreversible"), signed_in("viewer")
    assert "/decide/" not in viewer.get(f"/escalations/{case.id}/").text
    assert decide(viewer, case, "approve").status_code == 403
    assert viewer.post("/escalations/bulk/approve/", {"case": f"{case.id}:{case.revision}"}).status_code == 403
    assert Escalation.objects.get(id=case.id).revision == case.revision


def test_a_refused_decision_keeps_what_was_typed(client):
    case = oldest("unknown")
    Effect.objects.filter(id=case.effect_id).update(settles_at=4e9)
    response = decide(client, case, "never_happened", note="I rang the courier")
    assert response.status_code == 422
    assert "may still land" in response.text
    assert "I rang the courier" in response.text
    assert not Decision.objects.exists()


def test_a_decision_cannot_be_edited_or_deleted(client):
    decide(client, oldest("changed"), "report", note="As found")
    made = Decision.objects.get()
    made.note = "Rewritten"
    for change in (made.save, made.delete, Decision.objects.all().delete, lambda: Decision.objects.update(note="")):
        with pytest.raises(Immutable):
            change()
    assert (Decision.objects.get().by, Decision.objects.get().note) == ("operator", "As found")


@pytest.mark.django_db(transaction=True)
def test_a_decision_whose_record_cannot_be_written_changes_nothing(monkeypatch):
    fill(0, 2)
    case = oldest("changed")
    monkeypatch.setattr(Decision.objects, "bulk_create", lambda records: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        decisions.decide(decisions.Choice(case.id, case.revision, Action.REPORT), by="ada")
    assert (oldest("changed").revision, Run.objects.get(id=case.run_id).status) == (case.revision, "escalated")


def test_a_bulk_decision_goes_on_page_by_page(client, monkeypatch):
    monkeypatch.setattr(decisions, "BULK_LIMIT", 1)
    url = "/escalations/bulk/retry/?cause=rejected"
    while url != "/escalations/":
        fields = dict(re.findall(r'name="(case|after)" value="([^"]*)"', client.get(url).text))
        url = client.post(url, fields).url
    assert sorted(Decision.objects.values_list("escalation", flat=True)) == sorted(
        Escalation.objects.filter(cause="rejected").values_list("id", flat=True)
    )


def test_a_secret_typed_into_a_form_that_fails_must_be_typed_again(client):
    case = oldest("irreversible")
    schema = {"properties": {"cents": {"type": "integer"}, "card": {"type": "string"}}, "required": ["cents", "card"]}
    Tool.objects.create(name="debit", version=1, parameters=json.dumps(schema), redact=["card"], traits={})
    typed = {"action": "approve", "revision": case.revision, "arg-cents": "x", "arg-card": "4242-9911"}
    response = client.post(f"/escalations/{case.id}/corrective/?tool=debit", typed)
    assert "Type it again" in response.text
    assert "4242-9911" not in response.text


def test_the_number_of_queries_does_not_grow_with_the_queue(client):
    case = oldest("changed")
    headers = {"Authorization": f"Bearer {tokens.create('reader', 'viewer')}"}
    urls = [
        "/escalations/",
        "/escalations/?cause=changed&tool=reserve_slot",
        "/escalations/?q=guest",
        "/escalations/bulk/report/",
        f"/escalations/{case.id}/",
        "/api/v1/escalations",
        f"/api/v1/escalations/{case.id}",
    ]

    def count(url):
        with CaptureQueriesContext(connection) as made:
            assert client.get(url, headers=headers).status_code == 200
        return len(made)

    few = [min(count(url), count(url)) for url in urls]
    fill(0, 120)
    assert [min(count(url), count(url)) for url in urls] == few


def test_a_difference_is_shown_however_long_or_many_the_values():
    same = {f"field{number}": number for number in range(100)}
    first, *rest = compare(same | {"text": "a" * 9000 + "OLD"}, same | {"text": "a" * 9000 + "NEW"}).rows
    assert (first.differs, first.left[-4:], first.right[-4:]) == (True, 'OLD"', 'NEW"')
    assert not any(row.differs for row in rest)
    assert compare({"paid": 1}, {"paid": True}).rows[0].differs
