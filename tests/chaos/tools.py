"""One tool of each kind. `twist` tells the service how to misbehave: see `plans.TWISTS`."""

import os

from effects import Absent, Changed, Corrective, Present, current_effect, effect
from tests.chaos.service import ask

SETTLE = float(os.environ.get("CHAOS_SETTLE", "3"))


def declare(name, *, undo=False, commutes=False, **options):
    @effect(name=name, key="{key}", settle=SETTLE, exclusive=not commutes, **options)
    def tool(request: int, key: str, value: str, twist: str | None = None) -> str:
        return ask("apply", effect=current_effect().id, request=request, call=[name, key, value], twist=twist)

    @tool.check
    def _(e):
        found = ask("check", effect=e.id, key=e.args["key"], commutes=commutes or not undo)
        return {"present": Present(e.id), "absent": Absent(), "changed": Changed("overwritten")}[found]

    if undo:

        @tool.undo
        def _(e):
            call = [name, e.args["key"], e.args["value"]]
            ask("undo", effect=e.id, request=e.args["request"], call=call, commutes=commutes)

    return tool


book = declare("book", undo=True)
edit = declare("edit", undo=True)
hold = declare("hold", undo=True, commutes=True)
notify = declare("notify")
refund = declare("refund", eager=True)
charge = declare("charge")

edit.snapshot(lambda e: ask("look", key=e.args["key"]))
refund.corrective(lambda e: Corrective(charge, e.args, reason="Refunded by a lost branch"))
