"""Operators. They are hasty and take any action, but what they say of the world is true when they say it."""

from effects.core.commands import Decide
from effects.core.words import Action, EscalationStatus

from .workers import proposal


def operator(sim, name):
    patience = sim.rng.choice((1, 4, 12))
    habit = sim.rng.choice((None, Action.APPROVE, Action.APPROVE, Action.RETRY, Action.CHECK, Action.HAPPENED))
    while True:
        yield 0.5 + sim.moment(patience)
        cases = [
            case
            for saved in sim.store.saved.values()
            for case in saved.escalations.values()
            if case.status is EscalationStatus.OPEN
        ]
        if not cases:
            continue
        case = sim.rng.choice(cases)
        action = sim.rng.choice(case.actions if case.actions and sim.chance(0.95) else list(Action))
        action = habit if habit in case.actions and sim.chance(0.6) else action
        writes = action is Action.PROPOSE or (action is Action.APPROVE and sim.chance(0.6))
        written = proposal(sim.rng.choice(list(sim.tools)), sim.rng.choice(sim.keys)) if writes else None
        approvals = sim.rng.choice((1, 1, 2))
        decision = Decide(case.run_id, case.id, action, case.revision, name, proposal=written, approvals=approvals)
        sim.judge.on_look(case)
        yield sim.moment(0.5)
        yield decision


def is_untrue(sim, decision):
    effect = sim.store.saved[decision.run].escalations[decision.escalation].effect_id
    if decision.action in (Action.HAPPENED, Action.NEVER_HAPPENED):
        return bool(sim.world.copies[effect]) != (decision.action is Action.HAPPENED)
    return False
