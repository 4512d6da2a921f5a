"""Real runs, on a real stack, that end up needing a person."""

import secrets
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from tests.escalations import tools, world
from tests.support import Stack, eventually

CARD = "4242-9911-7788-0055"


@dataclass
class Case:
    """`name` is its run's name, and the order, slot or user in its calls."""

    stack: Stack
    name: str
    run_id: str

    @property
    def id(self):
        return f"{self.run_id}-e1"

    @property
    def path(self):
        return f"/api/v1/escalations/{self.id}"

    @property
    def url(self):
        return f"{self.stack.url}/escalations/{self.id}/"

    def read(self):
        response = self.stack.get(self.path)
        assert response.status == 200, response.data
        return response.json()

    def decide(self, action, token=None, **fields):
        body = {"action": action, "revision": self.read()["revision"], **fields}
        return self.stack.post(f"{self.path}/decisions", body, token)

    def wait_for(self, **fields):
        eventually(lambda: fields.items() <= self.read().items())
        return self

    def outlast_settle_window(self):
        until = datetime.fromisoformat(self.read()["effect"]["settles_at"])
        eventually(lambda: datetime.now(UTC) > until)

    def wait_for_run(self, status):
        eventually(lambda: self.stack.get(f"/api/v1/runs/{self.run_id}").json()["status"] == status)


class Desk:
    def __init__(self, stack):
        self.stack, self.ledger = stack, stack.ledger()

    def _race(self, kind, loser, winner, name=None, **options):
        name = name or f"{kind}-{secrets.token_hex(4)}"
        with self.ledger.run(name, **options) as run:
            with run.branch("hasty"), suppress(TimeoutError):
                loser(name)
            with (careful := run.branch("careful")):
                winner(name)
            run.select(careful)
        return Case(self.stack, name, run.id)

    def stray(self, call, winner=lambda name: tools.notify(name, "All done"), **options):
        return self._race("order", call, winner, **options).wait_for(status="open", working=False)

    def stray_refund(self, **options):
        case = self.stray(lambda name: tools.refund(name, 12000, CARD), **options)
        eventually(lambda: case.read()["corrective"])
        return case

    def changed_booking(self, guest="Edsger", **options):
        def rebooked(name):
            tools.reserve(name, "Alan")
            world.book(name, guest=guest, reference="front-desk")

        return self.stray(rebooked, lambda name: tools.reserve(f"{name}-late", "Alan"), **options)

    def rejected_notifications(self, count=1, **options):
        def confirm(name):
            tools.reserve(name, "Barbara")
            tools.notify(name, "You are booked")

        with world.outage("notify"):
            cases = [self._race("guest", lambda name: None, confirm, **options) for _ in range(count)]
            return [case.wait_for(cause="rejected", working=False) for case in cases]


@contextmanager
def opened(start_stack, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(world.VARIABLE, str(folder))
        yield Desk(start_stack(tools.__name__, heartbeat=60))
