"""The real core, played by hand: a test moves the clock, and says when each call lands and each answer arrives."""

import json
from contextlib import suppress
from typing import NamedTuple

from effects.core import commands as c
from effects.core.answers import Granted, Refused, Shared, Staged
from effects.core.dispatch import Offer
from effects.core.errors import LedgerUnavailable
from effects.core.memory import MemoryStore
from effects.core.rows import Traits
from effects.core.values import Payload, new_id
from effects.core.words import Action, Finding, LeaseStatus, Outcome, Step
from tests.simulation.world import Mark, World

HEARTBEAT_TIMEOUT = 10
SETTLE = 30
TIMEOUT = 300
RESULT = Payload('"done"')
TOOLS = {}


class Request(NamedTuple):
    tool: str
    key: str | tuple
    detail: str

    @property
    def keys(self):
        return [self.key] if isinstance(self.key, str) else list(self.key)

    def as_proposal(self):
        return Payload(json.dumps({"tool": self.tool, "version": 1, "args": {"key": self.key, "detail": self.detail}}))


def tool(name, **traits):
    TOOLS[name] = Traits(settle=SETTLE, timeout=TIMEOUT, **traits)
    return lambda key, detail="": Request(name, key, detail)


reserve = tool("reserve", reversible=True, checkable=True)
cancel = tool("cancel", reversible=True, checkable=True)
hold = tool("hold", reversible=True, checkable=True, exclusive=False)
refund = tool("refund", eager=True, checkable=True)
wire = tool("wire", eager=True)
notify = tool("notify")
charge = tool("charge", checkable=True)
invoice = tool("invoice", idempotent=True)


class Stage:
    def __init__(self):
        self.store, self.outside, self.now = MemoryStore(HEARTBEAT_TIMEOUT), World(), 1000.0
        self.requests = {}  # By effect.
        self.log = []  # All that reached the world, in order: a request, or ("undo", request).
        self.rejecting = set()  # Requests that the far side turns down.
        self.far_side_down = False
        self.live_runs, self.live_calls = [], []

    @property
    def world(self):
        """What stands now, oldest first."""
        return [request for name, request in self.requests.items() for _ in range(self.outside.copies[name])]

    def send(self, command):
        [answer] = self.store.submit([command], self.now).answers
        self.now = self.store.now
        if isinstance(answer, Refused):
            raise answer.exception()
        return answer

    def run(self, **options):
        self.live_runs.append(Run(self, f"r{len(self.store.books) + 1}", options))
        return self.live_runs[-1]

    def wait(self, seconds, working=False):
        """Let time pass, while whoever is alive sends heartbeats."""
        for _ in range(seconds):
            self.now += 1
            for run in self.live_runs:
                self.send(c.Heartbeat(run.id, [call.id for call in self.live_calls if call.run is run]))
            self.store.sweep(self.now)
            if working:
                self.work()

    def claim(self, versions=(1,), **options):
        self.store.sweep(self.now)
        offer = Offer("worker", dict.fromkeys(TOOLS, versions), free=100, **options)
        return [Job(self, work) for work in self.store.submit([], self.now, offer).assignments]

    def work(self):
        """Do all that is due now."""
        while jobs := self.claim():
            for job in jobs:
                job.perform()

    def mark(self, name):
        request = self.requests[name]
        return Mark(name, tuple(request.keys), TOOLS[request.tool])

    def land(self, name):
        self.requests[name] = self.requests.pop(name)
        self.log.append(self.requests[name])
        self.outside.land(self.mark(name))

    def someone_else(self, request):
        """A third party acts. Returns a function that takes it back."""
        name = f"other{len(self.requests)}"
        self.requests[name] = request
        self.land(name)
        return lambda: self.outside.remove(self.mark(name))


class Run:
    def __init__(self, stage, name, options):
        self.stage, self.id = stage, name
        stage.send(c.Open(name, name, **options))
        self.book = stage.store.books[name]

    def branch(self, name, **options):
        return Branch(self, self.stage.send(c.Fork(self.id, name, **options)).branch)

    def branches(self, names):
        return [self.branch(name) for name in names]

    def abort(self):
        self.stage.send(c.Abort(self.id))

    def die(self):
        self.stage.live_runs.remove(self)

    def events(self, kind):
        return [json.loads(e.data) for e in self.stage.store.events if (e.run_id, e.type) == (self.id, kind)]

    @property
    def status(self):
        return self.book.run.status

    @property
    def causes(self):
        return [case.cause for case in self.book.open_escalations.values()]

    @property
    def case(self):
        [case] = self.book.open_escalations.values()
        return case

    @property
    def holds(self):
        return [key for key, lease in self.book.leases.items() if lease.status is LeaseStatus.HELD]

    def reported(self, section="leftovers"):
        """The requests in one section of the latest report."""
        return [self.stage.requests[call["id"]] for call in self.events("run.partial_effects")[-1][section]]

    def decide(self, action, corrective=None, *, by="ann", revision=None, case=None, **options):
        case = case or self.case
        revision = case.revision if revision is None else revision
        proposal = corrective and corrective.as_proposal()
        self.stage.send(c.Decide(self.id, case.id, Action(action), revision, by, proposal=proposal, **options))


