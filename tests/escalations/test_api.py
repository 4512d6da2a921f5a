"""Deciding through the API, judged by what reaches the world."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.escalations import tools, world
from tests.escalations.desk import CARD, opened
from tests.support import eventually

MASK = "[redacted]"


@pytest.fixture(scope="module")
def desk(start_module_stack, tmp_path_factory):
    with opened(start_module_stack, tmp_path_factory.mktemp("world")) as desk:
        yield desk


@pytest.fixture(scope="module")
def colleague(desk):
    return desk.stack.new_token("operator")


def listed(desk, query, token=None):
    response = desk.stack.get(f"/api/v1/escalations?{query}", token)
    assert response.status == 200, response.data
    return [case["id"] for case in response.json()["escalations"]]


def test_an_approved_corrective_runs_before_the_winner_commits(desk):
    case = desk.stray_refund()
    assert world.calls("notify", user=case.name) == []
    assert case.decide("approve").status == 200
    case.wait_for_run("corrected")
    assert world.calls("charge", order=case.name, cents=12000, card=CARD)
    assert len(world.calls("notify", user=case.name)) == 1


def test_eight_simultaneous_approvals_make_one_call(desk):
    case = desk.stray_refund()
    body = {"action": "approve", "revision": case.read()["revision"]}
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: desk.stack.post(f"{case.path}/decisions", body).status, range(8)))
    case.wait_for_run("corrected")
    assert statuses == [200] + [409] * 7
    assert len(world.calls("charge", order=case.name)) == 1
    assert len(case.read()["decisions"]) == 1


def test_a_decision_records_who_why_and_what_they_saw(desk):
    case = desk.stray_refund()
    before = case.read()
    after = case.decide("reject", note="Let them keep it").json()
    [decision] = after["decisions"]
    assert (after["status"], after["corrective"]) == ("open", None)
    assert after["revision"] > before["revision"] == decision["revision"]
    assert decision["by"].startswith("token:operator-")
    assert decision["note"] == "Let them keep it"
    assert decision["saw"]["corrective"] == before["corrective"]
    assert decision["saw"]["effect"]["args"] == {"order": case.name, "cents": 12000, "card": MASK}


def test_an_approval_of_a_corrective_that_was_edited_since_is_void(desk, colleague):
    case = desk.stray_refund()
    seen = case.read()
    edited = seen["corrective"] | {"args": seen["corrective"]["args"] | {"cents": 99999}}
    assert case.decide("propose", colleague, corrective=edited).status == 200
    assert case.decide("approve", revision=seen["revision"]).status == 409
    assert [decision["action"] for decision in case.read()["decisions"]] == ["propose"]
    assert world.calls("charge", order=case.name) == []


def test_an_edit_keeps_redacted_values_without_ever_showing_them(desk):
    case = desk.stray_refund()
    args = case.read()["corrective"]["args"] | {"cents": 500, "memo": f"Partly back to {MASK}"}
    assert case.decide("approve", corrective={"tool": "charge", "args": args}).status == 200
    case.wait_for_run("corrected")
    expected = {"order": case.name, "cents": 500, "card": CARD, "memo": f"Partly back to {CARD}"}
    assert world.calls("charge", order=case.name) == [expected]
    assert CARD not in json.dumps([case.read(), desk.stack.get(f"/api/v1/runs/{case.run_id}").json()])
    assert CARD not in desk.stack.logs()


def test_a_failed_corrective_returns_to_the_queue_and_can_be_approved_again(desk):
    case = desk.stray_refund()
    with world.outage("charge"):
        case.decide("approve")
        case.wait_for(cause="corrective_failed", status="open")
    assert "charge is down" in case.read()["effect"]["error"]
    assert case.decide("approve").status == 200
    case.wait_for_run("corrected")
    assert len(world.calls("charge", order=case.name)) == 1


def test_the_strays_tool_can_require_a_second_approver(desk, colleague):
    case = desk.stray(lambda name: tools.pay_out(name), lambda name: None)
    eventually(lambda: case.read()["corrective"])
    first = case.decide("approve").json()
    again = case.decide("approve", corrective=first["corrective"])
    assert (len(first["approvers"]), "approve" in first["actions"]) == (1, True)
    assert "second approver" in again.json()["message"]
    assert case.decide("approve", colleague, corrective=first["corrective"]).status == 200
    case.wait_for_run("corrected")
    assert len(world.calls("notify", user=case.name)) == 1


def test_the_correctives_tool_can_require_one_too_and_an_edit_voids_the_first(desk, colleague):
    case = desk.stray_refund()
    args = {"order": case.name, "amount": "120.10", "on": "2030-01-31"}
    first = case.decide("approve", corrective={"tool": "wire", "args": args}).json()
    edited = case.decide("approve", colleague, corrective={"tool": "wire", "args": args | {"amount": "1.10"}}).json()
    assert len(first["approvers"]) == len(edited["approvers"]) == 1
    assert first["approvers"] != edited["approvers"]
    case.decide("approve")
    case.wait_for_run("corrected")
    assert [call["amount"] for call in world.calls("wire", order=case.name)] == ["1.10"]


def test_bad_decisions_are_refused_by_name_and_change_nothing(desk):
    case = desk.stray_refund()
    before = case.read()
    charge = before["corrective"]["args"]
    for action, fields, named in [
        ("retry", {}, "does not apply"),
        ("explode", {}, "action"),
        ("report", {"note": "x" * 4001}, "4000"),
        ("report", {"corrective": before["corrective"]}, "takes no corrective"),
        ("approve", {"corective": {}}, "corective"),
        ("approve", {"corrective": {"tool": "nothing", "args": {}}}, "nothing"),
        ("approve", {"corrective": {"tool": "charge", "args": charge | {"cents": "many"}}}, "cents"),
        ("approve", {"corrective": {"tool": "charge", "args": charge | {"cents": float("nan")}}}, "JSON"),
        ("approve", {"corrective": {"tool": "charge", "args": {"card": MASK}}}, "required"),
        ("approve", {"corrective": {"tool": "notify", "args": {"user": "me", "text": MASK}}}, "hidden value"),
    ]:
        response = case.decide(action, **fields)
        assert response.status == (409 if action == "retry" else 422), (action, fields, response.data)
        assert named in response.data.decode()
        assert CARD not in response.data.decode()
    assert case.read() == before


def test_reporting_fails_the_request_and_committing_is_a_separate_choice(desk):
    reported, committed = desk.changed_booking(), desk.changed_booking()
    reported.decide("report")
    committed.decide("commit")
    for case in (reported, committed):
        case.wait_for_run("partial")
        assert world.booking(case.name)["guest"] == "Edsger"
    assert world.booking(f"{reported.name}-late") is None
    assert world.booking(f"{committed.name}-late")["guest"] == "Alan"


def test_a_check_closes_a_case_on_evidence(desk):
    case = desk.changed_booking()
    world.free(case.name)
    case.decide("check")
    case.wait_for_run("committed")
    assert case.read()["resolution"] == "absent"


def test_nobody_resolves_a_call_that_may_still_land(desk):
    flying, settled = desk.stray(tools.send_pigeon), desk.stray(tools.text_courier)
    assert "may still land" in flying.decide("never_happened").json()["message"]
    assert flying.read()["decisions"] == []
    assert "may still land" in flying.decide("report").json()["message"]
    settled.outlast_settle_window()
    assert settled.decide("never_happened").status == 200
    settled.wait_for_run("committed")


def test_a_call_that_a_person_saw_happen_needs_answering_in_turn(desk):
    case = desk.stray(tools.text_courier)
    case.outlast_settle_window()
    after = case.decide("happened").json()
    assert (after["status"], after["cause"], after["effect"]["outcome"]) == ("open", "irreversible", "issued_ok")
    assert world.calls("notify", user=case.name) == []
    case.decide("fixed")
    case.wait_for_run("committed")
    assert len(world.calls("notify", user=case.name)) == 1


def test_a_retry_that_fails_leaves_the_case_open(desk):
    [case] = desk.rejected_notifications()
    with world.outage("notify"):
        assert case.decide("retry").json()["status"] == "open"
        case.wait_for(working=False)
    assert (case.read()["status"], world.calls("notify", user=case.name)) == ("open", [])
    case.decide("retry")
    case.wait_for(status="resolved", resolution="kept")
    assert len(world.calls("notify", user=case.name)) == 1


def test_a_refused_undo_stays_refused_until_a_person_retries_it(desk):
    with world.outage("free"):
        case = desk.stray(lambda name: tools.reserve(name, "Alan")).wait_for(cause="refused")
    case.decide("check")
    case.wait_for(working=False)
    assert (case.read()["effect"]["finding"], world.booking(case.name)["guest"]) == ("present", "Alan")
    case.decide("retry")
    case.wait_for_run("committed")
    assert world.booking(case.name) is None


def test_reporting_after_the_commit_undoes_nothing_and_lists_what_stands(desk):
    [case] = desk.rejected_notifications()
    with desk.ledger.run("rebook") as later:
        with (only := later.branch("only")):
            tools.reserve(case.name, "Edsger")
        later.select(only)
    assert later.wait(timeout=60).status == "committed"
    case.decide("report")
    case.wait_for_run("partial")
    report = desk.stack.get(f"/api/v1/runs/{case.run_id}/report").json()
    assert [left["args"] for left in report["leftovers"]] == [{"slot": case.name, "guest": "Barbara"}]
    assert (world.booking(case.name)["guest"], world.calls("notify", user=case.name)) == ("Edsger", [])


def test_reporting_a_stray_lets_a_run_that_waits_for_its_key_go_on(desk):
    case = desk.stray_refund()
    with desk.ledger.run("second-refund") as waiter:
        with (only := waiter.branch("only")):
            tools.refund(case.name, 1, CARD)
        waiter.select(only)
    assert [call["cents"] for call in world.calls("refund", order=case.name)] == [12000]
    case.decide("report")
    assert waiter.wait(timeout=60).status == "committed"
    assert [call["cents"] for call in world.calls("refund", order=case.name)] == [12000, 1]


def test_each_bulk_decision_is_bound_to_its_own_revision(desk):
    fresh, stale = desk.rejected_notifications(2)
    decisions = [
        {"escalation": fresh.id, "action": "retry", "revision": fresh.read()["revision"]},
        {"escalation": stale.id, "action": "retry", "revision": stale.read()["revision"] - 1},
        {"escalation": "no-such-case", "action": "retry", "revision": 1},
    ]
    results = desk.stack.post("/api/v1/escalations/decisions", {"decisions": decisions}).json()["results"]
    assert [result["error"] for result in results] == [None, "StaleDecision", "NotFound"]
    fresh.wait_for_run("committed")
    assert [len(world.calls("notify", user=case.name)) for case in (fresh, stale)] == [1, 0]


def test_only_an_operators_token_decides(desk):
    case, stack = desk.stray_refund(), desk.stack
    for token, status in ((stack.agent_token, 403), (stack.viewer_token, 403), ("", 401)):
        assert case.decide("approve", token).status == status
        assert stack.post("/api/v1/escalations/decisions", {"decisions": []}, token).status == status
        assert stack.post(f"{case.path}/notes", {"text": "hello"}, token).status == status
        assert stack.request("PUT", f"{case.path}/claim", token).status == status
    assert stack.get(case.path, stack.viewer_token).json()["decisions"] == []


def test_a_scoped_token_sees_and_touches_nothing_of_another_scope(desk):
    own, other, stack = desk.stray_refund(scope="acme"), desk.stray_refund(scope="globex"), desk.stack
    token = stack.new_token("operator", "--scope", "acme")
    in_bulk = {"decisions": [{"escalation": other.id, "action": "approve", "revision": other.read()["revision"]}]}
    assert listed(desk, "", token) == [own.id]
    assert listed(desk, "scope=globex", token) == listed(desk, f"q={other.run_id}", token) == []
    assert stack.get(other.path, token).status == other.decide("approve", token).status == 404
    assert stack.post(f"{other.path}/notes", {"text": "hello"}, token).status == 404
    assert stack.request("PUT", f"{other.path}/claim", token).status == 404
    assert stack.post("/api/v1/escalations/decisions", in_bulk, token).json()["results"][0]["error"] == "NotFound"
    assert other.read()["decisions"] == []
    assert own.decide("approve", token).status == 200


def test_paging_misses_nothing_when_earlier_cases_are_resolved(desk):
    cases = desk.rejected_notifications(3, scope="paged")
    first = desk.stack.get("/api/v1/escalations?scope=paged&limit=2").json()
    seen = [case["id"] for case in first["escalations"]]
    settled = next(case for case in cases if case.id == seen[0])
    settled.decide("skip")
    settled.wait_for(status="resolved")
    assert sorted(seen + listed(desk, f"scope=paged&after={first['next']}")) == sorted(case.id for case in cases)
    assert listed(desk, "scope=paged&status=resolved") == [settled.id]


def test_a_claim_is_taken_over_only_by_naming_its_holder(desk, colleague):
    case, put = desk.changed_booking(), desk.stack.request
    holder = put("PUT", f"{case.path}/claim").json()["assignee"]
    assert put("PUT", f"{case.path}/claim", colleague).json()["assignee"] == holder
    assert put("DELETE", f"{case.path}/claim", colleague).json()["assignee"] == holder
    assert listed(desk, f"assignee={holder}") == [case.id]
    assert put("PUT", f"{case.path}/claim?taking_over_from={holder}", colleague).json()["assignee"] != holder
    assert put("DELETE", f"{case.path}/claim", colleague).json()["assignee"] is None
