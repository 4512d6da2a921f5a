"""Three incidents, each played without Quiesce and through it. What the shop holds afterwards is the judge."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from effects import Ledger, UncompensatedCommitmentError

from .client import call
from .doomed import reserve_and_die
from .shop import COLLECTIONS, Shop
from .tools import hold_stock, issue_refund, reserve_slot, send_notification

PATIENCE = 90

WORDING = {
    "slots": "slot {id} for {guest}",
    "holds": "a hold on {quantity} x {sku}",
    "refunds": "a refund of {cents} cents on {order}",
    "charges": "a charge of {cents} cents on {order}",
    "messages": 'a message to {user}: "{text}"',
    "texts": 'a text about {order}: "{text}"',
}


def holdings(shop: Shop, since: int = 0) -> list[str]:
    """What the shop holds, in words, leaving out what was written before entry `since` of its log."""
    older = {change.record["etag"] for change in shop.log[:since]}
    return [
        WORDING[collection].format(**record)
        for collection in COLLECTIONS
        for record in shop.records(collection)
        if record["etag"] not in older
    ]


@dataclass(frozen=True)
class Incident:
    """`protected` returns the status of its run. `wanted` is what the winner alone would leave in the shop."""

    title: str
    story: str
    unprotected: Callable[[Shop], None]
    protected: Callable[[Shop, Ledger], str]
    wanted: list[str]


def slot_unprotected(shop: Shop) -> None:
    call("PUT", "/slots/7", {"guest": "Ada, party of 2"})
    call("POST", "/messages", {"user": "ada", "text": "Slot 7, for two"})
    call("PUT", "/slots/7", {"guest": "Ada, party of 4"})
    call("POST", "/messages", {"user": "ada", "text": "Slot 7, for four"})
    call("POST", "/messages", {"user": "ada", "text": "Booking slot 9"})
    reserve_and_die(shop, 9, "Ada, party of 3")
    # B wins. The orchestrator undoes what A did, and takes C's silence to mean that nothing was sent.
    call("DELETE", "/slots/7")


def slot_protected(shop: Shop, ledger: Ledger) -> str:
    with ledger.run("book-table") as run:
        a, b, c = run.branch("a"), run.branch("b"), run.branch("c")
        with a:
            reserve_slot(7, "Ada, party of 2")
            send_notification("ada", "Slot 7, for two")
        with b:
            reserve_slot(7, "Ada, party of 4")
            send_notification("ada", "Slot 7, for four")
        reserve_and_die(shop, 9, "Ada, party of 3", c.id)
        run.select(b)
    return run.wait(timeout=PATIENCE).status


def stock_unprotected(shop: Shop) -> None:
    call("POST", "/holds", {"sku": "LAMP-01", "quantity": 2})
    call("POST", "/holds", {"sku": "LAMP-01", "quantity": 3})
    # A wins. Rolling B back discards its state in memory, and nothing else.


def stock_protected(shop: Shop, ledger: Ledger) -> str:
    with ledger.run("reserve-stock") as run:
        a, b = run.branch("a"), run.branch("b")
        with a:
            hold_stock("LAMP-01", 2)
        with b:
            hold_stock("LAMP-01", 3)
        with suppress(UncompensatedCommitmentError):
            b.rollback()  # Refused, since it would orphan B's hold.
        b.compensate()
        run.select(a)
    return run.wait(timeout=PATIENCE).status


def refund_unprotected(shop: Shop) -> None:
    for reason in ("Arrived broken", "Damaged in transit"):
        call("POST", "/refunds", {"order": "order-1001", "cents": 4900, "reason": reason})


def refund_protected(shop: Shop, ledger: Ledger) -> str:
    with ledger.run("refund-order") as run:
        branches = {number: run.branch(f"agent-{number}") for number in range(1, 6)}
        for number, reason in ((2, "Arrived broken"), (4, "Damaged in transit")):
            with branches[number]:
                issue_refund("order-1001", 4900, reason)
        run.select(branches[4])
    return run.wait(timeout=PATIENCE).status


INCIDENTS = [
    Incident(
        "Slot and notifications",
        "A and B each book slot 7 and tell the guest. C books slot 9 and is killed before the answer. B wins.",
        slot_unprotected,
        slot_protected,
        ["slot 7 for Ada, party of 4", 'a message to ada: "Slot 7, for four"'],
    ),
    Incident(
        "Orphaned stock",
        "A holds 2 lamps and B holds 3. A wins, and B is rolled back.",
        stock_unprotected,
        stock_protected,
        ["a hold on 2 x LAMP-01"],
    ),
    Incident(
        "Double refund",
        "Of five branches, the second and the fourth both refund one order. The fourth wins.",
        refund_unprotected,
        refund_protected,
        ["a refund of 4900 cents on order-1001"],
    ),
]
