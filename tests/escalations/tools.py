"""Tools that leave each kind of escalation behind."""

from datetime import date
from decimal import Decimal
from typing import Literal

from effects import Absent, Changed, Corrective, PreconditionFailed, Present, current_effect, effect
from tests.escalations import world
from tests.escalations.world import Rejected


@effect(key="slot:{slot}", settle=0.2)
def reserve(slot: str, guest: str) -> dict:
    return world.book(slot, guest=guest, reference=current_effect().id)


@reserve.check
def _(e):
    booking = world.booking(e.args["slot"])
    if booking is None:
        return Absent()
    return Present(booking) if booking["reference"] == e.id else Changed(booking)


@reserve.undo
def _(e):
    if world.is_down("free"):
        raise PreconditionFailed("the slot is locked")
    world.free(e.args["slot"])


@effect(key="inbox:{user}", not_applied=(Rejected,))
def notify(user: str, text: str) -> None:
    world.land("notify", user=user, text=text)


@effect(key="order:{order}:charge", not_applied=(Rejected,), redact=("card",))
def charge(order: str, cents: int, card: str, memo: str = "") -> None:
    """Take money from a card."""
    world.land("charge", order=order, cents=cents, card=card, memo=memo)


@effect(key="order:{order}:refund", eager=True, redact=("card",))
def refund(order: str, cents: int, card: str) -> None:
    world.land("refund", order=order, cents=cents, card=card)


@refund.corrective
def _(e):
    return Corrective(charge, {**e.args, "memo": f"Back to {e.args['card']}"}, reason="Refunded by a lost branch")


@effect(key="order:{order}:wire", approvers=2)
def wire(order: str, amount: Decimal, on: date, speed: Literal["slow", "fast"] = "slow", memo: str | None = None):
    world.land("wire", order=order, amount=amount, on=on, speed=speed, memo=memo, types=repr((amount, on)))


@effect(key="order:{order}:payout", eager=True, approvers=2)
def pay_out(order: str) -> None:
    world.land("pay_out", order=order)


@pay_out.corrective
def _(e):
    return Corrective(notify, {"user": e.args["order"], "text": "Please send it back"})


@effect(key="courier:{order}", eager=True, settle=0.2)
def text_courier(order: str) -> None:
    raise TimeoutError("the gateway did not answer")


@effect(key="fax:{order}", settle=0.2)
def fax(order: str) -> None:
    world.land("fax", order=order)
    raise TimeoutError("the line dropped")


@effect(key="pigeon:{order}", eager=True, settle=3600)
def send_pigeon(order: str) -> None:
    raise TimeoutError("the pigeon is still flying")
