"""The judge. It holds what the ledger has stored against what the world, the agents and the operators saw."""

import json
from collections import defaultdict

from effects.core import commands as c
from effects.core.answers import Done, Staged
from effects.core.values import run_of
from effects.core.words import (
    ENDINGS,
    LEFT_OVER,
    Action,
    BranchStatus,
    Cause,
    EscalationStatus,
    Fate,
    Finding,
    LeaseStatus,
    Mode,
    Outcome,
    Status,
    Step,
    UndoStatus,
)

from .store import Violation
from .timing import HEARTBEAT_TIMEOUT

RECORDED_FIRST = "recorded first"
HONEST_ENDINGS = "honest endings"
FAIL_CLOSED = "fail closed"
LOSERS_FIRST = "losers first"
UNKNOWN_STAYS_UNKNOWN = "unknown stays unknown"
ONCE = "once"
NOTHING_WAITS_UNSEEN = "nothing waits unseen"
EVERY_RUN_ENDS = "every run ends"
ONE_HISTORY = "a key has one history"
STALE_READS = "stale reads"
DECISIONS = "decisions are bound to what was seen"

_SAID_TO_BE_GONE = frozenset(
    {Fate.ABSENT, Fate.FAILED, Fate.WITHDRAWN, Fate.DROPPED, Fate.SKIPPED, Fate.SHARED, Fate.UNDONE, Fate.FIXED}
)
_ACCEPTED = LEFT_OVER | {Fate.KEPT}


