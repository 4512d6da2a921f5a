"""Faults that strike at a time of their own, rather than in a command or a call."""

from effects.core.commands import Distrust
from effects.core.rows import Traits

from .timing import HEARTBEAT_TIMEOUT, SETTLE
from .workers import Worker
from .world import Mark


def forecast(sim):
    for fault, strike in _STRIKES.items():
        for _ in range(3):
            if sim.strikes(fault):
                sim.spawn(None, strike(sim), after=sim.moment(sim.rng.choice((3, 6, 15))))


def _victim(sim):
    """Preferably a process that is in the middle of something."""
    for _ in range(10):
        if busy := [process for process in sim.processes if process.alive and process.inside]:
            return sim.rng.choice(busy)
        yield 0.1
    return sim.rng.choice([process for process in sim.processes if process.alive])


def _death(sim):
    process = yield from _victim(sim)
    process.alive = False
    sim.note(None, f"{process.name} dies")
    if isinstance(process, Worker):
        Worker(sim)


def _pause(sim):
    process = yield from _victim(sim)
    seconds = sim.moment(2.5 * (HEARTBEAT_TIMEOUT + SETTLE))
    process.paused_until = sim.now + seconds
    sim.note(None, f"{process.name} is paused for {seconds:.1f} s")


def _third_party(sim):
    key = sim.rng.choice(sim.keys)
    if sim.world.stacks[key] and sim.chance(0.4):
        mark = sim.rng.choice(sim.world.stacks[key])
        sim.note(None, f"a third party removes {mark.id}")
        sim.judge.removed_by_others.add(mark.id)
        sim.world.remove(mark)
        return
    mark = Mark(f"other{len(sim.world.landed)}", (key,), Traits())
    sim.note(None, f"a third party changes {key}")
    sim.world.land(mark)
    if sim.chance(0.5):
        yield sim.moment(4)
        sim.note(None, f"the third party changes {key} back")
        sim.world.remove(mark)


def _far_side_down(sim):
    sim.far_side_down_until = sim.now + sim.moment(15)
    sim.note(None, f"the far side is down for {sim.far_side_down_until - sim.now:.1f} s")
    yield 0


def _ledger_down(sim):
    if sim.now >= sim.ledger_down_until:
        seconds = sim.moment(3 * HEARTBEAT_TIMEOUT)
        sim.ledger_down_until = sim.now + seconds
        sim.note(None, f"the ledger is down for {seconds:.1f} s")
        yield seconds
        sim.store.downtime += seconds


def _restore(sim):
    """From a backup of this instant: nothing is lost, but the ledger cannot know that."""
    sim.submit([Distrust(run) for run in sim.store.saved])
    yield 0


_STRIKES = {
    "death": _death,
    "pause": _pause,
    "third party": _third_party,
    "far side down": _far_side_down,
    "ledger down": _ledger_down,
    "restore": _restore,
}
