"""The kinds of run that fill a ledger, each played once through the real core."""

import json
import time
from collections.abc import Callable
from typing import Any

from effects.core import commands as c
from effects.core.answers import Granted, Refused, Staged
from effects.core.dispatch import Assignment, Offer
from effects.core.memory import MemoryStore
from effects.core.rows import Traits
from effects.core.values import Payload, branch_id, fingerprint, new_id, new_run_id
from effects.core.words import Action, Finding, Outcome, Step

SERIAL = "zzserialzz"  # In a played run's keys and arguments. Each clone has its own number there.
_TOOLS = {
    "reserve_slot": Traits(reversible=True, checkable=True, settle=1),
    "hold_stock": Traits(reversible=True, checkable=True, exclusive=False, settle=1),
    "send_notification": Traits(checkable=True, idempotent=True, settle=1),
    "issue_refund": Traits(checkable=True, proposes=True, eager=True, settle=1),
    "text_courier": Traits(eager=True, settle=1),
}


def _payload(**fields: object) -> Payload:
    return Payload(json.dumps(fields, separators=(",", ":")))


class Play:
    """One run, with the agent's and the worker's parts both played here."""

    def __init__(self, name: str, **options: Any) -> None:
        self.store, self.id, self.now = MemoryStore(), new_run_id(), time.time()
        self.send(c.Open(self.id, name, **options))
        self.book = self.store.books[self.id]

    def send(self, command: c.Command) -> Any:
        self.now += 0.02
        return self.store.submit([command], self.now).answers[0]

    def call(self, branch: str, tool: str, key: str, outcome: Outcome = Outcome.ISSUED_OK, **args: object) -> None:
        caller, call = self.send(c.Fork(self.id, branch)).branch, new_id(self.id)
        digest = fingerprint(tool, args)
        answer = self.send(c.Call(self.id, caller, call, tool, 1, _TOOLS[tool], [key], digest, _payload(**args)))
        self.now += 0.2
        if isinstance(answer, Granted):
            ok = outcome is Outcome.ISSUED_OK
            self.send(c.Report(self.id, call, outcome, _payload(**args) if ok else None, "" if ok else "Timed out"))
        elif not isinstance(answer, Refused):
            self.send(c.Confirm(self.id, caller, call if isinstance(answer, Staged) else answer.effect))

    def finish(self, winner: str | None, *, changed: bool = False, rejected: bool = False) -> "Play":
        self.send(c.Select(self.id, branch_id(self.id, winner)) if winner else c.Abort(self.id, "no branch succeeded"))
        offered = {tool: [1] for tool in _TOOLS}
        while steps := self.store.submit([], self.now, Offer("worker-1", offered, 8)).assignments:
            self.now += 0.1
            for step in steps:
                self.send(self._perform(step, changed, rejected))
        return self

    def _perform(self, step: Assignment, changed: bool, rejected: bool) -> c.Command:
        attempt, args = (self.id, step.effect, step.attempt), json.loads(step.args)
        if step.step is Step.PROPOSE:
            charge = {"order": args["order"], "cents": args["cents"]}
            return c.Proposed(*attempt, _payload(tool="charge", version=1, args=charge, reason="Refunded by a loser"))
        if step.step is Step.ISSUE:
            outcome, error = (Outcome.ISSUED_ERR, "429 Too Many Requests") if rejected else (Outcome.ISSUED_OK, "")
            return c.Report(
                self.id, step.effect, outcome, None if rejected else Payload(step.args), error, step.attempt
            )
        if changed:
            return c.Checked(*attempt, Finding.CHANGED, _payload(**args | {"guest": "The front desk"}))
        return c.Undone(*attempt, Outcome.ISSUED_OK, Payload(step.args))

    def decide(self, action: Action) -> "Play":
        self.now += 240
        for case in list(self.book.open_escalations.values()):
            self.send(c.Decide(self.id, case.id, action, case.revision, "night-shift", "Support will call them."))
        return self


def _race(name: str, branches: str = "abc", **options: Any) -> Play:
    play = Play(name, **options)
    for branch in branches:
        slot = f"{SERIAL}{branch}"
        play.call(branch, "reserve_slot", f"slot:{slot}", slot=slot, guest=f"Guest {SERIAL}")
        play.call(branch, "hold_stock", "sku:table-linen", sku="table-linen", quantity=2)
    return play


def ordinary() -> Play:
    """Three branches, six effects and four undos."""
    return _race("book-table").finish("b")


def _notify(play: Play, branch: str) -> Play:
    play.call(branch, "send_notification", f"inbox:user-{SERIAL}", user=f"user-{SERIAL}", text="It is booked.")
    return play


def _contended() -> Play:
    play = Play("rebook-table", scope="globex", max_effects=3)
    for branch, guest in zip("abcde", ("Ada", "Ada", "Alan", "Grace", "Edsger"), strict=True):
        play.call(branch, "reserve_slot", "slot:window", slot="window", guest=guest)
    return play.finish("c")


def _refund() -> Play:
    play, order = Play("refund-late-delivery", scope="acme"), f"order-{SERIAL}"
    for branch, cents in (("generous", 12_000), ("careful", 1500)):
        play.call(branch, "issue_refund", f"order:{order}:refund", order=order, cents=cents, reason="Late delivery")
    return play.finish("careful")


def _rebooked() -> Play:
    play = Play("move-booking")
    for branch in "ab":
        play.call(branch, "reserve_slot", f"slot:{SERIAL}{branch}", slot=SERIAL + branch, guest=f"Guest {SERIAL}")
    return play.finish("b", changed=True)


def _unanswered() -> Play:
    play, order = Play("redirect-parcel", scope="globex"), f"order-{SERIAL}"
    play.call("hasty", "text_courier", f"courier:{order}", Outcome.ISSUED_UNKNOWN, order=order, text="Next door")
    return _notify(play, "patient").finish("patient")


def _unconfirmed() -> Play:
    return _notify(_race("confirm-booking", "a"), "a").finish("a", rejected=True)


# How to play each kind of run, and its weight in the mix.
FINISHED: dict[Callable[[], Play], int] = {
    ordinary: 12,
    lambda: _notify(_race("book-and-confirm", scope="acme", labels={"channel": "web"}), "a").finish("a"): 8,
    lambda: _race("book-table", "ab").finish(None): 2,
    _contended: 2,
    lambda: _rebooked().decide(Action.COMMIT): 1,
}
ESCALATED = (_refund, _rebooked, _unanswered, _unconfirmed)
