"""Redacted values reach the shop, and nothing else: no page, answer, log, report, webhook, alert or column."""

import html
import json
import re
import sqlite3
from contextlib import closing
from http import HTTPStatus
from urllib.parse import urljoin, urlsplit

import psycopg
import pytest
import redis
from django.urls import resolve

from effects.core.values import MASK
from effects.server.demo.client import call
from effects.server.demo.shop import Fault
from tests.access import tools
from tests.access.office import CARD, PIN
from tests.support import eventually

TYPED_CARD, POSTED_CARD = "amex3782x2463", "jcb3566x0020"
SECRETS = ("visa4242x9911", str(PIN), tools.RECEIPT, TYPED_CARD, POSTED_CARD)


def leaks(text):
    """Each secret in the text, with what surrounds it."""
    return re.findall(rf"(?s).{{0,80}}(?:{'|'.join(SECRETS)}).{{0,20}}", text) if any(map(text.count, SECRETS)) else []


def guarantee(name):
    tools.guarantee(name, CARD, PIN)


def taken_over(name):
    guarantee(name)
    call("PUT", f"/slots/{name}", {"reference": "front-desk", "note": f"Had {CARD}, {PIN} and {tools.RECEIPT}"})


@pytest.fixture(scope="module")
def cases(office):
    """Every way in which a value travels: results, snapshots, checks, undos, errors, correctives and decisions."""
    office.stack.cli("alert", "add", f"json://127.0.0.1:{office.inbox.server_port}/alerts")
    made = {"undone": office.race(guarantee, lambda name: tools.charge(name, CARD)), "changed": office.race(taken_over)}
    office.shop.suffer(Fault("DELETE", "slots", status=HTTPStatus.PRECONDITION_FAILED))
    made["refused"] = office.race(guarantee)
    office.shop.suffer(Fault("POST", "charges", status=HTTPStatus.PAYMENT_REQUIRED))
    made["rejected"] = office.race(lambda name: None, lambda name: (guarantee(name), tools.charge(name, CARD)))
    office.shop.suffer(Fault("POST", "refunds", status=HTTPStatus.GATEWAY_TIMEOUT, lands="first"))
    made["unknown"] = office.race(lambda name: tools.refund(name, CARD))
    made |= {name: office.stray_refund() for name in ("waiting", "approved", "posted", "typed", "reported")}
    made["changed, reported"] = office.race(taken_over, lambda name: tools.charge(name, CARD))

    office.decide(made["approved"], "approve")
    draft = {"tool": "charge", "args": {"order": made["posted"].name, "card": POSTED_CARD, "memo": POSTED_CARD}}
    office.decide(made["posted"], "approve", corrective=draft | {"reason": f"They gave us {POSTED_CARD}"})
    type_a_corrective(office, made["typed"])
    for name in ("reported", "changed, reported"):
        office.decide(made[name], "report")
        office.wait_for_run(made[name], "partial")
    for name in ("approved", "posted", "typed"):
        office.wait_for_run(made[name], "corrected")
    return made


def type_a_corrective(office, case):
    path = f"/escalations/{case.case_id}/corrective/"
    names = re.findall(r'<(?:input|textarea)[^>]* name="([^"]+)"', office.admin.get(path).text)
    values = {"order": case.name, "card": TYPED_CARD, "memo": ""}
    form = {name: value for name in names for argument, value in values.items() if name.endswith(argument)}
    form |= {"action": "approve", "revision": office.case(case)["revision"]}
    for mistake, status in (({"revision": form["revision"] + 1}, 409), ({"note": "\0"}, 422)):
        again = office.admin.post(path, data=form | mistake)
        assert (again.status_code, leaks(again.text)) == (status, [])
    assert office.admin.post(path, data=form).status_code == 302


def test_the_shop_gets_the_real_values_from_agents_and_workers_alike(office, cases):
    charged = {name: office.shop.records("charges", order=case.name) for name, case in cases.items()}
    cards = {name: [record["card"] for record in records] for name, records in charged.items() if records}
    assert cards == {"undone": [CARD], "approved": [CARD], "posted": [POSTED_CARD], "typed": [TYPED_CARD]}
    assert all(secret in repr(office.shop.log) for secret in SECRETS)


