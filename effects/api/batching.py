"""Requests that arrive while a transaction is under way share the next one."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ninja.errors import HttpError

from effects import store
from effects.core import limits
from effects.core.answers import Answer
from effects.core.commands import Command, Heartbeat


@dataclass(eq=False, slots=True)
class _Ticket:
    commands: Sequence[Command]
    scope: str | None
    arrived_at: float
    outcome: list[Answer] | Exception | None = None


def _weight(commands: Sequence[Command]) -> int:
    return sum(type(command) is not Heartbeat for command in commands)


class Batcher:
    def __init__(self) -> None:
        self._waiting: list[_Ticket] = []
        self._turn = threading.Condition()
        self._busy_since: float | None = None

    def busy_for(self) -> float:
        """How long the oldest request has waited for its answer."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - since

    def submit(self, commands: Sequence[Command], scope: str | None) -> list[Answer]:
        ticket = _Ticket(commands, scope, time.monotonic())
        with self._turn:
            backlog = sum(len(waiting.commands) for waiting in self._waiting)
            if backlog >= limits.BACKLOG_COMMANDS and _weight(commands) > limits.ALWAYS_ADMITTED:
                raise HttpError(429, "The ledger has too much waiting. Send the request again.")
            self._waiting.append(ticket)
            self._turn.wait_for(lambda: ticket.outcome is not None or self._busy_since is None)
            group = self._take_turn(ticket) if ticket.outcome is None else []
        if group:
            self._commit(group)
        if isinstance(ticket.outcome, Exception):
            raise ticket.outcome
        assert ticket.outcome is not None
        return ticket.outcome

    def _take_turn(self, leader: _Ticket) -> list[_Ticket]:
        self._busy_since = self._waiting[0].arrived_at
        group = [ticket for ticket in self._waiting if ticket.scope == leader.scope]
        self._waiting = [ticket for ticket in self._waiting if ticket.scope != leader.scope]
        return group

    def _commit(self, group: list[_Ticket]) -> None:
        try:
            commands = [command for ticket in group for command in ticket.commands]
            answers = iter(store.submit(commands, scope=group[0].scope).answers)
            for ticket in group:
                ticket.outcome = [next(answers) for _ in ticket.commands]
        except Exception as error:
            for ticket in group:
                ticket.outcome = error
        finally:
            with self._turn:
                self._busy_since = None
                self._turn.notify_all()


batcher = Batcher()
