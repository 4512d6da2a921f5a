"""The ledger out of reach, and requests or answers lost on the way."""

import asyncio
import math
import threading
import time

import pytest

from effects import Ledger, LedgerUnavailable
from effects.client.channel import Channel
from effects.client.transport import Http
from effects.core.commands import Prune
from effects.server.demo.shop import Fault
from effects.server.demo.tools import look_at_slot, reserve_slot, send_notification, text_courier
from tests.client.diary import win
from tests.client.real_tools import send_invoice
from tests.support import eventually
from tests.support.proxy import Proxy


def op(name):
    return b'"op":"%b"' % name.encode()


@pytest.fixture
def proxy(stack):
    with Proxy(stack.port) as proxy:
        yield proxy


@pytest.fixture
def patient(stack, proxy):
    return Ledger(proxy.url, stack.agent_token, patience=60)


@pytest.fixture
def ledger(stack, proxy):
    """It gives up soon on a connection that fails, but waits for a machine that is only slow."""
    ledger = Ledger(proxy.url, stack.agent_token)
    ledger.channel = Channel(Http(proxy.url, stack.agent_token, timeout=60), patience=0.1)
    return ledger


def recorded(stack, run):
    return [(e["outcome"], e["fate"]) for e in stack.get(f"/api/v1/runs/{run.id}").json()["effects"]]


def test_with_the_ledger_out_of_reach_a_call_is_refused_and_a_read_still_runs(stack, proxy, run, shop):
    with run.branch("a"):
        proxy.drop_request(rb"", math.inf)
        with pytest.raises(LedgerUnavailable, match="Check QUIESCE_URL, and that `quiesce up` is running"):
            reserve_slot(1, "Ada")
        assert look_at_slot(1) is None
        proxy.reset()
        eventually(lambda: proxy.count(op("looked")))
        reserve_slot(1, "Grace")
    run.select("a")
    assert run.wait(60).status == "committed"
    assert [change.record["guest"] for change in shop.log if change.record["id"] == "1"] == ["Grace"]


def test_an_outcome_is_kept_and_sent_when_the_ledger_is_back(stack, proxy, run):
    proxy.drop_request(op("report"), math.inf)
    with run.branch("a"):
        assert text_courier("kept", "Go")["text"] == "Go"
    assert recorded(stack, run) == [("issued_unknown", "standing")]
    proxy.reset()
    eventually(lambda: recorded(stack, run) == [("issued_ok", "standing")])
    run.select("a")
    assert run.wait(60).status == "committed"


def test_a_process_that_ends_with_an_outcome_unsent_says_so(stack, proxy, another_process):
    proxy.drop_request(op("report"), math.inf)
    work = """
        with Ledger(sys.argv[1], patience=5).branch(sys.argv[2]):
            reserve_slot(4, "Ada")
    """
    with stack.ledger().run("test") as run:
        assert "The ledger was not told" in another_process(work, proxy.url, run.branch().id).stderr
    assert recorded(stack, run) == [("issued_unknown", "stray")]


@pytest.mark.parametrize("lost", ["drop_request", "drop_answer"])
@pytest.mark.parametrize("command", ["open", "fork", "call", "report", "confirm", "select", "watch"])
def test_a_loss_is_made_good_unseen_and_nothing_happens_twice(proxy, patient, shop, lost, command):
    rule, name = getattr(proxy, lost)(op(command), 2), f"{lost}-{command}"
    result = win(patient, lambda: (text_courier(name, "Go"), send_notification(name, "Gone")))
    assert (rule.hits, result.status) == (2, "committed")
    assert len(shop.records("texts", order=name)) == len(shop.records("messages", user=name)) == 1


@pytest.mark.parametrize("tool", [send_notification, text_courier], ids=["staged", "eager"])
def test_a_call_whose_answers_were_all_lost_is_never_made_though_its_branch_wins(stack, proxy, run, shop, tool):
    before = len(shop.log)
    with run.branch("a"):
        proxy.drop_answer(op("call"), math.inf)
        with pytest.raises(LedgerUnavailable):
            tool("unheard", "Hello")
    run.select("a")
    assert run.wait(60).status == "committed"
    assert recorded(stack, run) == [("not_issued", "withdrawn")]
    assert len(shop.log) == before


def test_a_run_that_is_left_during_an_outage_is_aborted_afterwards(proxy, ledger, shop):
    with ledger.run("test") as run, run.branch():
        reserve_slot(2, "Ada")
        proxy.drop_request(rb"", math.inf)
    with pytest.raises(TimeoutError, match="cannot be reached"):
        run.wait(0.2)
    proxy.reset()
    assert run.wait(60).reason == "its client left without a winner"
    assert shop.records("slots", id="2") == []


def test_patience_is_spent_once_on_an_outage_and_not_again_on_leaving_each_block(proxy, ledger, run):
    with run.branch() as branch:
        proxy.drop_request(rb"", math.inf)
        with pytest.raises(LedgerUnavailable):
            reserve_slot(5, "Ada")
        now = time.monotonic()
        assert ledger.channel.ask(Prune(run.id, branch.address), kept=True).deadline < now + 0.1
        proxy.reset()


def test_after_a_select_that_was_not_answered_wait_tells_what_happened(proxy, ledger):
    with ledger.run("test") as run:
        proxy.drop_answer(op("select"), math.inf)
        with pytest.raises(LedgerUnavailable):
            run.select(run.branch("a"))
    assert run.wait(60).winner == "a"


def test_waiting_for_the_ledger_does_not_block_the_loop_and_a_cancelled_call_is_withdrawn(stack, proxy, patient, shop):
    held, release = threading.Event(), threading.Event()
    proxy.before(op("call"), lambda: (held.set(), release.wait(60)))

    async def main():
        async with patient.run("test") as run, run.branch("a"):
            calling = asyncio.create_task(send_invoice({"total": 1, "due": 0}))
            await asyncio.to_thread(held.wait, 60)
            assert calling.cancel()
            await asyncio.wait([calling])
            release.set()
            await run.aselect("a")
        return run, await run.await_result(60)

    run, result = asyncio.run(main())
    assert (result.status, recorded(stack, run)) == ("committed", [("not_issued", "withdrawn")])


def test_a_call_in_flight_while_the_ledger_restarts_is_recorded_and_undone(stack, shop):
    ledger = Ledger(stack.url, stack.agent_token, patience=120)
    slow = shop.suffer(Fault("PUT", "slots", delay=120, lands="last"))

    def crash():
        slow.reached.wait(60)
        stack.signal("web")
        slow.release.set()

    threading.Thread(target=crash).start()
    with ledger.run("test") as run, run.branch():
        reserve_slot(3, "Ada")
    assert run.wait(120).status == "aborted"
    assert recorded(stack, run) == [("issued_ok", "undone")]
    assert shop.records("slots", id="3") == []
