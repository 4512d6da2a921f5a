"""Tools that are as careless with a card as tools can be: they echo it in results, snapshots and errors."""

from effects import Absent, Changed, Corrective, PreconditionFailed, Present, current_effect, effect
from effects.server.demo.client import Rejected, call

HIDDEN = ("card", "pin", "receipt")
RECEIPT = "rcpt-c0ffee77"


def write(method, path, card, **fields):
    body = {**fields, "card": card, "receipt": RECEIPT, "summary": f"{RECEIPT} on {card}"}
    try:
        return call(method, path, {**body, "reference": current_effect().id})
    except Exception as error:
        raise type(error)(f"{error} for {card} ({card!r})") from None


@effect(key="slot:{slot}", redact=HIDDEN, settle=0.2, not_applied=(Rejected,))
def guarantee(slot: str, card: str, pin: int) -> dict:
    return write("PUT", f"/slots/{slot}", card, pin=pin)


@guarantee.snapshot
def _(e):
    return {"about to use": e.args["card"]}


@guarantee.check
def _(e):
    found = call("GET", f"/slots/{e.args['slot']}")
    if found is None:
        return Absent()
    return Present(found) if found["reference"] == e.id else Changed(found)


@guarantee.undo
def _(e):
    try:
        return call("DELETE", f"/slots/{e.args['slot']}")
    except Rejected:
        raise PreconditionFailed(f"Cannot release {e.observed}") from None


@effect(key="order:{order}:charge", redact=HIDDEN, not_applied=(Rejected,))
def charge(order: str, card: str, memo: str = "") -> dict:
    return write("POST", "/charges", card, order=order, memo=memo)


@effect(key="order:{order}:refund", eager=True, redact=HIDDEN, settle=0.2)
def refund(order: str, card: str) -> dict:
    return write("POST", "/refunds", card, order=order)


@refund.corrective
def _(e):
    return Corrective(charge, {**e.args, "memo": f"Back from {e.args['card']}"}, reason=f"{e.args['card']} was paid")
