"""The OpenAI Agents SDK. Needs `quiesce[openai-agents]`."""

import copy
import functools
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from agents import Agent, FunctionTool, Handoff
from agents.tool_context import ToolContext

from effects import DeclarationError, Ledger, SpeculativeEffectViolation, Staged

from ._agents import UndeclaredTool, acalling, explain, is_declared, names

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


def protect(agent: AnyAgent, *, trusted: Collection[str] = (), ledger: Ledger | None = None) -> AnyAgent:
    """Gate the tools of `agent`, and of every agent that it can hand off to. Changes them in place.

    `trusted` names undeclared tools, hosted tools, MCP servers and handoffs that may run all the same. `ledger` finds
    a branch by its id after a resume.
    """
    trusted = names(trusted)
    for each in list(_reachable(agent, trusted, set())):
        unseen = [tool.name for tool in each.tools if not isinstance(tool, FunctionTool)]
        for name in (*unseen, *(server.name for server in each.mcp_servers)):
            _require_trusted(each, name, trusted)
        each.tools = [_gated(tool, trusted, ledger) if isinstance(tool, FunctionTool) else tool for tool in each.tools]
    return agent


def _reachable(agent: Agent[Any], trusted: frozenset[str], seen: set[int]) -> Iterator[Agent[Any]]:
    if id(agent) in seen:
        return
    seen.add(id(agent))
    yield agent
    for handoff in agent.handoffs:
        target = (handoff._agent_ref and handoff._agent_ref()) if isinstance(handoff, Handoff) else handoff
        if isinstance(target, Agent):
            yield from _reachable(target, trusted, seen)
        elif isinstance(handoff, Handoff):
            _require_trusted(agent, handoff.tool_name, trusted)


def _require_trusted(agent: Agent[Any], name: str, trusted: frozenset[str]) -> None:
    if name not in trusted:
        raise DeclarationError(
            f"The agent {agent.name} has {name!r}, whose calls Quiesce cannot see or stop. "
            f"Remove it, or pass trusted=[{name!r}] if it changes nothing or is gated elsewhere."
        )


def _gated(tool: FunctionTool, trusted: frozenset[str], ledger: Ledger | None) -> FunctionTool:
    allowed = tool.name in trusted or is_declared(getattr(tool, "__wrapped__", None))
    tool = copy.copy(tool)
    # `function_tool` makes an invoker that turns any exception into "an error occurred", which invites a retry, and
    # that `needs_approval` relies on. So the gate goes inside it. A copied tool has an invoker of its own.
    inside = hasattr(tool.on_invoke_tool, "_invoke_tool_impl")
    owner, name = (tool.on_invoke_tool, "_invoke_tool_impl") if inside else (tool, "on_invoke_tool")
    invoke = getattr(getattr(owner, name), "ungated", getattr(owner, name))

    @functools.wraps(invoke, assigned=())
    async def gate(context: ToolContext[Any], arguments: str) -> Any:
        # Tools are not told which response asked for them. The run's input and its usage so far name it as well.
        response = context.turn_input, context.usage.requests, context.usage.total_tokens
        try:
            if not allowed:
                raise UndeclaredTool(tool.name)
            async with acalling(ledger, [context.context], response):
                result = await invoke(context, arguments)
        except SpeculativeEffectViolation as refusal:
            return explain(refusal)
        return str(result) if isinstance(result, Staged) else result

    vars(gate)["ungated"] = invoke
    setattr(owner, name, gate)
    return tool
