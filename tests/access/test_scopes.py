"""To a token with a scope, the runs and escalations of other scopes do not exist."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from effects import Ledger, NotFound, SpeculativeEffectViolation
from effects.core import wire
from effects.core.values import new_id, new_run_id
from tests.access import tools
from tests.access.office import CARD, PIN, filled, routes

OPS = sorted(kind.__name__.lower() for kind in get_args(wire.ClientCommand))
OF_ONE_THING = [route for route in routes() if route.startswith("/api/") and "<" in route]


class Tenant:
    def __init__(self, office, scope):
        self.scope, self.token = scope, office.token("agent", scope)
        self.ledger = Ledger(office.stack.url, self.token)
        self.agent = office.visitor(self.token)
        self.viewer, self.operator = (office.visitor(office.token(role, scope)) for role in ("viewer", "operator"))
        self.waiting, self.reported = (office.stray_refund(token=self.token, scope=scope) for _ in range(2))
        office.decide(self.reported, "report")
        office.wait_for_run(self.reported, "partial")

    def send(self, *commands):
        answer = self.agent.post(wire.PATH, json={"commands": commands})
        assert answer.status_code == 200, answer.text
        return answer.json()["answers"]


@pytest.fixture(scope="module")
def acme(office):
    return Tenant(office, "acme")


@pytest.fixture(scope="module")
def globex(office):
    return Tenant(office, "globex")


def command(op, run, branch, effect):
    """A command that is valid for whoever may use this run."""
    call = {"tool": "t", "version": 1, "traits": {}, "keys": ["k"], "digest": "d", "args": {"json": "{}"}}
    fields = {
        "open": {"name": "again", "scope": "acme"},
        "fork": {"name": "another"},
        "call": {"branch": branch, "id": new_id(run), **call},
        "confirm": {"branch": branch, "effect": effect},
        "withdraw": {"branch": branch, "id": effect},
        "looked": {"branch": branch, "id": new_id(run), "tool": "t", "keys": ["k"], "began_at": 0},
        "snapshot": {"effect": effect, "before": {"json": "1"}},
        "report": {"effect": effect, "outcome": "issued_err"},
        "heartbeat": {"calls": [effect]},
        **{name: {"branch": branch} for name in ("select", "preview", "rollback", "prune")},
        **{name: {} for name in ("abort", "describe", "quiesced", "watch")},
    }
    return {"op": op, "run": run, **fields[op]}


def open_run(tenant):
    """The ids of an open run, its branch, and a call that is still in flight."""
    run = new_run_id()
    opening = {"op": "open", "run": run, "name": f"{tenant.scope}-plans", "scope": tenant.scope}
    branch = tenant.send(opening, {"op": "fork", "run": run, "name": "only"})[1]["branch"]
    call = command("call", run, branch, None) | {"keys": [run], "traits": {"reversible": True, "checkable": True}}
    assert "error" not in tenant.send(call)[0]
    return run, branch, call["id"]


@pytest.mark.parametrize("op", OPS)
def test_no_command_reaches_another_scopes_run(office, acme, globex, op):
    ids = open_run(acme)
    before = office.run(ids[0])
    [answer] = globex.send(command(op, *ids))
    assert answer.get("error") == ("InvalidRequest" if op == "open" else "NotFound")
    assert office.run(ids[0]) == before
    assert acme.send(command(op, *ids))[0].get("error") not in ("NotFound", "InvalidRequest")


@pytest.mark.parametrize("op", OPS)
def test_ones_own_run_is_no_way_to_anothers_branch_or_effect(office, acme, globex, op):
    (their_run, their_branch, their_effect), (run, branch, _) = open_run(acme), open_run(globex)
    before = office.run(their_run)
    answers = globex.send(command(op, run, their_branch, their_effect), command(op, run, branch, their_effect))
    assert office.run(their_run) == before
    assert their_run not in json.dumps(answers).replace(their_branch, "").replace(their_effect, "")


def test_opening_anothers_run_as_ones_own_neither_shows_nor_takes_it(office, acme, globex):
    run, branch, _ = open_run(acme)
    before = office.run(run)
    answers = globex.send(
        {"op": "open", "run": run, "name": "mine", "scope": "globex"},
        {"op": "select", "run": run, "branch": branch},
        {"op": "abort", "run": run},
    )
    assert all("error" in answer for answer in answers)
    assert "acme" not in json.dumps(answers)
    assert office.run(run) == before


def test_requests_that_arrive_together_keep_their_own_scopes(acme, globex):
    describe = {"op": "describe", "run": acme.waiting.run_id}
    with ThreadPoolExecutor(8) as pool:
        errors = list(pool.map(lambda tenant: tenant.send(describe)[0].get("error"), [acme, globex] * 40))
    assert errors == [None, "NotFound"] * 40


@pytest.mark.parametrize("options", [{"scope": "acme"}, {"scope": "acme", "key": "order-1"}, {}], ids=str)
def test_a_run_cannot_be_opened_outside_the_tokens_scope(globex, options):
    with pytest.raises(SpeculativeEffectViolation, match="globex"), globex.ledger.run("elsewhere", **options):
        pytest.fail("The run was opened.")


def test_the_client_finds_no_run_of_another_scope(acme, globex):
    assert acme.ledger.get(acme.waiting.run_id).wait(timeout=60).status == "escalated"
    with pytest.raises(NotFound):
        globex.ledger.get(acme.waiting.run_id)


def test_the_same_keys_in_two_scopes_never_meet(office, acme, globex):
    with (
        acme.ledger.run("book", key="request-1", scope="acme") as first,
        globex.ledger.run("book", key="request-1", scope="globex") as second,
    ):
        for run in (first, second):
            with run.branch("only"):
                assert tools.guarantee("shared-name", CARD, PIN)["reference"].startswith(run.id)
    assert first.id != second.id


@pytest.mark.parametrize("route", OF_ONE_THING)
def test_anothers_run_or_case_is_answered_as_one_that_does_not_exist(office, acme, globex, route):
    theirs = {"run_id": acme.reported.run_id, "case_id": acme.waiting.case_id}
    nobodys = {"run_id": (nothing := new_run_id()), "case_id": f"{nothing}-e1"}
    before = office.case(acme.waiting)
    decision = {"action": "reject", "revision": before["revision"]}
    body = {"text": "Seen"} if route.endswith("/notes") else decision

    def answers(tenant, ids):
        found = []
        for visitor in (tenant.agent, tenant.viewer, tenant.operator):
            for method in ("GET", "POST", "PUT", "DELETE"):
                answer = visitor.request(method, filled(route, **ids), json=body)
                found.append((answer.status_code, answer.text.replace(ids["case_id"], "").replace(ids["run_id"], "")))
        return found

    assert answers(globex, theirs) == answers(globex, nobodys)
    assert office.case(acme.waiting) == before
    assert 200 in dict(answers(acme, theirs))


def test_a_bulk_decision_leaves_out_anothers_case(office, acme, globex):
    cases = [office.stray_refund(token=tenant.token, scope=tenant.scope) for tenant in (acme, globex)]
    each = [{"escalation": c.case_id, "action": "approve", "revision": office.case(c)["revision"]} for c in cases]
    results = globex.operator.post("/api/v1/escalations/decisions", json={"decisions": each}).json()["results"]
    assert [result["error"] for result in results] == ["NotFound", None]
    office.wait_for_run(cases[1], "corrected")
    assert [len(office.shop.records("charges", order=case.name)) for case in cases] == [0, 1]


def test_no_filter_lists_anothers_cases(office, acme, globex):
    def listed(visitor, **filters):
        return {case["id"] for case in visitor.get("/api/v1/escalations", params=filters).json()["escalations"]}

    theirs, waiting = {acme.waiting.case_id, acme.reported.case_id}, acme.waiting
    searches = [{"q": waiting.name}, {"q": waiting.run_id}, {"q": f"order:{waiting.name}:refund", "deep": True}]
    for filters in [{}, {"scope": "acme"}, {"tool": "refund"}, {"status": "resolved"}, *searches]:
        assert listed(office.operator, **filters) & theirs, filters
        assert not listed(globex.viewer, **filters) & theirs, filters
    assert globex.waiting.case_id in listed(globex.viewer)


def test_metrics_count_every_scope_so_they_take_a_token_with_none(office, globex):
    assert [each.get("/metrics").status_code for each in (globex.viewer, globex.operator)] == [403, 403]
    assert office.operator.get("/metrics").status_code == 200


def test_every_other_route_of_the_api_is_tried_above():
    tried = {wire.PATH, "/api/v1/escalations", "/api/v1/escalations/decisions", *OF_ONE_THING}
    assert {route for route in routes() if route.startswith("/api/")} - tried == {"/api/v1/", "/api/v1/openapi.json"}
