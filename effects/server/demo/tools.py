"""The shop's tools. Each write carries its effect's id as `reference`, which is how a check knows it again."""

from typing import Any

from effects import Absent, Changed, Corrective, PreconditionFailed, Present, current_effect, effect, read_only

from .client import Rejected, call

Record = dict[str, Any]

# The shop is on this machine, so no request lingers on its way there.
SETTLE = 1


def _write(method: str, path: str, *, deduplicate: bool = False, **fields: object) -> Record:
    reference = current_effect().id
    headers = {"idempotency_key": reference} if deduplicate else {}
    record: Record = call(method, path, {**fields, "reference": reference}, **headers)
    return record


def _find(collection: str, e: Any) -> Present | Absent:
    found = call("GET", f"/{collection}?reference={e.id}")
    return Present(found[0]) if found else Absent()


def _delete(collection: str, e: Any) -> None:
    try:
        call("DELETE", f"/{collection}/{e.observed['id']}", if_match=e.observed["etag"])
    except Rejected as error:
        raise PreconditionFailed(str(error)) from error


@read_only(key="slot:{slot}")
def look_at_slot(slot: int) -> Record | None:
    booking: Record | None = call("GET", f"/slots/{slot}")
    return booking


@effect(key="slot:{slot}", idempotent=True, settle=SETTLE, not_applied=(Rejected,))
def reserve_slot(slot: int, guest: str) -> Record:
    return _write("PUT", f"/slots/{slot}", deduplicate=True, guest=guest)


@reserve_slot.check
def check_slot(e: Any) -> Present | Absent | Changed:
    booking = call("GET", f"/slots/{e.args['slot']}")
    if booking is None:
        return Absent()
    return Present(booking) if booking["reference"] == e.id else Changed(booking)


@reserve_slot.undo
def free_slot(e: Any) -> None:
    _delete("slots", e)


@effect(key="sku:{sku}", exclusive=False, settle=SETTLE, not_applied=(Rejected,))
def hold_stock(sku: str, quantity: int) -> Record:
    return _write("POST", "/holds", sku=sku, quantity=quantity)


@hold_stock.check
def check_hold(e: Any) -> Present | Absent:
    return _find("holds", e)


@hold_stock.undo
def release_hold(e: Any) -> None:
    _delete("holds", e)


@effect(key="inbox:{user}", idempotent=True, settle=SETTLE, not_applied=(Rejected,))
def send_notification(user: str, text: str) -> Record:
    return _write("POST", "/messages", deduplicate=True, user=user, text=text)


@send_notification.check
def check_notification(e: Any) -> Present | Absent:
    return _find("messages", e)


@effect(key="order:{order}:charge", settle=SETTLE, not_applied=(Rejected,))
def charge(order: str, cents: int) -> Record:
    return _write("POST", "/charges", order=order, cents=cents)


@charge.check
def check_charge(e: Any) -> Present | Absent:
    return _find("charges", e)


@effect(key="order:{order}:refund", eager=True, same=("order", "cents"), settle=SETTLE, not_applied=(Rejected,))
def issue_refund(order: str, cents: int, reason: str) -> Record:
    return _write("POST", "/refunds", order=order, cents=cents, reason=reason)


@issue_refund.check
def check_refund(e: Any) -> Present | Absent:
    return _find("refunds", e)


@issue_refund.corrective
def charge_back(e: Any) -> Corrective:
    return Corrective(charge, {"order": e.args["order"], "cents": e.args["cents"]}, reason="Refunded by a lost branch")


@effect(key="courier:{order}", eager=True, settle=SETTLE, not_applied=(Rejected,))
def text_courier(order: str, text: str) -> Record:
    """A text message has no check: nobody can ask whether it arrived."""
    return _write("POST", "/texts", order=order, text=text)
