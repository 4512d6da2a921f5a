"""Performing one step for a worker: run the user's code, and turn whatever it does into a command for the ledger."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from effects.client import context, outcomes, tracing
from effects.client.errors import DeclarationError, PreconditionFailed
from effects.client.flows import Invoke
from effects.client.records import Absent, Changed, Corrective, Effect, OtherCall, OtherCalls, Present
from effects.client.tool import Tool
from effects.core import masking
from effects.core.commands import MIDWAY, Checked, Command, Found, Prepared, Proposed, Report, Snapshot, Undone
from effects.core.dispatch import Assignment
from effects.core.errors import LedgerUnavailable, UnkeyedSpeculativeEffect
from effects.core.others import Other
from effects.core.points import reached
from effects.core.values import Payload
from effects.core.words import Finding, Outcome, Step

AnyTool = Tool[..., Any]


def invoke(tool: AnyTool, hook: str, effect: Effect) -> Any:
    """Run one of the tool's hooks, `def` or `async def`."""
    with context.holding(context.effect, effect):
        return Invoke(tool.hooks[hook], (effect,)).block()


def issue(tool: AnyTool, effect: Effect) -> Any:
    with context.holding(context.effect, effect):
        return Invoke(tool.fn, (), effect.args).block()


def check(tool: AnyTool, effect: Effect) -> tuple[Finding, Any]:
    """What the tool's check found, and what it saw."""
    match invoke(tool, "check", effect):
        case Present(result):
            return Finding.PRESENT, result
        case Absent():
            return Finding.ABSENT, None
        case Changed(observed):
            return Finding.CHANGED, observed
        case other:
            raise DeclarationError(
                f"The check of {tool.name} must return Present(...), Absent() or Changed(...), "
                f"not {type(other).__name__}."
            )


