"""The three incidents through real Redis and a real RQ worker, and `quiesce demo` itself."""

import os
import re
import signal
from pathlib import Path

import pytest
import redis
import rq

from effects import UncompensatedCommitmentError
from effects.server.demo import client, dilemmas, incidents, tools
from effects.server.demo.shop import Shop
from tests.support import Process, eventually, free_port
from tests.support.visitor import Visitor


@pytest.fixture(scope="module")
def shop():
    with Shop() as shop:
        yield shop


@pytest.fixture(scope="module")
def stack(shop, start_module_stack):
    return start_module_stack(tools.__name__, env={client.SHOP_URL: shop.url})


@pytest.fixture
def ledger(shop, stack, monkeypatch):
    monkeypatch.setenv(client.SHOP_URL, shop.url)
    monkeypatch.setenv("QUIESCE_URL", stack.url)
    monkeypatch.setenv("QUIESCE_TOKEN", stack.agent_token)
    return stack.ledger()


def changes(shop, collection, field, **matching):
    return [
        (change.method, change.record[field])
        for change in shop.log
        if change.collection == collection and matching.items() <= change.record.items()
    ]


def test_the_winners_slot_stands_and_the_killed_branchs_is_found_and_undone(shop, ledger):
    assert incidents.slot_protected(shop, ledger) == "committed"
    assert changes(shop, "slots", "guest", id="7") == [
        ("PUT", "Ada, party of 2"),
        ("DELETE", "Ada, party of 2"),
        ("PUT", "Ada, party of 4"),
    ]
    assert changes(shop, "slots", "guest", id="9") == [("PUT", "Ada, party of 3"), ("DELETE", "Ada, party of 3")]
    assert changes(shop, "messages", "text", user="ada") == [("POST", "Slot 7, for four")]


def test_only_the_losers_hold_is_released_and_an_rq_worker_does_it(shop, stack, ledger):
    assert incidents.stock_protected(shop, ledger) == "committed"
    assert changes(shop, "holds", "quantity", sku="LAMP-01") == [("POST", 2), ("POST", 3), ("DELETE", 3)]
    connection = redis.Redis.from_url(stack.redis_url)
    steps = rq.Queue("quiesce", connection=connection)
    eventually(lambda: sum(worker.successful_job_count for worker in rq.Worker.all(queue=steps)))


def test_rollback_refuses_to_orphan_a_hold(shop, ledger):
    with ledger.run("reserve-stock") as run:
        with (branch := run.branch("b")):
            tools.hold_stock("DESK-02", 1)
        with pytest.raises(UncompensatedCommitmentError):
            branch.rollback()
        assert len(shop.records("holds", sku="DESK-02")) == 1
    assert run.wait(timeout=60).status == "aborted"
    assert shop.records("holds", sku="DESK-02") == []


def test_two_branches_that_refund_one_order_cause_one_refund(shop, ledger):
    assert incidents.refund_protected(shop, ledger) == "committed"
    assert changes(shop, "refunds", "cents", order="order-1001") == [("POST", 4900)]


def test_a_different_refund_by_the_winner_is_held_until_a_person_approves_the_corrective(shop, stack, ledger):
    run = dilemmas.DILEMMAS[0].start(shop, ledger)
    assert run.wait(timeout=60).status == "escalated"
    assert changes(shop, "refunds", "cents", order="order-2002") == [("POST", 12000)]
    (case,) = stack.get(f"/api/v1/runs/{run.id}").json()["escalations"]
    decision = {"action": "approve", "revision": case["revision"], "note": "Agreed with the customer"}
    assert stack.post(f"/api/v1/escalations/{case['id']}/decisions", decision).status == 200
    eventually(lambda: stack.get(f"/api/v1/runs/{run.id}").json()["status"] == "corrected")
    made = [(each.collection, each.record["cents"]) for each in shop.log if each.record.get("order") == "order-2002"]
    assert made == [("refunds", 12000), ("charges", 12000), ("refunds", 1500)]


def test_the_demo_ignores_real_ledgers_opens_the_queue_and_cleans_up_on_ctrl_c(tmp_path):
    env = {"DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/real", "QUIESCE_DATA": tmp_path / "real"}
    with Process("demo", log=tmp_path / "log", cwd=tmp_path, env=env) as demo:
        demo.wait_for("once:\n  http")
        link, url = re.search(r"once:\s+((\S+)/sign-in/\S+)", demo.logs()).groups()
        queue = Visitor(url).sign_in(link).get("/escalations/").text
        assert [dilemma.name for dilemma in dilemmas.DILEMMAS if dilemma.name not in queue] == []
        os.killpg(demo.popen.pid, signal.SIGINT)
        assert demo.popen.wait(60) == 0
    assert not re.search("Traceback|WARNING|ERROR", demo.logs())
    assert not Path(re.search(r"ledger in (\S+)\.", demo.logs())[1]).exists()
    assert not (tmp_path / "real").exists()
