"""Processes, and their calls on the way to the far side."""

from effects.core.words import Outcome

from .timing import HEARTBEAT_TIMEOUT, SETTLE, TIMEOUT


class Process:
    """A client or a worker. It can die or be paused; a call that has left it flies on."""

    def __init__(self, sim, name):
        self.sim, self.name = sim, name
        self.alive, self.paused_until = True, 0
        self.inside = {}  # The attempts that it has been given and has not yet reported.
        sim.processes.append(self)

    def spawn(self, task, after=0.0):
        self.sim.spawn(self, task, after)

    def insist(self, command):
        while (answer := (yield command)) is None:
            pass
        return answer

    def is_stale(self, asked_at):
        """Nobody starts a call on a grant so old that the ledger may have given its holder up for dead."""
        return self.sim.now - asked_at > HEARTBEAT_TIMEOUT / 2

    def call_out(self, mark, attempt, asked_at, undo=False):
        """Make a call or an undo. Returns its outcome as the caller sees it, and its flight."""
        sim = self.sim
        flight = Flight(sim, mark, attempt, asked_at, undo)
        if sim.now < sim.far_side_down_until or sim.strikes("rejected call"):
            flight.end(lands=False)
            yield sim.moment()
            return Outcome.ISSUED_ERR if sim.chance(0.8) else Outcome.ISSUED_UNKNOWN, flight
        if sim.strikes("call with no answer"):
            sim.spawn(None, flight.fly(sim.moment(sim.rng.choice((0.3, 2 * SETTLE))), lands=sim.chance(0.6)))
            yield sim.moment()
            flight.last_chance = min(flight.last_chance, sim.now + SETTLE)
            return Outcome.ISSUED_UNKNOWN, flight
        duration = sim.moment(2.5 * TIMEOUT if sim.strikes("slow call") else 0.3)
        sim.spawn(None, flight.fly(duration, lands=True))
        while flight.accepted is None:
            yield min(duration + sim.moment(0.1), 1)
        return Outcome.ISSUED_OK if flight.accepted else Outcome.ISSUED_ERR, flight


class Flight:
    """It lands within its settle window, as the tool's author promised, unless a fault makes it `late`."""

    def __init__(self, sim, mark, attempt, asked_at, undo):
        self.sim, self.mark, self.attempt, self.undo = sim, mark, attempt, undo
        self.heard_at = asked_at
        self.last_chance = asked_at + TIMEOUT + SETTLE
        self.accepted, self.refused, self.late = None, False, False
        sim.judge.on_send(self)
        sim.flights.append(self)

    def fly(self, duration, lands):
        sim = self.sim
        arrives_at = sim.now + duration
        while (left := arrives_at - sim.now) > 1e-9:
            window = min(self.last_chance, self.heard_at + HEARTBEAT_TIMEOUT + SETTLE) - sim.now
            if window < 0.01 and not self.late:
                if not (lands and sim.strikes("call beyond its window")):
                    break
                self.late = True
                sim.judge.on_late(self)
            yield left if self.late else min(left, window - 0.005, SETTLE / 2)
        self.end(lands)

    def end(self, lands):
        sim, mark = self.sim, self.mark
        sim.flights.remove(self)
        if lands and self.undo:
            self.refused = not sim.world.undo(mark)
        elif lands:
            sim.world.land(mark)
        self.accepted = lands and not self.refused
        what = f"the undo of {mark.id}" if self.undo else mark.id
        sim.note(mark.id, f"world: {what} {'lands' if self.accepted else 'fails'}{' late' * self.late}")
        sim.judge.on_end(self)
