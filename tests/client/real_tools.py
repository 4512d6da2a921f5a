"""What the real worker imports: the demo's tools, and some that write to the shop what they were given."""

import os
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from effects import Corrective, current_effect, effect
from effects.server.demo import tools as shop
from effects.server.demo.client import call

SPANS = "TEST_SPANS_FILE"

if path := os.environ.get(SPANS):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, export

    spans = open(path, "a")  # noqa: SIM115
    exporter = export.ConsoleSpanExporter(out=spans, formatter=lambda span: span.to_json(indent=None) + "\n")
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))


@dataclass
class Invoice:
    total: Decimal
    due: datetime


def note(**fields):
    return call("POST", "/texts", fields)


@effect(key="invoices", inject={"mailer": str.upper})
async def send_invoice(invoice: Invoice, mailer: str, memo: str = "", serial: int = 0) -> Invoice:
    note(got=repr((invoice, mailer, memo, serial)))
    return invoice


@effect(key="slot:{slot}", redact=("card", "receipt"))
def pay_for_slot(slot: int, card: str) -> dict:
    booking = {"card": card, "receipt": "receipt-77", "reference": current_effect().id}
    return call("PUT", f"/slots/{slot}", booking)


pay_for_slot.snapshot(lambda e: f"about to charge {e.args['card']}")
pay_for_slot.check(shop.check_slot)


@pay_for_slot.undo
async def refund_slot(e):
    note(card=e.args["card"], receipt=e.result["receipt"], before=e.before)
    shop.free_slot(e)


@effect(key="card", redact="card")
def decline(card: str):
    raise RuntimeError(f"{card} was declined")


@effect(key="slot:{slot}", version=2, accepts=1)
def book(slot: int, guests: list[str]) -> dict:
    return call("PUT", f"/slots/{slot}", {"guests": guests, "reference": current_effect().id})


book.check(shop.check_slot)


@book.undo
def cancel(e):
    note(version=e.version, args=e.args)
    shop.free_slot(e)


@effect(key="tip", eager=True)
def tip(amount: Decimal, due: datetime): ...


tip.corrective(lambda e: Corrective(send_invoice, {"invoice": Invoice(e.args["amount"], e.args["due"])}))
