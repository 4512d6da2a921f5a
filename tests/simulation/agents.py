"""An orchestrator and its racing branches, speaking to the ledger as the client does."""

from itertools import count

from effects.core import commands as c
from effects.core.answers import Done, Granted, Pending, Refused, Shared, Staged
from effects.core.values import Payload
from effects.core.words import Outcome

from .flights import Process
from .timing import HEARTBEAT_EVERY, HEARTBEAT_TIMEOUT
from .world import Mark

_ARGS = Payload("{}")
_RESULT = Payload('"done"')


class Client(Process):
    def __init__(self, sim, run):
        super().__init__(sim, f"the client of {run}")
        self.run, self.left = run, False
        self.lanes = {}  # By branch: how many of its tasks are still at work.
        self._ids = count(1)
        self._conformity, self._parallelism = sim.rng.choice((0.3, 0.6, 0.9)), sim.rng.choice((0, 0.1, 0.7))
        self._plan = [self._draw_call() for _ in range(sim.rng.randint(1, 3))]
        self.spawn(self._orchestrate(), after=sim.moment(2))

    @property
    def finished(self):
        return not self.alive or (self.left and not any(self.lanes.values()))

    def _draw_call(self):
        rng, keys = self.sim.rng, self.sim.keys
        tool = rng.choice(list(self.sim.tools))
        touched = sorted({rng.choice(keys) for _ in range(rng.choice((1, 1, 1, 2)))})
        return tool, touched, f"{tool}({'+'.join(touched)},{rng.randint(1, 2)})"

    def _orchestrate(self):
        sim, run = self.sim, self.run

        def sometimes(*values):
            return sim.rng.choice(values) if sim.chance(0.06) else None

        yield from self.insist(
            c.Open(
                run,
                run,
                scope=sometimes("tenant") or "",
                deadline=sometimes(1, 4),
                max_effects=sometimes(2, 4) or 100,
                max_branch_effects=sometimes(1, 2),
                max_irreversible=sometimes(0, 1),
                stage=sometimes(True, False) or False,
            )
        )
        self.spawn(self._heartbeats(), after=HEARTBEAT_EVERY)
        for name in "abc"[: sim.rng.randint(1, 3)]:
            branch = (yield from self.insist(c.Fork(run, name, deadline=sometimes(0.5, 2)))).branch
            self.lanes[branch] = 2 if sim.chance(self._parallelism) else 1
            for _ in range(self.lanes[branch]):
                self.spawn(self._lane(branch), after=sim.moment(0.6))
        branches = list(self.lanes)
        sim.rng.shuffle(branches)
        for branch in branches:
            if sim.chance(0.15):
                yield sim.moment(1.5)
                yield from self.insist(sim.rng.choice((c.Prune, c.Prune, c.Rollback, c.Preview))(run, branch))
            elif sim.chance(0.9) and (yield from self._select(branch)):
                break
        else:
            yield sim.moment(2)
            yield from self.insist(c.Abort(run))
        self.left = True
        yield c.Describe(run)

    def _select(self, branch):
        sim = self.sim
        impatient = sim.chance(0.15)
        yield sim.moment(1)
        while self.lanes[branch] and not impatient:
            yield 0.3
        command = c.Select(self.run, branch, allow_stale=sim.chance(0.2))
        while type(answer := (yield from self.insist(command))) is Pending:
            yield 0.4
        return type(answer) is Done

    def _heartbeats(self):
        while not self.left or any(self.lanes.values()):
            yield c.Heartbeat(self.run, list(self.inside))
            yield HEARTBEAT_EVERY

    def _lane(self, branch):
        """Branches mostly follow their run's plan, so that they often ask for the same calls."""
        sim = self.sim
        for step, planned in enumerate(self._plan):
            if sim.chance(0.15):
                yield from self._read(branch)
            call = planned if sim.chance(self._conformity) else self._draw_call()
            origin = f"response{step}" if sim.chance(0.5) else None
            for _ in range(2 if sim.chance(0.15) else 1):
                yield from self._call(branch, *call, origin)
            if sim.chance(0.1):
                yield from self._read(branch)
        self.lanes[branch] -= 1

    def _new_id(self):
        return f"{self.run}-{next(self._ids)}"

    def _read(self, branch):
        sim, key, began_at = self.sim, self.sim.rng.choice(self.sim.keys), self.sim.now
        named, covered = sim.rng.choice((([key], [key]), ([key], [key]), (["k*"], sim.keys), ([], sim.keys)))
        yield sim.moment()
        seen = [mark for key in covered for mark in sim.world.stacks[self._in_scope(key)]]
        yield sim.moment(sim.rng.choice((0.1, 2)))
        yield from self.insist(c.Looked(self.run, branch, self._new_id(), "look", named, began_at))
        sim.judge.on_read(branch, seen, keyed=bool(named))

    def _in_scope(self, key):
        return self.sim.store.saved[self.run].run.scope + key

    def _call(self, branch, tool, keys, digest, origin):
        sim, run, name = self.sim, self.run, self._new_id()
        mark = Mark(name, tuple(map(self._in_scope, keys)), sim.tools[tool])
        keys = [] if sim.chance(0.005) else keys
        sim.judge.on_ask(mark, digest)
        awaits = None
        for _ in range(8):
            asked_at = sim.now
            answer = yield c.Call(run, branch, name, tool, 1, mark.traits, keys, digest, _ARGS, run, origin, awaits)
            if type(answer) is Pending:
                awaits = answer.awaits
                yield 0.5
            elif answer is not None or sim.chance(0.5):
                break
        match answer:
            case None | Pending():
                yield from self.insist(c.Withdraw(run, branch, name))
            case Staged() | Shared() if sim.strikes("lost answer") and origin:
                yield HEARTBEAT_TIMEOUT + 1  # Its task dies before it confirms, and is run again.
                yield from self._call(branch, tool, keys, digest, origin)
            case Staged() | Shared():
                sim.judge.on_told(branch, answer, digest)
                yield from self.insist(c.Confirm(run, branch, answer.effect))
            case Refused(error="DuplicateEffect"):
                sim.judge.on_duplicate(branch, digest)
            case Granted():
                self.inside[name] = None
                yield from self.insist((yield from self._issue(mark, asked_at)))
                del self.inside[name]

    def _issue(self, mark, asked_at):
        sim = self.sim
        snapshot_stored = True
        if sim.chance(0.1):
            yield sim.moment(2 * HEARTBEAT_EVERY)
            asked_at = sim.now
            snapshot_stored = type((yield c.Snapshot(self.run, mark.id, _RESULT))) is Done
        if not snapshot_stored or self.is_stale(asked_at):
            return c.Report(self.run, mark.id, Outcome.NOT_ISSUED)
        outcome, _ = yield from self.call_out(mark, 1, asked_at)
        storable = outcome is Outcome.ISSUED_OK and sim.chance(0.97)
        return c.Report(self.run, mark.id, outcome, _RESULT if storable else None, delivered=sim.chance(0.93))
