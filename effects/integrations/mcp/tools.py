"""A policy's rules as declared tools. The gateway and the workers build the same ones."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import types

from effects import (
    Absent,
    Changed,
    Corrective,
    DeclarationError,
    Effect,
    NotApplied,
    PreconditionFailed,
    Present,
    Tool,
    current_effect,
    effect,
    read_only,
)

from . import policy as policies
from .expressions import evaluate, fill
from .metadata import EFFECT_META
from .policy import Options, Policy, Rule, Step
from .upstream import Upstream

Json = dict[str, Any]
Tools = dict[str, Tool[..., Any]]


class ToolError(Exception):
    """The server answered with an error, which alone does not prove that it did nothing."""

    def __init__(self, result: types.CallToolResult) -> None:
        super().__init__(_text(stored(result)))
        self.result = result


class Rejected(ToolError, NotApplied):
    """An error that the policy says means that nothing happened."""


def load(path: str | Path) -> Tools:
    """The mutating tools of a policy, for a worker. The server is not reached until one of them is needed."""
    policy = policies.read(path)
    tools = declare(policy, Upstream(policy.server, policy.path.parent))
    return {tool.name: tool for tool in tools.values() if not tool.read_only}


def declare(policy: Policy, upstream: Upstream) -> Tools:
    """Each of the policy's tools, by the server's name for it."""
    tools: Tools = {}
    for name, rule in policy.tools.items():
        if rule.corrective and getattr(policy.tools.get(rule.corrective.tool), "kind", "read_only") == "read_only":
            raise policy.mistake(f"tools.{name}.corrective", f"{rule.corrective.tool} is not a mutating tool here")
        try:
            tool = _Proxy(name, rule, upstream, tools).declare()
        except DeclarationError as error:
            raise policy.mistake(f"tools.{name}", error) from None
        if any(tool.name == other.name for other in tools.values()):
            raise policy.mistake(f"tools.{name}", f"another tool is named {tool.name}")
        tools[name] = tool
    return tools


def stored(result: types.CallToolResult) -> Json:
    """A result as the ledger keeps it. Text that is JSON is also kept parsed, so that `redact` finds its fields."""
    kept = result.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta", "result_type"})
    if result.structured_content is None and _text(kept).lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            kept["parsed"] = json.loads(_text(kept))
    return kept


class _Proxy:
    def __init__(self, name: str, rule: Rule, upstream: Upstream, siblings: Tools) -> None:
        self._name, self._rule, self._upstream, self._siblings = name, rule, upstream, siblings

    def declare(self) -> Tool[..., Any]:
        rule = self._rule
        options = {name: value for name in Options.__struct_fields__ if (value := getattr(rule, name)) is not None}
        options.setdefault("name", self._name)
        if rule.kind == "read_only":
            return read_only(key=rule.keys, name=options["name"])(self.read)
        tool = effect(key=rule.keys, eager=rule.kind == "eager", **options)(self.call)
        for hook in rule.steps:
            getattr(tool, hook)(getattr(self, hook))
        return tool

    def read(self, /, **args: Any) -> Json:
        return stored(self._upstream.call(self._name, args, self._rule.timeout))

    def call(self, /, **args: Any) -> Json:
        e = current_effect()
        result = self._upstream.call(self._name, args, self._rule.timeout, {EFFECT_META: e.id})
        if result.is_error:
            rejected = evaluate(self._rule.rejected, _names(e) | {"reply": _reply(stored(result))})
            raise Rejected(result) if rejected else ToolError(result)
        return stored(result)

    def snapshot(self, e: Effect) -> Json:
        # An error is kept too: "no such file" is what was there before.
        return _reply(stored(self._send("snapshot", e)))

    def check(self, e: Effect) -> Present | Absent | Changed:
        check = self._rule.check
        assert check
        result = self._send("check", e)
        reply = _reply(stored(result))
        names = _names(e) | {"reply": reply}
        if not result.is_error and evaluate(check.present, names):
            return Present(reply)
        if evaluate(check.absent, names):
            return Absent()
        if result.is_error:
            raise ToolError(result)
        return Changed(reply)

    def undo(self, e: Effect) -> None:
        assert self._rule.undo
        result = self._send("undo", e)
        if result.is_error:
            refused = evaluate(self._rule.undo.refused, _names(e) | {"reply": _reply(stored(result))})
            raise PreconditionFailed(_text(stored(result))) if refused else ToolError(result)

    def corrective(self, e: Effect) -> Corrective:
        step = self._rule.corrective
        assert step
        return Corrective(self._siblings[step.tool], fill(step.args, _names(e)), step.reason)

    def _send(self, hook: str, e: Effect) -> types.CallToolResult:
        step: Step = self._rule.steps[hook]
        try:
            args = fill(step.args, _names(e))
        except Exception as error:
            raise NotApplied(f"The arguments of its {hook} cannot be made: {error}") from error
        return self._upstream.call(step.tool, args, self._rule.timeout)


def _names(e: Effect) -> Json:
    # A check's reply stands in for a result that was lost. It is not one, so expressions are not given it as one.
    result = _reply(e.result) if e.result and "content" in e.result else None
    return {"id": e.id, "scope": e.scope, "args": e.args, "result": result, "before": e.before, "observed": e.observed}


def _reply(result: Json) -> Json:
    """A result as expressions see it."""
    data = result.get("structuredContent", result.get("parsed"))
    return {"text": _text(result), "data": data, "error": result.get("isError", False)}


def _text(result: Json) -> str:
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
