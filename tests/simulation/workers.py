"""Workers: they claim due steps and carry them out against the world."""

from effects.core import commands as c
from effects.core.answers import Done
from effects.core.dispatch import Offer
from effects.core.values import Payload
from effects.core.words import Finding, Outcome, Step

from .flights import Process
from .timing import HEARTBEAT_EVERY, TIMEOUT
from .world import Mark

_RESULT = Payload('"done"')


def proposal(tool, key):
    return Payload(f'{{"tool":"{tool}","version":1,"args":{{"key":"{key}"}}}}')


class Worker(Process):
    def __init__(self, sim):
        super().__init__(sim, f"worker {len(sim.processes)}")
        self.threads = sim.rng.choice((1, 4, 4))
        self.spawn(self._claim())

    def _claim(self):
        sim = self.sim
        tools = {tool: [1] for tool in sim.tools}
        while True:
            yield None
            if free := self.threads - len(self.inside):
                asked_at = sim.now
                for job in (yield Offer(self.name, tools, free)) or ():
                    self.inside[job.effect, job.attempt] = None
                    self.spawn(self._perform(job, asked_at))
                    self.spawn(self._heartbeats(job), after=HEARTBEAT_EVERY)

    def _heartbeats(self, job):
        while (job.effect, job.attempt) in self.inside:
            yield c.Working(job.run, job.effect, job.attempt)
            yield HEARTBEAT_EVERY

    def _perform(self, job, asked_at):
        step = {
            Step.ISSUE: self._issue,
            Step.CHECK: self._check,
            Step.UNDO: self._undo,
            Step.PROPOSE: self._propose,
            Step.PREPARE: self._prepare,
        }[job.step]
        yield from self.insist((yield from step(job, asked_at)))
        del self.inside[job.effect, job.attempt]

    def _issue(self, job, asked_at):
        outcome = Outcome.NOT_ISSUED
        if not self.is_stale(asked_at):
            outcome, _ = yield from self.call_out(self.sim.judge.marks[job.effect], job.attempt, asked_at)
        result = _RESULT if outcome is Outcome.ISSUED_OK else None
        return c.Report(job.run, job.effect, outcome, result, attempt=job.attempt)

    def _check(self, job, asked_at):
        sim, mark = self.sim, self.sim.judge.marks[job.effect]
        yield sim.moment(0.1)
        failed = sim.now < sim.far_side_down_until or sim.strikes("failing check")
        finding = None if failed else sim.world.check(mark)
        top = [sim.world.stacks[key][-1].id for key in mark.keys if sim.world.stacks[key]]
        if finding is Finding.ABSENT and mark.traits.reversible and any(name.startswith("other") for name in top):
            finding = Finding.CHANGED  # Someone else's is there, and the tool cannot tell whether ours ever was.
        yield sim.moment(1.5 * TIMEOUT if sim.strikes("slow call") else 0.2)
        observed = None if finding in (None, Finding.ABSENT) else Payload(f'"{" ".join(top)}"')
        return c.Checked(job.run, job.effect, job.attempt, finding, observed)

    def _undo(self, job, asked_at):
        checked = yield from self._check(job, asked_at)
        if checked.finding is not Finding.PRESENT:
            return checked
        outcome, refused = Outcome.NOT_ISSUED, False
        on_record = job.seen or type((yield from self.insist(c.Found(job.run, job.effect, job.attempt)))) is Done
        if on_record and not self.is_stale(asked_at):
            mark = self.sim.judge.marks[job.effect]
            outcome, flight = yield from self.call_out(mark, job.attempt, asked_at, undo=True)
            refused = flight.refused and outcome is Outcome.ISSUED_ERR
        return c.Undone(job.run, job.effect, job.attempt, outcome, checked.observed, refused=refused)

    def _propose(self, job, asked_at):
        sim = self.sim
        yield sim.moment()
        proposed = proposal(sim.rng.choice(list(sim.tools)), sim.rng.choice(sim.keys)) if sim.chance(0.8) else None
        return c.Proposed(job.run, job.effect, job.attempt, proposed)

    def _prepare(self, job, asked_at):
        sim, key = self.sim, job.args.split('"')[3]
        yield sim.moment()
        if sim.strikes("failing check"):
            return c.Prepared(job.run, job.effect, job.attempt, None, error="the arguments do not fit")
        sim.judge.on_ask(Mark(job.effect, (job.scope + key,), sim.tools[job.tool]), "corrective")
        return c.Prepared(job.run, job.effect, job.attempt, sim.tools[job.tool], [key], Payload(job.args))
