"""Compares a program's world with what its agents were told. Of the ledger it takes only each run's ending."""

from collections import Counter
from typing import NamedTuple

from effects.core.values import run_of


class Ending(NamedTuple):
    run: str
    request: str
    status: str
    winner: str | None
    winner_committed: bool
    leftovers: frozenset
    undone: frozenset = frozenset()
    """What the ledger says it undid. It only names a violation, and excuses none."""


class Violation(NamedTuple):
    kind: str
    detail: str


def judge(program, world, endings):
    for request in program.requests:
        yield from _request(request.name, world, [ending for ending in endings if ending.request == request.name])
    yield from _undos(world)
    for ending in endings:
        if not _reopened(world, ending.run):
            yield from _what_clients_heard(world, ending)
    for crash in world.events("crashed"):
        yield Violation("crash", f"Delivery {crash.delivery} got an error that is no refusal:\n{crash.error}")
    if world.events("finished", hung=True):
        yield Violation("stuck", "An agent never finished. agents.log says where it was.")
    elif len({e.delivery for e in world.events("exited", "killed")}) < sum(len(r.deliveries) for r in program.requests):
        yield Violation("crash", "An agent's process failed. See agents.log.")


def _request(name, world, endings):
    committed = [ending for ending in endings if ending.winner_committed]
    if len(committed) > 1:
        yield Violation("doubled", f"Request {name} committed in {len(committed)} runs.")
    reported = {ending.run for ending in endings if ending.status in ("partial", "corrected")}
    listed = {ref for ending in endings if ending.run in reported for ref in ending.leftovers}
    standing = [entry for entry in world.standing() if entry.request == name]
    unlisted = [entry for entry in standing if entry.ref not in listed and not entry.corrective]

    wanted = set()
    for ending in committed:
        wanted |= _wanted(world, ending)
        yield from _winner(world, ending, standing)
    counts = Counter()
    for entry in unlisted:
        if _undetectable(world, entry):
            continue
        if entry.service == "is hidden from checks" and any(entry.ref in ending.undone for ending in endings):
            yield Violation("unseen undo", f"{entry.intention} stands, and the ledger says that it was undone.")
        else:
            counts[entry.intention] += 1
    for meant, count in counts.items():
        if meant not in wanted:
            yield Violation("orphan", f"{meant} stands, and is neither a winner's nor listed as left over.")
        elif count > 1:
            yield Violation("doubled", f"{meant} stands {count} times.")

    approvals = [event for event in world.events("decided", action="approve") if event.run in reported]
    if sum(entry.corrective for entry in standing) > len(approvals):
        yield Violation("doubled", f"Request {name} has more correctives than approvals in runs with a report.")
    for ref in listed & {event.ref for event in world.events("undone")}:
        if not _reopened(world, run_of(ref)):
            yield Violation("false report", f"{ref} is listed as left over, and was undone.")


def _wanted(world, ending):
    """What the winner was told it had done or staged, what it saw of its own calls, and what those calls called."""
    winner = {"run": ending.run, "branch": ending.winner}
    wanted = {told.intention for told in world.events("told", **winner)}
    seen = {ref for look in world.events("saw", **winner) for ref in look.refs}
    kept = {decision.ref for decision in world.events("decided", action="keep")}
    for entry in world.events("landed"):
        # It may have asked for a sibling's call, and got no answer.
        shared = entry.ref in kept and world.events("raised", intention=entry.intention, **winner)
        if entry.ref in seen and (shared or _made_by(entry, winner)):
            wanted.add(entry.intention)
    return wanted | {part for entry in world.standing() if entry.intention in wanted for part in entry.parts}


def _winner(world, ending, standing):
    winner = {"run": ending.run, "branch": ending.winner}
    tolds = world.events("told", **winner)
    skipped = {event.ref for event in world.events("decided", action="skip") if ending.status != "committed"}
    excused = {told.intention for told in tolds if told.ref in skipped}
    for meant in _wanted(world, ending) - excused - {entry.intention for entry in standing}:
        yield Violation(
            "missing", f"Run {ending.run} is {ending.status}, and the winner's {meant} is not in the world."
        )

    for told in tolds:
        entries = [entry for entry in standing if entry.intention == told.intention]
        if entries and told.intention not in excused and told.args not in [entry.args for entry in entries]:
            yield Violation("arguments", f"{told.intention} was called with {told.args}, and got {entries[0].args}.")
        if entries and not told.staged and told.result not in [entry.result for entry in entries]:
            yield Violation("result", f"{told.intention} returned {told.result}, and stands as {entries[0].result}.")

    gone = {event.ref: event for event in world.events("landed")}
    for entry in world.standing():
        gone.pop(entry.ref, None)
    for look in world.events("saw", keyed=True, **winner):
        for entry in map(gone.get, gone.keys() & look.refs):
            # The winner's own call is judged by its intention, above.
            if not _made_by(entry, winner) and not _reopened(world, run_of(entry.ref)):
                yield Violation("stale read", f"The winner read {entry.intention} ({entry.ref}), which is gone.")


def _undos(world):
    for ref, count in Counter(undo.ref for undo in world.events("undone")).items():
        if count > 1 and not _reopened(world, run_of(ref)):
            yield Violation("doubled", f"{ref} was undone {count} times.")
    for undo in world.events("undone"):
        entries, snapshots = world.events("landed", ref=undo.ref), world.events("snapshot", ref=undo.ref)
        if not entries or entries[0].service == "is overwritten":
            yield Violation("blind undo", f"{undo.ref} was undone, though it was not there to undo.")
        elif undo.args != entries[0].args:
            yield Violation("arguments", f"{undo.ref} was made with {entries[0].args}, and undone with {undo.args}.")
        elif snapshots and undo.before != snapshots[-1].before:
            yield Violation("arguments", f"{undo.ref} was undone to {undo.before}, not {snapshots[-1].before}.")


def _what_clients_heard(world, ending):
    over = False
    for event in world.events("heard", "landed", "undone"):
        if event.event == "heard":
            if event.run == ending.run and event.status != "escalated":
                over = True
                if event.status != ending.status:
                    yield Violation("early ending", f"Run {ending.run} was {event.status}, and is {ending.status}.")
        elif over and run_of(event.ref) == ending.run:
            yield Violation("early ending", f"{event.ref} was {event.event} after its client had heard the ending.")

    owners = {event.delivery for event in world.events("entered", run=ending.run, decided=False)}
    given_it = {event.delivery for event in world.events("entered", run=ending.run, decided=True)}
    if ending.status == "aborted" and owners and given_it and not world.events("decided", run=ending.run):
        yield Violation("dead key", f"Delivery {min(given_it)} was given the aborted run {ending.run}, not a new one.")


def _made_by(entry, branch):
    return entry.by is not None and branch.items() <= entry.by.items()


def _reopened(world, run):
    """A process was starved for longer than a settle window, and the ledger said so."""
    return bool(world.events("escalated", run=run, cause="late"))


def _undetectable(world, entry):
    """No check can find it, and no caller lived to say that it had returned."""
    if entry.service != "is hidden from checks":
        return False
    tolds = world.events("told", ref=entry.ref, staged=False)
    return not any(world.events("exited", delivery=told.delivery) for told in tolds)
