"""What happened in a seed, in words. It is recorded only when a seed has failed and is played again."""

from effects.core import commands as c
from effects.core.answers import Pending, Refused
from effects.core.values import run_of

from .timing import START

_ROUTINE = (c.Heartbeat, c.Working, c.Sweep, c.Confirm, c.Describe, c.Open, c.Fork, c.Snapshot, c.Found)
_WORTH_A_LINE = ("attempt.lost", "run.", "escalation.opened", "escalation.resolved")
_LINES = 40


class Trace:
    def __init__(self, sim):
        self.sim, self.lines, self.pending = sim, [], []

    def add(self, subject, text):
        self.lines.append((subject and run_of(subject), self.sim.now - START, text))

    def add_batch(self, batch, commands, applied):
        self.pending = []
        for command, answer in zip(commands, applied.answers, strict=True):
            if not isinstance(command, _ROUTINE) and type(answer) is not Pending:
                said = answer.error if type(answer) is Refused else type(answer).__name__.lower()
                self.add(command.run, f"{self._words(command)} -> {said} {getattr(answer, 'effect', '')}".rstrip())
        for event in batch.events:
            if event.type.startswith(_WORTH_A_LINE) and event.type not in ("run.opened", "run.selected"):
                book = batch.books[event.run_id]
                case = book.open_escalations.get(event.subject)
                detail = book.run.status if event.type == "run.finished" else case.cause if case else ""
                self.add(event.run_id, f"ledger: {event.type} {event.subject or event.run_id} {detail}".rstrip())
        for job in applied.assignments:
            self.add(job.run, f"ledger: assigns {job.step} of {job.effect}, attempt {job.attempt}")

    def _words(self, command):
        saved = self.sim.store.saved[command.run]
        who = command.run + (f".{saved.branches[command.branch].name}" if hasattr(command, "branch") else "")
        match command:
            case c.Call():
                return f"{who} calls {command.digest} as {command.id}" + f" from {command.origin}" * bool(
                    command.origin
                )
            case c.Report() | c.Undone():
                what = "undo of " * (type(command) is c.Undone) + command.effect
                unheard = "" if getattr(command, "delivered", True) else ", not delivered"
                return f"{what}, attempt {command.attempt}, is reported {command.outcome}{unheard}"
            case c.Checked():
                return f"check of {command.effect}, attempt {command.attempt}, finds {command.finding}"
            case c.Decide():
                return f"{command.by} decides '{command.action}' on {saved.escalations[command.escalation].effect_id}"
        subject = getattr(command, "id", None) or getattr(command, "effect", "")
        return f"{who} {type(command).__name__.lower()} {subject}".rstrip()

    def about(self, run, limit=_LINES):
        """The last lines about one run, or about all."""
        tools = [f"  {name}: {_flags(traits)}" for name, traits in self.sim.tools.items()]
        lines = [f"  {at:7.2f}  {text}" for subject, at, text in self.lines if run is None or subject in (run, None)]
        lines += [f"  then     {self._words(command)}" for command in self.pending if not isinstance(command, _ROUTINE)]
        left_out = [f"  ({len(lines) - limit} earlier lines)"] * (len(lines) > limit)
        return "\n".join([*tools, *left_out, *lines[-limit:]])


def _flags(traits):
    return ", ".join(name for name in traits.__struct_fields__ if getattr(traits, name) is True) or "plain"
