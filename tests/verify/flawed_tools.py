"""Tools for the demo's shop, each with one flaw that people really write."""

from decimal import Decimal

from effects import Absent, Changed, Present, current_effect, effect
from effects.server.demo import tools as sound
from effects.server.demo.client import Rejected, call
from effects.verify import example

EXAMPLES = []


def slot_tool(name, check=sound.check_slot, undo=sound.free_slot):
    @effect(key="slot:{slot}", name=name, settle=0, not_applied=Rejected)
    def reserve(slot: int, guest: str) -> dict:
        return call("PUT", f"/slots/{slot}", {"guest": guest, "reference": current_effect().id})

    reserve.check(check)
    reserve.undo(undo)
    EXAMPLES.append(example(reserve, 7, "Ada").watching(sound.look_at_slot, 7))


def hold_tool(name, check=sound.check_hold, undo=sound.release_hold, watch=lambda: None):
    @effect(key="sku:{sku}", name=name, exclusive=False, settle=0)
    def hold(sku: str) -> dict:
        return call("POST", "/holds", {"sku": sku, "reference": current_effect().id})

    hold.check(check)
    hold.undo(undo)
    EXAMPLES.append(example(hold, "lamp").watching(watch))


def by_looks(e):
    booking = call("GET", "/slots/7")
    if booking is None:
        return Absent()
    return Present(booking) if booking["guest"] == e.args["guest"] else Changed(booking)


def by_result(e):
    booking = call("GET", "/slots/7")
    if booking is None:
        return Absent()
    return Present(booking) if booking["etag"] == e.result["etag"] else Changed(booking)


def first_hold_only(e):
    holds = call("GET", "/holds")
    return Present(holds[0]) if holds and holds[0]["reference"] == e.id else Absent()


def release_every_hold(e):
    if call("GET", f"/holds?reference={e.id}"):
        for hold in call("GET", f"/holds?sku={e.args['sku']}"):
            call("DELETE", f"/holds/{hold['id']}")


def release_and_refund_the_deposit(e):
    released = call("DELETE", f"/holds/{e.observed['id']}")
    if not released:
        call("POST", "/refunds", {"cents": 100})


def interrupt_once(e, pending=[KeyboardInterrupt]):  # noqa: B006
    if e.result and pending:
        raise pending.pop()
    return sound.check_slot(e)


slot_tool("blind_undo", undo=lambda e: call("DELETE", "/slots/7"))
slot_tool("check_by_looks", check=by_looks)
slot_tool("check_by_result", check=by_result)
slot_tool("idle_undo", undo=lambda e: None)
slot_tool("check_sees_nothing", check=lambda e: Absent())
slot_tool("check_returns_a_bool", check=lambda e: False)
slot_tool("interrupted", check=interrupt_once)
hold_tool("sweeping_undo", undo=release_every_hold)
hold_tool("check_of_the_first", check=first_hold_only)
hold_tool("costly_second_undo", undo=release_and_refund_the_deposit, watch=lambda: call("GET", "/refunds"))


@effect(key="slot:{slot}", settle=0, redact="card", inject={"tenant": str.upper})
async def pay_for_slot(slot: int, price: Decimal, card: str, tenant: str) -> dict:
    """Sound, but for an undo that fails with the card in its message."""
    booking = {"price": str(price * 2), "card": card, "tenant": tenant, "reference": current_effect().id}
    return call("PUT", f"/slots/{slot}", booking)


@pay_for_slot.check
async def check_payment(e):
    return sound.check_slot(e)


@pay_for_slot.undo
async def fail_with_the_card(e):
    raise RuntimeError(f"cannot refund {e.args['card']}")


EXAMPLES.append(example(pay_for_slot, 7, Decimal("1.10"), card="4242424242424242"))