def test_no_page_that_an_admin_can_reach_shows_one(office, cases):
    pages, waiting = {}, ["/escalations/", *(f"/runs/{case.run_id}/" for case in cases.values())]
    while waiting:
        if (path := waiting.pop()) in pages:
            continue
        page = office.admin.get(path)
        assert page.status_code < 500, path
        pages[path] = page.text
        links = (urljoin(path, html.unescape(link)) for link in re.findall(r'(?:href|hx-get)="([^"#]+)', page.text))
        # Filters combine without end, so only a first one is followed.
        waiting += [link for link in links if re.match("/(?!static)", link) and not ("?" in link and "?" in path)]
    assert {path: found for path, text in pages.items() if (found := leaks(text))} == {}
    masked = {resolve(urlsplit(path).path).url_name for path, text in pages.items() if MASK in text}
    assert masked >= {"escalation", "escalation-decision", "run", "effect", "report", "report-json", "delivery"}


def test_no_answer_of_the_api_has_one(office, cases):
    paths = ["/metrics", "/api/v1/escalations", "/api/v1/escalations?status=resolved"]
    for case in cases.values():
        paths += [f"/api/v1/runs/{case.run_id}", f"/api/v1/runs/{case.run_id}/report"]
        paths += [f"/api/v1/escalations/{case.case_id}"] if case.case_id else []
    text = "\n".join(office.operator.get(path).text for path in paths)
    assert MASK in text
    assert leaks(text) == []


@pytest.mark.parametrize("secret", SECRETS)
def test_searching_for_one_finds_nothing(office, cases, secret):
    def found(text):
        query = {"q": text, "deep": "true"}
        answers = [office.admin.get(path, params=query) for path in ("/runs/", "/escalations/")]
        answers.append(office.operator.get("/api/v1/escalations", params=query))
        return [any(case.run_id in answer.text for case in cases.values()) for answer in answers]

    eventually(lambda: found(cases["waiting"].name) == [True] * 3)
    assert found(secret) == [False] * 3


def test_no_webhook_or_alert_has_one(office, cases):
    def reported():
        messages = [request.json() for request in office.inbox.requests if request.path == "/hook"]
        return {message["data"]["run_id"] for message in messages if message["type"] == "run.partial_effects"}

    eventually(lambda: {cases[name].run_id for name in ("reported", "changed, reported")} <= reported())
    eventually(lambda: any(request.path == "/alerts" for request in office.inbox.requests), timeout=120)
    text = "\n".join(request.body.decode() for request in office.inbox.requests)
    assert MASK in text
    assert leaks(text) == []


def test_no_command_prints_one(office, cases):
    shown = [("runs", "--json"), ("show", cases["refused"].run_id), ("show", cases["posted"].run_id, "--json")]
    text = "\n".join(office.stack.cli(*arguments).stdout for arguments in shown)
    assert MASK in text
    assert leaks(text) == []


def test_the_log_names_the_failures_as_json_but_has_none(office, cases):
    records = [json.loads(line) for line in office.stack.logs().splitlines() if line.startswith("{")]
    [rejected] = [record for record in records if record.get("run") == cases["rejected"].run_id]
    assert {"timestamp", "level", "logger", "process", "tool", "effect"} <= rejected.keys()
    assert f"402 Payment Required for {MASK}" in rejected["message"]
    assert leaks(office.stack.logs()) == []


def every_row(stack):
    if url := stack.env["DATABASE_URL"]:
        connection, tables = psycopg.connect(url), "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        connection = sqlite3.connect(stack.data / "ledger.sqlite3")
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with closing(connection):
        names = [name for (name,) in connection.execute(tables).fetchall()]
        return {name: repr(connection.execute(f'SELECT * FROM "{name}"').fetchall()) for name in names}


def test_no_column_of_the_database_has_one(office, cases):
    tables = every_row(office.stack)
    assert MASK in tables["effects_effect"]
    assert {name: found for name, rows in tables.items() if (found := leaks(rows))} == {}


def test_neither_the_data_folder_nor_redis_has_one(office, cases):
    stored = [path.read_bytes() for path in office.stack.data.iterdir() if path.is_file()]
    with redis.Redis.from_url(office.stack.redis_url) as server:
        server.config_set("rdbcompression", "no")
        stored += [key + (server.dump(key) or b"") for key in server.scan_iter()]
    assert leaks(b"".join(stored).decode("latin-1")) == []


def test_a_link_that_could_not_be_spent_stays_out_of_the_log(office):
    link = office.link("viewer")
    assert office.visitor().post(link.removeprefix(office.stack.url)).status_code == 403  # As with cookies blocked.
    assert "CSRF cookie not set" in office.stack.logs()
    assert link.rpartition("/")[2] not in office.stack.logs()
    office.visitor().sign_in(link)
