"""Tools on a world in memory, which logs what really happens to it."""

import threading

from effects import Absent, Present, current_effect, effect, read_only


class World:
    def __init__(self):
        self.log, self.holds = [], {}
        self.entered, self.answering = threading.Event(), threading.Event()
        self.answering.set()

        @effect(key="sku:{sku}", settle=0)
        def hold(sku: str, quantity: int = 1) -> str:
            """Hold stock.

            Args:
                sku: What to hold.
                quantity: How many.
            """
            self.log.append(f"hold {sku}")
            self.holds[current_effect().id] = sku
            self.entered.set()
            self.answering.wait()
            return f"held {sku}"

        @hold.check
        def _(e):
            return Present(f"held {e.args['sku']}") if e.id in self.holds else Absent()

        @hold.undo
        def _(e):
            self.log.append(f"release {self.holds.pop(e.id)}")

        @effect(key="order:{order}", eager=True)
        async def refund(order: str) -> dict:
            """Refund an order."""
            self.log.append(f"refund {order}")
            return {"refunded": order}

        @effect(key="inbox")
        def email(text: str) -> dict:
            """Send an email."""
            self.log.append(f"email {text}")
            return {}

        @read_only(key="sku:{sku}")
        def held(sku: str) -> str:
            """Count the holds."""
            return f"{list(self.holds.values()).count(sku)} held"

        def wipe() -> str:
            """Nobody has declared this one."""
            self.log.append("wipe")
            return "wiped"

        self.hold, self.refund, self.email, self.held, self.wipe = hold, refund, email, held, wipe
        self.tools = [hold, refund, email, held, wipe]
