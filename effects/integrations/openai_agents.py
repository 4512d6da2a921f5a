"""The OpenAI Agents SDK. Needs `quiesce[openai-agents]`."""

import copy
import functools
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from agents import Agent, FunctionTool, Handoff, RunContextWrapper
from agents.mcp import MCPToolMetaContext
from agents.tool_context import ToolContext

from effects import Ledger, SpeculativeEffectViolation, Staged

from ._agents import UndeclaredTool, acalling, explain, is_declared, names, require_trusted, validating

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


def protect(agent: AnyAgent, *, trusted: Collection[str] = (), ledger: Ledger | None = None) -> AnyAgent:
    """Gate the tools of `agent`, and of every agent that it can hand off to or call as a tool. Changes them in place.

    `trusted` names undeclared tools, hosted tools, MCP servers and handoffs that may run all the same. `ledger` finds
    a branch by its id after a resume.
    """
    trusted = names(trusted)
    for each in list(_reachable(agent, trusted, set())):
        unseen = [tool.name for tool in each.tools if not isinstance(tool, FunctionTool)]
        require_trusted([*unseen, *(server.name for server in each.mcp_servers)], trusted, f"The agent {each.name}")
        each.tools = [_gated(tool, trusted, ledger) if isinstance(tool, FunctionTool) else tool for tool in each.tools]
    return agent


async def gateway_meta(call: MCPToolMetaContext, ledger: Ledger | None = None) -> dict[str, Any]:
    """The `tool_meta_resolver` of an MCP server that is a Quiesce gateway. Needs `quiesce[mcp]`."""
    from .mcp import meta

    async with acalling(ledger, [call.run_context.context], _response(call.run_context)):
        return dict(await meta())


def _response(context: RunContextWrapper[Any]) -> object:
    """Tools are not told which response asked for them. The run's input and its call ids so far name it as well.

    The SDK lists all of a response's calls before it starts one, and stores the list with a paused run.
    """
    return context.turn_input, sorted(context._tool_invocations)


def _reachable(agent: Agent[Any], trusted: frozenset[str], seen: set[int]) -> Iterator[Agent[Any]]:
    if id(agent) in seen:
        return
    seen.add(id(agent))
    yield agent
    for inner in filter(None, map(_agent_behind, agent.tools)):
        yield from _reachable(inner, trusted, seen)
    for handoff in agent.handoffs:
        target = (handoff._agent_ref and handoff._agent_ref()) if isinstance(handoff, Handoff) else handoff
        if isinstance(target, Agent):
            yield from _reachable(target, trusted, seen)
        elif isinstance(handoff, Handoff):
            require_trusted([handoff.tool_name], trusted, f"The agent {agent.name}")


def _agent_behind(tool: object) -> Agent[Any] | None:
    return getattr(tool, "_agent_instance", None)


def _gated(tool: FunctionTool, trusted: frozenset[str], ledger: Ledger | None) -> FunctionTool:
    function = getattr(tool, "__wrapped__", None)
    allowed = tool.name in trusted or is_declared(function) or _agent_behind(tool)
    tool = copy.copy(tool)
    # `function_tool` makes an invoker that turns any exception into "an error occurred", which invites a retry, and
    # that `needs_approval` relies on. So the gate goes inside it. A copied tool has an invoker of its own.
    inside = hasattr(tool.on_invoke_tool, "_invoke_tool_impl")
    owner, name = (tool.on_invoke_tool, "_invoke_tool_impl") if inside else (tool, "on_invoke_tool")
    invoke = getattr(getattr(owner, name), "ungated", getattr(owner, name))

    @functools.wraps(invoke, assigned=())
    async def gate(context: ToolContext[Any], arguments: str) -> Any:
        try:
            if not allowed:
                raise UndeclaredTool(tool.name)
            async with acalling(ledger, [context.context], _response(context)):
                with validating(function):
                    result = await invoke(context, arguments)
        except SpeculativeEffectViolation as refusal:
            return explain(refusal)
        return str(result) if isinstance(result, Staged) else result

    vars(gate)["ungated"] = invoke
    setattr(owner, name, gate)
    return tool
