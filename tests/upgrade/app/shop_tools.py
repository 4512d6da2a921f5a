"""A user's tools, written to the released docs. Both versions load this file, so it must never be modernised."""

import os
import time
from decimal import Decimal

from world import World

from effects import Absent, Changed, Corrective, NotApplied, Present, current_effect, effect

world = World(os.environ["WORLD"])


def do(action, order, **details):
    world.do(action, order, id=current_effect().id, **details)
    return {"action": action, **details}


def find(e):
    found = [record for record in world.records(e.args["order"]) if record.get("id") == e.id]
    return Present(found[0]) if found else Absent()


@effect(key="order:{order}:seat:{seat}", settle=1, redact="card")
def reserve(order: str, seat: int, card: str) -> dict:
    return do("reserve", order, seat=seat, card=card)


@reserve.check
def _(e):
    history = [record for record in world.records(e.args["order"]) if record.get("seat") == e.args["seat"]]
    if not history or history[-1]["action"] == "release":
        return Absent()
    return Present(history[-1]) if history[-1].get("id") == e.id else Changed(history[-1])


@reserve.undo
def _(e):
    world.do("release", e.args["order"], seat=e.args["seat"], card=e.args["card"])


@effect(key="order:{order}:charge", settle=1, redact="card")
def charge(order: str, amount: Decimal, card: str) -> dict:
    return do("charge", order, amount=str(amount), card=card)


@effect(key="order:{order}:refund", settle=1, eager=True, redact="card")
def refund(order: str, amount: Decimal, card: str) -> dict:
    return do("refund", order, amount=str(amount), card=card)


@refund.corrective
def _(e):
    return Corrective(charge, dict(e.args), reason="Refunded by a branch that lost")


@effect(key="order:{order}:parcel", settle=1)
def ship(order: str) -> dict:
    latest = world.actions(order)[-1:]
    if latest == ["close the depot"]:
        raise NotApplied("The depot is closed.")
    shipped = do("ship", order)
    if latest == ["slow the depot"]:
        time.sleep(600)
    return shipped


@effect(key="order:{order}:fax", settle=1)
def fax(order: str) -> None:
    do("fax", order)
    raise TimeoutError("No answer.")


for tool in (charge, refund, ship):
    tool.check(find)