class Attempt:
    """`may_start` says whether the grant is still fresh. It is asked just before anything that changes the world.

    `note_tool` is told of the tool that a proposed corrective would call.
    """

    def __init__(
        self,
        tools: Mapping[str, AnyTool],
        work: Assignment,
        may_start: Callable[[], bool],
        note_tool: Callable[[AnyTool], None],
    ) -> None:
        self._tools, self._work, self._may_start, self._note_tool = tools, work, may_start, note_tool
        self._tool, self._secrets = tools[work.tool], work.secrets
        self._about = (work.run, work.effect, work.attempt)
        self._started = False
        """Whether the call or the undo has been entered."""
        self._checked: tuple[Finding, Any, Payload | None] | None = None
        self._span = tracing.StepSpan(work)

    def perform(self) -> Command:
        """Never raises. After a `MIDWAY` command has been stored, call it again for the rest."""
        with self._span.current():
            try:
                command = _STEPS[self._work.step](self)
            except BaseException as error:
                command = self._failed(outcomes.describe(error, self._secrets))
            if failure := getattr(command, "error", ""):
                tracing.mark_failed(failure)
        if not isinstance(command, MIDWAY):
            self._span.end()
        return command

    def _failed(self, error: str) -> Command:
        """For an error that the call or the undo did not raise itself. After either has started, it proves nothing."""
        work = self._work
        match work.step:
            case Step.ISSUE:
                outcome = Outcome.ISSUED_UNKNOWN if self._started else Outcome.NOT_ISSUED
                return Report(work.run, work.effect, outcome, error=error, attempt=work.attempt)
            case Step.UNDO if self._started:
                return Undone(*self._about, Outcome.ISSUED_UNKNOWN, error=error)
            case Step.PROPOSE:
                return Proposed(*self._about, None, error)
            case Step.PREPARE:
                return Prepared(*self._about, None, error=error)
        return Checked(*self._about, None, error=error)

    def _issue(self) -> Command:
        tool, work, effect = self._tool, self._work, self._effect()
        if "snapshot" in tool.hooks and work.before is None:
            before = tool.codecs.before.encode(invoke(tool, "snapshot", effect), self._secrets)
            self._secrets.update(masking.hidden_in(before))  # The call may quote them in an error.
            work.before = before.unmasked or before.json
            return Snapshot(work.run, work.effect, before, work.attempt)
        tool.signature.bind(**effect.args)
        self._require_fresh_grant("worker.before_call")
        try:
            result = issue(tool, effect)
        except BaseException as error:
            return outcomes.raised(tool, work.run, work.effect, error, self._secrets, work.attempt)
        reached("worker.after_call")
        return outcomes.returned(tool, work.run, work.effect, result, self._secrets, work.attempt)

    def _check(self) -> tuple[Finding, Any, Payload | None]:
        effect = self._effect()
        reached("worker.before_check")
        finding, seen = check(self._tool, effect)
        reached("worker.after_check")
        return finding, seen, None if finding is Finding.ABSENT else self._kept(seen)

    def _check_then_undo(self) -> Command:
        tool = self._tool
        finding, seen, observed = self._checked = self._checked or self._check()
        if finding is not Finding.PRESENT or self._work.step is Step.CHECK:
            return Checked(*self._about, finding, observed)
        if "undo" not in tool.hooks:
            raise DeclarationError(f"This version of {tool.name} has no undo.")
        if not self._work.seen:
            self._work.seen = True
            return Found(*self._about)
        effect = replace(self._effect(), observed=seen)  # Read afresh, since the check may have changed what it got.
        self._require_fresh_grant("worker.before_undo")
        try:
            result = invoke(tool, "undo", effect)
        except BaseException as error:
            refused, reason = isinstance(error, PreconditionFailed), outcomes.describe(error, self._secrets)
            return Undone(*self._about, outcomes.outcome_of(tool, error), observed, refused=refused, error=reason)
        reached("worker.after_undo")
        return Undone(*self._about, Outcome.ISSUED_OK, observed, None if result is None else self._kept(result))

    def _propose(self) -> Command:
        corrective = invoke(self._tool, "corrective", self._effect())
        if corrective is None:
            return Proposed(*self._about, None)
        if not isinstance(corrective, Corrective) or not isinstance(corrective.tool, Tool):
            raise DeclarationError(f"The corrective of {self._tool.name} must return Corrective(tool, args) or None.")
        self._note_tool(tool := corrective.tool)
        validated = tool.codecs.args.passed_on(corrective.args, self._tool.codecs.args, self._args())
        _, args, secrets = tool.codecs.args.encode(corrective.args, self._secrets, validated)
        shown, whole = (
            masking.to_json({"tool": tool.name, "version": tool.version, "args": json.loads(text), "reason": reason})
            for text, reason in (
                (args.json, masking.scrub_message(corrective.reason, secrets)),
                (args.unmasked or args.json, corrective.reason),
            )
        )
        return Proposed(*self._about, Payload(shown, None if whole == shown else whole), signature=tool.declaration)

    def _prepare(self) -> Command:
        tool, codec = self._tool, self._tool.codecs.args
        values = codec.decode(self._work.args, to_call=True)
        args = codec.encode(values, self._secrets, validated=values).payload
        # Only what this tool redacts, as in an agent's call. The ledger looks for the rest of the run's secrets.
        if not (keys := tool.options.keys.of(values, codec.encode(values, validated=values).secrets)):
            raise UnkeyedSpeculativeEffect(f"{tool.name} has no key, so it cannot be a corrective.")
        signature = tool.declaration if self._work.version == tool.version else ""
        return Prepared(*self._about, tool.traits, keys, args, signature=signature)

    def _require_fresh_grant(self, point: str) -> None:
        if not self._may_start():
            raise LedgerUnavailable("It was not started, because this worker had lost touch with the ledger.")
        reached(point)
        self._started = True

    def _kept(self, value: Any) -> Payload | None:
        payload, _ = self._tool.codecs.other.keep(value, self._secrets)
        self._secrets.update(masking.hidden_in(payload))  # The undo may quote them in an error.
        return payload

    def _args(self) -> dict[str, Any]:
        work, codec = self._work, self._tool.codecs.args
        if work.version != self._tool.version:
            return codec.decode_older(work.args)
        return codec.decode(work.args, to_call=work.step is Step.ISSUE)

    @cached_property
    def _injected(self) -> dict[str, Any]:
        return self._tool.injected(self._work.scope, {})

    def _effect(self) -> Effect:
        work, codecs = self._work, self._tool.codecs
        return Effect(
            work.effect,
            self._args() | self._injected,
            work.scope,
            work.version,
            result=codecs.result.decode(work.result),
            before=codecs.before.decode(work.before),
            observed=codecs.other.decode(work.observed),
            others=OtherCalls(lambda: [self._other(other) for other in work.others]),
        )

    def _other(self, other: Other) -> OtherCall:
        self._secrets.update(other.secrets)  # The hook is about to see them, and may quote them in an error.
        tool, plain = self._tools.get(other.tool), self._tool.codecs.other
        return OtherCall(
            other.id,
            other.branch,
            other.tool,
            tool.codecs.args.decode_older(other.args or "{}") if tool else plain.decode(other.args),
            other.outcome,
            other.fate,
            (tool.codecs.result if tool else plain).decode(other.result),
            plain.decode(other.undo_result),
        )


_STEPS: dict[Step, Callable[[Attempt], Command]] = {
    Step.ISSUE: Attempt._issue,
    Step.CHECK: Attempt._check_then_undo,
    Step.UNDO: Attempt._check_then_undo,
    Step.PROPOSE: Attempt._propose,
    Step.PREPARE: Attempt._prepare,
}