class Judge:
    def __init__(self, sim):
        self.sim, self.world, self.saved = sim, sim.world, sim.store.saved
        self.marks, self.digests = {}, {}
        self.results = defaultdict(set)  # By branch: the effects whose results its agent has.
        self.queued = defaultdict(set)  # By branch: the calls that its agent was told are staged.
        self.seen = defaultdict(list)  # By branch: the other marks that its keyed reads saw.
        self.seen_own = defaultdict(set)  # By branch: its own calls that any read of its saw.
        self.relied_on = set()  # Those of a winner. Only a person may have them undone.
        self.told_done = defaultdict(set)  # By branch: calls refused because it had made them already.
        self.winners = {}
        self.reports = {}
        self.looks = {}
        self.actions_taken = set()
        self.announced = set()
        self.reported = set()
        self.arrived = set()
        self.refused = set()  # Effects that nobody may try to undo until a person says so.
        self.accepted_once = set()  # Effects that have been committed or become leftovers.
        self.removed_by_others = set()
        self.late = set()  # Effects with a call beyond its window, which voids every promise about them
        self.unheard = defaultdict(set)  # except an honest ending, once the ledger has heard that the call landed.

    # What the actors tell it.

    def on_ask(self, mark, digest):
        self.marks[mark.id], self.digests[mark.id] = mark, digest

    def on_told(self, branch, answer, digest):
        same = self.digests[answer.effect] == digest
        require(same, ONE_HISTORY, branch, f"{digest} was answered with {answer.effect}, which is another call")
        (self.queued if type(answer) is Staged else self.results)[branch].add(answer.effect)

    def on_duplicate(self, branch, digest):
        self.told_done[branch].add(digest)

    def on_read(self, branch, marks, keyed):
        for mark in marks:
            effect = self.saved[run_of(branch)].effects.get(mark.id)
            if effect and effect.mode is Mode.EAGER and effect.branch_id == branch:
                self.seen_own[branch].add(mark.id)
            elif keyed:
                self.seen[branch].append(mark)

    def on_look(self, case):
        self.looks[case.id, case.revision] = _shown(self.saved[case.run_id].effects[case.effect_id])

    def on_late(self, flight):
        self.late.add(flight.mark.id)
        if not flight.undo:
            self.unheard[flight.mark.id].add(flight.attempt)

    def on_send(self, flight):
        mark = flight.mark
        name, saved = mark.id, self.saved[run_of(mark.id)]
        effect, undo = saved.effects.get(name), saved.compensations.get(name)
        if flight.undo:
            recorded = undo.status is not UndoStatus.READY and undo.started_at is not None
            require(recorded, RECORDED_FIRST, name, f"the undo of {name} left with no record")
        else:
            recorded = effect is not None and flight.attempt in effect.unreported
            require(recorded, RECORDED_FIRST, name, f"{name} left with no record")
            undoable = undo is not None or not (mark.traits.reversible and effect.mode is Mode.EAGER)
            require(undoable, RECORDED_FIRST, name, f"{name} left with no record of how to undo it")
        if not mark.traits.idempotent and name not in self.late:
            twice = self._may_land(name, flight.undo) or (not flight.undo and self.world.copies[name])
            require(not twice, ONCE, name, f"{'the undo of ' * flight.undo}{name} was sent again, and may land twice")

    def on_end(self, flight):
        name = flight.mark.id
        deduplicated = flight.mark.traits.idempotent and name in self.arrived
        if flight.accepted and not flight.undo:
            self.arrived.add(name)
        if flight.accepted and not flight.undo and name not in self.late and not deduplicated:
            self._check_nothing_provisional_beneath(flight.mark)
        if flight.accepted:
            self._check_run(run_of(name))

    # After each transaction.

    def after_batch(self, batch, commands, applied):
        for command, answer in zip(commands, applied.answers, strict=True):
            if type(answer) is Done:
                self._on_accepted(command, batch)
        for event in batch.events:
            if event.type == "run.partial_effects":
                self.reports[event.run_id] = json.loads(event.data)
            elif event.type == "escalation.opened":
                self.announced.add(json.loads(event.data)["escalation_id"])
        for job in applied.assignments:
            if job.step is not Step.ISSUE:
                self._check_others(self.saved[job.run], job, applied.assignments)
            if job.step is Step.UNDO:
                self._check_undo(self.saved[job.run], job.effect)
            elif job.step is Step.ISSUE and self.saved[job.run].effects[job.effect].mode is Mode.STAGED:
                self._check_staged_call(self.saved[job.run], job.effect)
        for run in batch.books:
            self._check_run(run)

    def _on_accepted(self, command, batch):
        saved = self.saved[command.run]
        match command:
            case c.Heartbeat():
                self._heard(command.calls, 1)
            case c.Working():
                self._heard([command.effect], command.attempt)
            case c.Report(outcome=Outcome.ISSUED_OK) if (command.effect, command.attempt) not in self.reported:
                self.reported.add((command.effect, command.attempt))
                self.unheard[command.effect].discard(command.attempt)
                effect = saved.effects[command.effect]
                if command.delivered and effect.mode is Mode.EAGER and command.run not in self.winners:
                    self.results[effect.branch_id].add(effect.id)
            case c.Checked(finding=Finding.CHANGED) | c.Undone(refused=True):
                if any(event.subject == command.effect and event.type in _FINDINGS for event in batch.events):
                    self._on_refusal(saved.effects[command.effect], command)
            case c.Select() if command.run not in self.winners:
                self.winners[command.run] = command.branch
                self._check_selection(saved, command)
            case c.Decide():
                self._on_decision(saved, command, batch)

    def _heard(self, names, attempt):
        for flight in self.sim.flights:
            if flight.mark.id in names and flight.attempt == attempt:
                flight.heard_at = self.sim.now

    def _on_refusal(self, effect, command):
        if effect.attempt == command.attempt and effect.outcome is Outcome.ISSUED_OK:
            self.refused.add(effect.id)

    def _on_decision(self, saved, decision, batch):
        effect = saved.effects[saved.escalations[decision.escalation].effect_id]
        self.actions_taken.add(decision.action)
        shown = self.looks.pop((decision.escalation, decision.revision), None)
        require(shown, DECISIONS, effect.id, f"two decisions were taken on one look at {effect.id}")
        if decision.action is Action.APPROVE and decision.proposal is None and effect.corrective_id:
            require(shown == _shown(effect), DECISIONS, effect.id, f"{effect.id} changed before it was approved")
        if decision.action is Action.RETRY and shown[-1] is Outcome.ISSUED_OK:
            self.relied_on.discard(effect.id)
        elif decision.action is Action.KEEP:
            self.results[self.winners[effect.run_id]].add(effect.id)
        if decision.action in (Action.RETRY, Action.HAPPENED):
            self.refused.discard(effect.id)
        elif decision.action is Action.FIXED:
            # An outcome later in the same batch may have made it a stray again.
            removed = effect.fate in _SAID_TO_BE_GONE or (effect.fate is Fate.STRAY and effect.corrects is None)
            self.world.set_by_hand(self.marks[effect.id], present=not removed)

    # The promises.

    def _may_land(self, name, undo=False):
        return any(f.mark.id == name and f.undo == undo and not f.late for f in self.sim.flights)

    def _is_or_may_be_there(self, name):
        deduplicated = name in self.world.landed and self.marks[name].traits.idempotent
        return self.world.copies[name] or (self._may_land(name) and not deduplicated)

    def _wanted_by(self, saved, branch):
        """What the branch's agent expects in the world if it wins. A shared link may stand in for a staged call."""
        wanted = set(self.results[branch])
        for name in self.queued[branch]:
            if saved.effects[name].fate is Fate.SHARED:
                links = (link.id for link in saved.effects.values() if link.holders.get(branch) == name)
                name = next((link for link in links if self.digests[link] == self.digests[name]), name)
            wanted.add(name)
        return wanted

    def _check_selection(self, saved, select):
        branch, now = select.branch, self.sim.now
        for flight in self.sim.flights:
            effect = saved.effects.get(flight.mark.id)
            if effect and effect.branch_id == branch and effect.running and effect.attempt == 1:
                dead = now - flight.heard_at > HEARTBEAT_TIMEOUT
                require(dead, HONEST_ENDINGS, branch, f"a branch won while it was inside {effect.id}")
        own = self._wanted_by(saved, branch)
        made = {e.digest for e in saved.effects.values() if e.id in own or e.outcome is not Outcome.NOT_ISSUED}
        for digest in self.told_done[branch] - made:
            raise Violation(HONEST_ENDINGS, select.run, f"the winner was told that it had made {digest}, but had not")
        self.relied_on |= self.seen_own[branch]
        if select.allow_stale:
            return
        for mark in self.seen[branch]:
            if mark.id in self.marks and mark.id not in own and mark.id not in self.late:
                effect = self.saved[run_of(mark.id)].effects[mark.id]
                accepted = effect.mode is not Mode.EAGER or effect.fate in _ACCEPTED or mark.id in self.accepted_once
                fresh = accepted or mark.id in self.removed_by_others
                require(fresh, STALE_READS, branch, f"the winner read {mark.id}, which is {effect.fate}")

    def _check_others(self, saved, job, claimed_with):
        issued_since = {other.effect for other in claimed_with if other.step is Step.ISSUE}
        keys = set(saved.effects[job.effect].keys)
        shown = [(o.id, o.outcome, o.fate, o.result, o.undo_result) for o in job.others if o.id not in issued_since]
        stored = [
            (e.id, e.outcome, e.fate, e.result, e.undo_result)
            for e in saved.effects.values()
            if keys.intersection(e.keys) and e.id != job.effect and e.id not in issued_since
            if e.mode is Mode.EAGER or e.outcome is not Outcome.NOT_ISSUED
        ]
        require(shown == stored, ONE_HISTORY, job.effect, f"{job.effect} is shown other calls as they no longer are")

    def _check_undo(self, saved, name):
        require(name not in self.refused, FAIL_CLOSED, name, f"{name} was found changed, and is retried by itself")
        for branch in saved.branches.values():
            if branch.status is not BranchStatus.LOST and name not in self.late:
                wanted = name in self._wanted_by(saved, branch.id)
                require(not wanted, FAIL_CLOSED, name, f"{name} is to be undone, but branch {branch.name} has it")
        unasked = name in self.relied_on and saved.branches[self.winners[saved.run.id]].status is BranchStatus.WON
        require(not unasked, HONEST_ENDINGS, name, f"{name} is to be undone, but the winner saw that it had landed")
        require(saved.effects[name].leased, FAIL_CLOSED, name, f"{name} is to be undone without a lease")
        if self.world.copies[name] and name not in self.late:
            for above in self.world.covering(self.marks[name]):
                ours = above.id in saved.effects and above.id not in self.late
                ours = ours and saved.effects[above.id].mode is Mode.EAGER
                require(not ours, FAIL_CLOSED, name, f"{name} is to be undone from beneath {above.id}")

    def _check_staged_call(self, saved, name):
        call, winner = saved.effects[name], self.winners.get(saved.run.id)
        require(call.branch_id == winner, LOSERS_FIRST, name, f"{name} is issued, but its branch did not win")
        wanted = self._wanted_by(saved, winner)
        require(name in wanted, HONEST_ENDINGS, name, f"{name} is issued, but its agent never heard that it was staged")
        for other in saved.effects.values():
            if other is call or other.id in self.late or other.id not in self.marks:
                continue
            if other.id not in wanted and other.mode is Mode.EAGER and other.fate not in LEFT_OVER:
                there = self._is_or_may_be_there(other.id)
                require(not there, LOSERS_FIRST, name, f"{name} is issued while the stray {other.id} is unresolved")
            elif other.id in wanted and other.mode is Mode.STAGED and other.seq < call.seq:
                done = other.id in self.world.landed or other.decided_by
                require(done, LOSERS_FIRST, name, f"{name} is issued before {other.id}, which was staged first")

    def _check_nothing_provisional_beneath(self, mark):
        run = run_of(mark.id)
        for key in mark.keys:
            for other in self.world.stacks[key]:
                foreign = other.id in self.marks and run_of(other.id) != run and other.id not in self.late
                if foreign and (mark.traits.exclusive or other.traits.exclusive):
                    effect = self.saved[run_of(other.id)].effects[other.id]
                    fixed = effect.mode is not Mode.EAGER or effect.fate in _ACCEPTED or other.id in self.accepted_once
                    fixed = fixed or effect.dispute is Cause.LATE  # It came back after its keys were let go.
                    require(fixed, ONE_HISTORY, None, f"{mark.id} landed on {other.id}, which may yet be undone")

    def _check_run(self, run):
        saved = self.saved[run]
        for name, effect in saved.effects.items():
            if effect.fate in _ACCEPTED:
                self.accepted_once.add(name)
            if name in self.late or name not in self.marks:
                continue
            if effect.fate in _SAID_TO_BE_GONE and self._is_or_may_be_there(name):
                raise Violation(UNKNOWN_STAYS_UNKNOWN, run, f"{name} is called {effect.fate}, but is or may be there")
            if effect.outcome is Outcome.ISSUED_OK and name not in self.world.landed:
                raise Violation(UNKNOWN_STAYS_UNKNOWN, run, f"{name} is called done, but never landed")
            if self.world.copies[name] > 1:
                raise Violation(ONCE, run, f"{name} landed twice")
        for case in saved.escalations:
            if case not in self.announced:
                raise Violation(NOTHING_WAITS_UNSEEN, run, f"the escalation {case} was stored without its event")
        if saved.run.status in ENDINGS:
            self._check_ending(saved)
        else:
            self._check_it_is_not_forgotten(saved)

    def _check_ending(self, saved):
        run, status, copies = saved.run.id, saved.run.status, self.world.copies
        wanted = self._wanted_by(saved, self.winners[run]) if saved.run.winner_committed else set()
        listed = set()
        if status not in (Status.COMMITTED, Status.ABORTED):
            report = self.reports.get(run)
            require(report and report["status"] == status, HONEST_ENDINGS, run, f"{run} is {status} with no report")
            correctives = [call["corrective"] for call in report["leftovers"] if call["corrective"]]
            listed = {call["id"] for call in report["leftovers"] + correctives}
            wanted -= {call["id"] for call in report["winner_did_not_get"]}
        for name in saved.effects:
            if name in listed or self.unheard.get(name):
                continue
            if copies[name] > (name in wanted):
                raise Violation(HONEST_ENDINGS, run, f"{run} is {status}, and does not tell of {name} in the world")
            if name in wanted and not copies[name] and name not in self.removed_by_others and name not in self.late:
                raise Violation(HONEST_ENDINGS, run, f"{run} is {status}, but the winner's {name} is not in the world")

    def _check_it_is_not_forgotten(self, saved):
        run = saved.run
        if run.status is Status.OPEN:
            if run.due_at is None:
                raise Violation(NOTHING_WAITS_UNSEEN, run.id, f"{run.id} is open, and no timer would find it abandoned")
            return
        moving = any(effect.due_at is not None or (effect.running and run.due_at) for effect in saved.effects.values())
        if not (moving or _open_cases(saved) or any(e.queued_at for e in saved.leases.values())):
            raise Violation(NOTHING_WAITS_UNSEEN, run.id, f"{run.id} is {run.status}, with nothing due and nobody told")
        if run.status is Status.ESCALATED and not _open_cases(saved):
            raise Violation(NOTHING_WAITS_UNSEEN, run.id, f"{run.id} is escalated, with no open escalation")

    def at_the_end(self):
        for run, saved in self.saved.items():
            self._check_run(run)
            require(not _open_cases(saved), NOTHING_WAITS_UNSEEN, run, f"{run} has ended with an open escalation")
            held = [lease.key for lease in saved.leases.values() if lease.status is not LeaseStatus.RELEASED]
            require(not held, ONE_HISTORY, run, f"{run} has ended, and still holds or awaits {held}")


_FINDINGS = ("effect.checked", "undo.refused")


def require(holds, rule, subject, message):
    if not holds:
        raise Violation(rule, subject and run_of(subject), message)


def _shown(effect):
    return effect.proposal, effect.observed, effect.outcome


def _open_cases(saved):
    return any(case.status is EscalationStatus.OPEN for case in saved.escalations.values())
