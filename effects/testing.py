"""A ledger in memory, for unit tests. It has the real rules and its own worker, and needs no server."""

import threading
import time
from collections.abc import Sequence
from typing import Any, cast

from effects.client.channel import Channel
from effects.client.ledger import Ledger
from effects.client.pump import Pump
from effects.client.shift import Claim, Finished, Shift
from effects.client.tool import Tool
from effects.core import wire
from effects.core.answers import Answer, AnyAnswer, Refused
from effects.core.commands import Command, Decide, Describe
from effects.core.dispatch import Offer
from effects.core.machine import Applied
from effects.core.memory import MemoryStore
from effects.core.rows import Effect, Escalation
from effects.core.words import Action

__all__ = ["MemoryLedger"]

_POLL_SECONDS = 0.01


class MemoryLedger(Ledger):
    """Use it wherever a `Ledger` goes. It learns each tool as it is called."""

    def __init__(self, *, heartbeat_timeout: float = 30) -> None:
        self._server = _Server(heartbeat_timeout)
        self.channel = Channel(self._server, patience=10)

    def note_tool(self, tool: Tool[..., Any]) -> None:
        self._server.note_tool(tool)

    @property
    def effects(self) -> list[Effect]:
        """Every effect on record, with its `tool`, `outcome` and `fate`."""
        with self._server.lock:
            return [effect for book in self._server.store.books.values() for effect in book.effects.values()]

    @property
    def escalations(self) -> list[Escalation]:
        """The open escalations, each with its `tool` and `cause`."""
        with self._server.lock:
            return [case for book in self._server.store.books.values() for case in book.open_escalations.values()]

    def decide(self, escalation: Escalation, action: str, *, by: str = "a test") -> None:
        """Do what an operator would: "approve" the proposed corrective, "retry", "report" and so on."""
        decision = Decide(escalation.run_id, escalation.id, Action(action), escalation.revision, by)
        [answer] = self._server.apply([decision])
        if isinstance(answer, Refused):
            raise answer.exception()


class _Server:
    """Stands in for the API, the sweeper and a worker. Its thread runs only while some run is unfinished."""

    url = "memory://quiesce"
    threads = 32

    def __init__(self, heartbeat_timeout: float) -> None:
        self.store = MemoryStore(heartbeat_timeout)
        self.tools: dict[str, Tool[..., Any]] = {}
        self.lock = threading.Lock()
        self._shift = Shift("the in-memory worker", self.tools, self._submit, heartbeat_timeout, self.note_tool)
        self._pump = Pump(self)
        self._working = False

    def note_tool(self, tool: Tool[..., Any]) -> None:
        self.tools[tool.name] = tool

    def send(self, commands: Sequence[bytes], once_sent: object = None) -> wire.Response:
        decoded = [wire.decode_command(text) for text in commands]
        valid = [Describe(c.run) if isinstance(c, wire.Watch) else c for c in decoded if isinstance(c, Command)]
        answers = iter(self.apply(valid))
        in_order = [c if isinstance(c, Refused) else cast(AnyAnswer, next(answers)) for c in decoded]
        return wire.Response(in_order, self.store.now, self.store.heartbeat_timeout)

    def apply(self, commands: Sequence[Command]) -> list[Answer]:
        answers = self._submit(commands, None).answers
        with self.lock:
            if not self._working:
                self._working = True
                threading.Thread(target=self._work_while_needed, name="quiesce-memory", daemon=True).start()
        self._pump.ring()
        return answers

    def exchange(self, finished: list[Finished], free: int) -> list[Claim]:
        with self.lock:
            self.store.sweep(time.time())
        return self._shift.exchange(finished, free)

    def perform(self, task: Claim) -> Finished:
        return self._shift.perform(task)

    def _submit(self, commands: Sequence[Command], offer: Offer | None) -> Applied:
        with self.lock:
            return self.store.submit(commands, time.time(), offer)

    def _work_while_needed(self) -> None:
        while True:
            self._pump.drain(linger=0.2, idle_poll=_POLL_SECONDS)
            with self.lock:
                if not any(book.due or book.run.due_at for book in self.store.books.values()):
                    self._pump.dismiss()
                    self._working = False
                    return
