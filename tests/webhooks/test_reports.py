import json
import re

import jsonschema
import pytest

from effects import tokens
from effects.core.commands import Report
from effects.core.words import Outcome
from escalations.reports import views
from tests.support import ROOT
from tests.webhooks import runs
from tests.webhooks.worker import deliver

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_report_names_the_leftover_what_the_winner_got_and_who_decided(admin):
    run = runs.opened(labels={"items": "3"})
    runs.call(run, "a", key="order:A-1:refund")
    runs.call(run, "b", "reserve_slot", {"slot": 8}, traits=runs.REVERSIBLE)
    runs.decide(runs.select(run), "commit")
    page = admin.get(f"/runs/{run}/report/").text
    remains, missing, got, decided = re.split("<h2>", page)[1:]
    for fact in ("issue_refund", "4200", "order:A-1:refund", "Its tool has no undo.", "Landed", "ada"):
        assert fact in remains
    assert "Nothing that it asked for is missing" in missing
    assert "reserve_slot" in got
    assert "The customer may keep it." in decided
    assert "items=3" in page


def test_a_report_lists_the_calls_that_the_winner_did_not_get(admin):
    run = runs.opened()
    runs.call(run, "a")
    runs.staged(run, "b", "send_receipt")
    runs.decide(runs.select(run))
    assert "send_receipt" in admin.get(f"/runs/{run}/report/").text.split("What the winner did not get")[1]


def test_a_corrected_run_reports_its_corrective(admin):
    run = runs.corrected()
    page = admin.get(f"/runs/{run}/report/").text
    assert "1 effect could not be undone, and a corrective answered it." in page
    assert "<b>charge</b>" in page
    report = admin.get(f"/runs/{run}/report.json").json()
    jsonschema.validate(report, admin.get("/reports/schema.json").json())
    assert report["leftovers"][0]["corrective"]["outcome"] == "issued_ok"


def test_the_json_is_what_the_webhook_carried_and_fits_the_published_schema(admin, hook, inbox, client):
    run = runs.reported()
    deliver()
    report = admin.get(f"/runs/{run}/report.json").json()
    assert [report] == [message["data"] for message in inbox.messages(inbox.secret, "run.partial_effects")]
    schema = client.get("/reports/schema.json").json()
    jsonschema.validate(report, schema)
    del report["leftovers"][0]["why"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, schema)


def test_the_schema_in_the_docs_is_the_one_that_is_served(client):
    assert json.loads((ROOT / "docs" / "report.schema.json").read_text()) == client.get("/reports/schema.json").json()


def test_a_late_outcome_makes_a_new_version_and_keeps_the_old(admin):
    run, effect = runs.reported_in_silence()
    runs.submit(Report(run, effect, Outcome.ISSUED_OK))
    first, last = (admin.get(f"/runs/{run}/report.json{query}").json() for query in ("?version=1", ""))
    assert (first["version"], first["leftovers"][0]["outcome"]) == (1, "issued_unknown")
    assert (last["version"], last["leftovers"][0]["outcome"]) == (2, "issued_ok")
    assert "version is out of date" in admin.get(f"/runs/{run}/report/?version=1").text
    assert "version is out of date" not in admin.get(f"/runs/{run}/report/").text
    assert admin.get("/reports/").text.count(f"/runs/{run}/report/") == 1


@pytest.mark.parametrize("version", ["0", "2", "-1", "one", "9" * 30])
def test_a_version_that_does_not_exist_is_not_found(admin, version):
    assert admin.get(f"/runs/{runs.reported()}/report/", {"version": version}).status_code == 404


def test_a_run_without_a_report_says_why(admin):
    assert "left nothing behind" in admin.get(f"/runs/{runs.committed()}/report/").text


def test_text_stays_text_and_redacted_values_stay_hidden(admin):
    run = runs.reported(args={"to": "<i>x</i>", "card": "4242-4242"}, redact=["card"], name="<i>y</i>")
    pages = admin.get(f"/runs/{run}/report/").text + admin.get("/reports/").text
    assert "&lt;i&gt;x" in pages
    assert "<i>" not in pages
    assert "4242-4242" not in pages + admin.get(f"/runs/{run}/report.json").text


def test_paging_reaches_every_report_once(admin, monkeypatch):
    monkeypatch.setattr(views, "PAGE", 2)
    made = [runs.reported() for _ in range(5)]
    seen, before = [], ""
    while before is not None:
        page = admin.get("/reports/", {"before": before})
        seen += re.findall(r"/runs/(\w+)/report/", page.text)
        before = page.context["older"]
    assert seen == made[::-1]


def test_a_token_reads_only_the_reports_of_its_scope(client):
    run = runs.reported(scope="acme")

    secrets = {scope: tokens.create(scope, "viewer", scope) for scope in ("acme", "globex")}

    def read(scope, **query):
        return client.get(f"/api/v1/runs/{run}/report", query, headers={"Authorization": f"Bearer {secrets[scope]}"})

    assert read("acme").json()["run_id"] == run
    assert read("globex").status_code == 404
    assert [read("acme", version=version).status_code for version in (0, 1, 2, 10**30)] == [422, 200, 404, 404]