class Branch:
    def __init__(self, run, name):
        self.run, self.stage, self.id = run, run.stage, name

    def ask(self, request, **options):
        """Put a call to the gate, and do nothing about its answer."""
        return Call(self, request, options)

    def call(self, request, **options):
        """The whole of a call that goes well."""
        call = self.ask(request, **options)
        if isinstance(call.answer, Granted):
            call.land().report()
        elif isinstance(call.answer, Staged | Shared):
            self.stage.send(c.Confirm(self.run.id, self.id, call.answer.effect))
        return call

    def read(self, key, began_at=None):
        self.stage.send(c.Looked(self.run.id, self.id, new_id(self.run.id), "look", [key], began_at or self.stage.now))

    def select(self, **options):
        return self.stage.send(c.Select(self.run.id, self.id, **options))

    def prune(self):
        self.stage.send(c.Prune(self.run.id, self.id))


class Call:
    def __init__(self, branch, request, options):
        self.stage, self.run, self.id = branch.stage, branch.run, new_id(branch.run.id)
        self.stage.requests[self.id] = request
        traits, args = TOOLS[request.tool], Payload(json.dumps({"detail": request.detail}))
        self.command = c.Call(
            self.run.id, branch.id, self.id, request.tool, 1, traits, request.keys, repr(request), args, **options
        )
        self.ask_again()

    def ask_again(self):
        self.answer = self.stage.send(self.command)
        self.command.awaits = getattr(self.answer, "awaits", None) or self.command.awaits
        return self

    @property
    def verdict(self):
        """granted, staged, shared or pending."""
        return type(self.answer).__name__.lower()

    @property
    def record(self):
        return self.run.book.effects[self.id]

    def land(self):
        assert self.verdict == "granted"
        self.stage.land(self.id)
        return self

    def keep_running(self):
        self.stage.live_calls.append(self)
        return self

    def report(self, outcome=Outcome.ISSUED_OK, **options):
        result = RESULT if outcome is Outcome.ISSUED_OK else None
        self.stage.send(c.Report(self.run.id, self.id, outcome, result, **options))
        return self

    def time_out(self):
        return self.report(Outcome.ISSUED_UNKNOWN, error="timed out")

    def withdraw(self):
        self.stage.send(c.Withdraw(self.run.id, self.command.branch, self.id))


class Job:
    """A step that a worker has claimed."""

    def __init__(self, stage, work):
        self.stage, self.work, self.step = stage, work, work.step
        self._about = work.run, work.effect, work.attempt

    def perform(self):
        self.stage.send(self.act())

    def act(self):
        """Do the step, and return the report that has yet to be sent."""
        if self.step is Step.PREPARE:
            request = self.stage.requests[self.work.effect] = Request(self.work.tool, **json.loads(self.work.args))
            return c.Prepared(*self._about, TOOLS[request.tool], request.keys, Payload(self.work.args))
        if self.step is Step.ISSUE:
            return self._issue()
        checked = self.check()
        return self.undo() if self.step is Step.UNDO and checked.finding is Finding.PRESENT else checked

    def check(self):
        if self.stage.far_side_down:
            return c.Checked(*self._about, None, error="connection refused")
        mark = self.stage.mark(self.work.effect)
        top = [other.id for key in mark.keys for other in self.stage.outside.stacks[key][-1:]]
        return c.Checked(*self._about, self.stage.outside.check(mark), Payload(json.dumps(top)))

    def undo(self):
        with suppress(LedgerUnavailable):  # A test may have it go on although it was given up for dead.
            self.stage.send(c.Found(*self._about))
        if not self.stage.outside.undo(self.stage.mark(self.work.effect)):
            return c.Undone(*self._about, Outcome.ISSUED_ERR, refused=True, error="its condition failed")
        self.stage.log.append(("undo", self.stage.requests[self.work.effect]))
        return c.Undone(*self._about, Outcome.ISSUED_OK)

    def land(self):
        self.stage.land(self.work.effect)

    def time_out(self):
        self.stage.send(self._report(Outcome.ISSUED_UNKNOWN, error="timed out"))

    def _issue(self):
        if self.stage.requests[self.work.effect] in self.stage.rejecting:
            return self._report(Outcome.ISSUED_ERR, error="declined")
        self.land()
        return self._report(Outcome.ISSUED_OK, result=RESULT)

    def _report(self, outcome, **options):
        return c.Report(self.work.run, self.work.effect, outcome, attempt=self.work.attempt, **options)
