"""Runs that no rule can finish safely, so that each leaves an escalation for a person."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from effects import Ledger, Run

from .client import ShopError, call
from .shop import Fault, Shop
from .tools import issue_refund, reserve_slot, send_notification, text_courier


@dataclass(frozen=True)
class Dilemma:
    """`play` selects a winner in the run that it is given. `held` is what the shop holds while a person decides."""

    name: str
    story: str
    play: Callable[[Shop, Run], None]
    held: list[str]

    def start(self, shop: Shop, ledger: Ledger) -> Run:
        with ledger.run(self.name) as run:
            self.play(shop, run)
        return run


def stray_refund(shop: Shop, run: Run) -> None:
    generous, careful = run.branch("generous"), run.branch("careful")
    with generous:
        issue_refund("order-2002", 12000, "Full refund for a late delivery")
    with careful:
        issue_refund("order-2002", 1500, "Shipping refunded for a late delivery")
        send_notification("grace", "We have refunded your shipping")
    run.select(careful)


def changed_booking(shop: Shop, run: Run) -> None:
    early, late = run.branch("early"), run.branch("late")
    with early:
        reserve_slot(12, "Alan, party of 2")
    with late:
        reserve_slot(14, "Alan, party of 2")
    call("PUT", "/slots/12", {"guest": "Edsger, party of 6", "reference": "front-desk"})
    run.select(late)


def failed_staged_call(shop: Shop, run: Run) -> None:
    with (only := run.branch("concierge")):
        reserve_slot(18, "Barbara, party of 5")
        send_notification("barbara", "Slot 18, for five")
    shop.suffer(Fault("POST", "messages", status=HTTPStatus.TOO_MANY_REQUESTS))
    run.select(only)


def unknown_call(shop: Shop, run: Run) -> None:
    hasty, patient = run.branch("hasty"), run.branch("patient")
    shop.suffer(Fault("POST", "texts", status=HTTPStatus.GATEWAY_TIMEOUT, lands="first"))
    with hasty, suppress(ShopError):
        text_courier("order-3003", "Leave it with the neighbour")
    with patient:
        send_notification("donald", "Where shall we leave your parcel?")
    run.select(patient)


DILEMMAS = [
    Dilemma(
        "refund-late-delivery",
        "A lost branch refunded too much. The winner's refund is held, and a charge is proposed.",
        stray_refund,
        ["a refund of 12000 cents on order-2002"],
    ),
    Dilemma(
        "move-booking",
        "The front desk rebooked a lost branch's slot, so undoing it would evict another guest.",
        changed_booking,
        ["slot 12 for Edsger, party of 6", "slot 14 for Alan, party of 2"],
    ),
    Dilemma(
        "confirm-booking",
        "The winner's booking stands, but the inbox rejected its confirmation.",
        failed_staged_call,
        ["slot 18 for Barbara, party of 5"],
    ),
    Dilemma(
        "redirect-parcel",
        "A lost branch's text to a courier timed out, and there is no way to ask whether it arrived.",
        unknown_call,
        ['a text about order-3003: "Leave it with the neighbour"'],
    ),
]
