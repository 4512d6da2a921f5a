"""A user's agent, written to the released docs. It reads a request a line, and answers each with a line."""

import json
import sys
import threading
from contextlib import ExitStack
from decimal import Decimal

import shop_tools as tools
from world import CARD

import effects

AMOUNT = Decimal("25.00")
CALLS = {
    "reserve 1": lambda order: tools.reserve(order, 1, CARD),
    "reserve 2": lambda order: tools.reserve(order, 2, CARD),
    "charge": lambda order: tools.charge(order, AMOUNT, CARD),
    "refund": lambda order: tools.refund(order, AMOUNT, CARD),
    "ship": tools.ship,
    "fax": tools.fax,
}
ledger = effects.Ledger(patience=60)
open_runs = {}


def source():
    return effects.__file__


def begin(order, key=None):
    block = ExitStack()
    run = block.enter_context(ledger.run(order, key=key))
    open_runs[order] = run, block
    return run.id


def call(order, branch, calls):
    with open_runs[order][0].branch(branch):
        for name in calls:
            CALLS[name](order)


def finish(order, winner=None):
    run, block = open_runs.pop(order)
    with block:
        if winner:
            run.select(run.branch(winner))
        else:
            run.abort()


def request(order):
    """What a handler does with each delivery of a request."""
    return summary(ledger.race_sync(lambda _: CALLS["charge"](order), n=1, name=order, key=order, timeout=60))


def race(order):
    reserved = threading.Barrier(3)

    def attempt(branch):
        tools.reserve(order, branch.index, CARD)
        reserved.wait(60)
        assert isinstance(CALLS["charge"](order), effects.Staged)
        return branch.index

    result = ledger.race_sync(attempt, n=3, score=lambda seat: seat, timeout=60)
    return {**summary(result), "value": result.value}


def summary(result):
    return {"run": result.run_id, "status": result.status, "staged": [each.result for each in result.staged]}


for line in sys.stdin:
    function, *arguments = json.loads(line)
    print(json.dumps(globals()[function](*arguments)), flush=True)
