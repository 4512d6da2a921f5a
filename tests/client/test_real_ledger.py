"""The client against `quiesce up`, where the worker is another process."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import TracerProvider

from effects import Ledger, LedgerUnavailable, current_effect, effect
from effects.server.demo.client import call
from effects.server.demo.tools import check_slot, free_slot, hold_stock, reserve_slot, send_notification
from tests.client import real_tools
from tests.client.diary import lose, win
from tests.client.real_tools import Invoice
from tests.support import eventually

DUE = datetime(2030, 1, 7, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def ledger(stack):
    return stack.ledger()


def guest_in(shop, slot):
    return next((booking["guest"] for booking in shop.records("slots", id=str(slot))), None)


def test_a_run_is_stored_once_entered_and_ends_with_only_the_winners_effects(stack, ledger, shop):
    with ledger.run("book-table", labels={"customer": 42}) as run:
        stored = stack.get(f"/api/v1/runs/{run.id}").json()
        assert (stored["status"], stored["labels"]) == ("open", {"customer": "42"})
        with run.branch("a"):
            reserve_slot(7, "Ada")
        with run.branch("b") as b:
            reserve_slot(8, "Ada")
            send_notification("ada", "Table 8 is yours")
        run.select(b)
    result = run.wait(60)
    assert (result.status, result.winner, result.url) == ("committed", "b", f"{stack.url}/runs/{run.id}/")
    assert (guest_in(shop, 7), guest_in(shop, 8)) == (None, "Ada")
    assert [call.result for call in result.staged] == shop.records("messages", user="ada")


def test_one_ledger_serves_many_threads_each_with_its_own_races(ledger, shop):
    def attempt(branch):
        return hold_stock("lamp", 1)

    async def races():
        return await asyncio.gather(*(ledger.race(attempt, score=bool, timeout=120) for _ in range(5)))

    with ThreadPoolExecutor(4) as pool:
        results = [result for some in pool.map(lambda _: asyncio.run(races()), range(4)) for result in some]
    assert sorted(result.value["id"] for result in results) == sorted(hold["id"] for hold in shop.records("holds"))


def test_a_worker_gets_typed_and_injected_arguments(ledger, shop):
    invoice, memo, serial = Invoice(Decimal("0.10"), DUE), "\0 \U0001f600", 10**40

    async def attempt(branch):
        await real_tools.send_invoice(invoice, memo=memo, serial=serial)

    assert ledger.race_sync(attempt, 1, scope="acme", timeout=60).status == "committed"
    got = shop.records("texts")[-1]["got"]
    assert got.replace("TzInfo(0)", "datetime.timezone.utc") == repr((invoice, "ACME", memo, serial))


def test_an_approved_corrective_is_made_with_its_typed_arguments(stack, ledger, shop):
    result = lose(ledger, lambda: real_tools.tip(Decimal("7.70"), DUE))
    [case] = stack.get(f"/api/v1/runs/{result.run_id}").json()["escalations"]
    decision = {"action": "approve", "revision": case["revision"]}
    assert stack.post(f"/api/v1/escalations/{case['id']}/decisions", decision).status == 200
    assert ledger.get(result.run_id).wait(60, for_people=True).status == "corrected"
    assert "Invoice(total=Decimal('7.70')" in shop.records("texts")[-1]["got"]


def test_redacted_values_reach_workers_and_sharers_and_nobody_else(stack, ledger, shop):
    card = "4242-4242-4242"
    with ledger.run("pay") as run:
        for name in "ab":
            with run.branch(name):
                assert real_tools.pay_for_slot(20, card)["receipt"] == "receipt-77"
        shown = repr(run.preview("a"))
    assert run.wait(60).status == "aborted"
    assert shop.records("texts", card=card, receipt="receipt-77", before=f"about to charge {card}")

    declined = win(ledger, lambda: real_tools.decline(card))
    assert declined.staged[0].error == "RuntimeError: [redacted] was declined"
    shown += "".join(stack.get(f"/api/v1/runs/{id}").data.decode() for id in (run.id, declined.run_id))
    kept = [*stack.data.glob("*.sqlite3*"), stack.log, stack.env[real_tools.SPANS]]
    everything = shown.encode() + b"".join(path.read_bytes() for path in kept)
    assert "[redacted]" in shown
    assert card.encode() not in everything
    assert b"receipt-77" not in everything


def older_or_newer_book(version):
    @effect(key="slot:{slot}", name="book", version=version)
    def book(slot: int, guest: str):
        return call("PUT", f"/slots/{slot}", {"guest": guest, "reference": current_effect().id})

    book.check(check_slot)
    book.undo(free_slot)
    return book


def test_a_worker_undoes_the_older_versions_that_it_accepts_and_no_others(ledger, shop):
    with ledger.run("newer") as newer, newer.branch():
        older_or_newer_book(3)(31, "Grace")
    assert lose(ledger, lambda: older_or_newer_book(1)(30, "Ada")).status == "aborted"
    assert shop.records("texts", version=1, args={"slot": 30, "guest": "Ada"})
    assert (guest_in(shop, 30), guest_in(shop, 31)) == (None, "Grace")
    with pytest.raises(TimeoutError, match="quiesce doctor"):
        newer.wait(0)


def test_other_processes_work_in_a_branch_and_select_it(ledger, shop, another_process):
    with ledger.run("elsewhere", scope="acme") as run:
        with run.branch("here"):
            reserve_slot(40, "Ada")
        work = """
            with Ledger().branch(sys.argv[1]) as branch:
                reserve_slot(41, f"{branch.name} {branch.index} {branch.run.scope}")
            Ledger().get(sys.argv[2]).select("there")
            os._exit(0)
        """
        another_process(work, run.branch("there").id, run.id)
    assert run.wait(60).winner == "there"
    assert (guest_in(shop, 40), guest_in(shop, 41)) == (None, "there 1 acme")


def test_a_forked_child_works_in_the_branch_that_it_inherits_and_leaves_the_run_open(shop, another_process):
    forking = """
        with Ledger().run("forked") as run:
            branches = [run.branch(), run.branch()]
            for slot, branch in enumerate(branches, 50):
                if not os.fork():
                    with branch:
                        reserve_slot(slot, branch.id)
                    sys.exit()
            assert [os.wait()[1], os.wait()[1]] == [0, 0]
            run.select(branches[1])
        print(run.wait(60).status, branches[1].id)
    """
    assert another_process(forking).stdout.strip() == f"committed {guest_in(shop, 51)}"
    assert guest_in(shop, 50) is None


def test_a_workers_undo_is_a_span_of_the_agents_trace(stack, ledger):
    with TracerProvider().get_tracer("agent").start_as_current_span("request") as request:
        result = lose(ledger, lambda: reserve_slot(60, "Ada"))

    def spans():
        lines = stack.env[real_tools.SPANS].read_text().split("\n")[:-1]
        return [span for span in map(json.loads, lines) if span["attributes"]["quiesce.run"] == result.run_id]

    [undo] = eventually(spans)
    assert undo["name"] == "undo reserve_slot"
    assert int(undo["context"]["trace_id"], 16) == request.get_span_context().trace_id
    assert int(undo["parent_id"], 16) == request.get_span_context().span_id


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (lambda stack: (stack.url, ""), "Set QUIESCE_TOKEN"),
        (lambda stack: (stack.url, "qsc_wrong"), "does not know this token"),
        (lambda stack: (stack.url, "qsc_\u201cpasted\u201d"), "Check QUIESCE_TOKEN"),
        (lambda stack: (stack.url, stack.viewer_token), "only with an agent's token"),
        (lambda stack: (stack.url + "/escalations", stack.agent_token), "Check that QUIESCE_URL"),
        (lambda stack: (f"127.0.0.1:{stack.port}", stack.agent_token), "must start with http://"),
    ],
)
def test_a_wrong_address_or_token_is_named_without_waiting(stack, settings, message):
    with pytest.raises(LedgerUnavailable, match=message), Ledger(*settings(stack), patience=3600).run("test"):
        pytest.fail("it was let in")
