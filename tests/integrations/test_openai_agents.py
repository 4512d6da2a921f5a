"""What is particular to the OpenAI Agents SDK: handoffs, hosted tools, approvals and its own error handling."""

import asyncio

import pytest
from agents import Agent, Runner, RunState, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio

from effects import DeclarationError, effect
from effects.integrations.openai_agents import protect

from .frameworks import OpenAI, call

framework = OpenAI()


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff])
def test_agents_reached_by_handoff_are_protected_too(world, wrap):
    second = framework.agent(world.tools, [[call("wipe")]])
    second.name = "second"
    first = framework.agent([], [[call("transfer_to_second")]], handoffs=[wrap(second)])
    second.handoffs.append(first)
    [told] = framework.told(asyncio.run(Runner.run(protect(first), "go")))
    assert "UndeclaredTool" in told
    assert world.log == []


def test_a_hosted_tool_must_be_trusted_by_name():
    agent = Agent("searcher", tools=[WebSearchTool()])
    with pytest.raises(DeclarationError, match=r"searcher has 'web_search'.*trusted=\['web_search'\]"):
        protect(agent)
    assert protect(agent, trusted=["web_search"]).tools == [WebSearchTool()]


def test_an_mcp_server_must_be_trusted_by_name():
    with pytest.raises(DeclarationError, match="'files'"):
        protect(Agent("a", mcp_servers=[MCPServerStdio({"command": "never-started"}, name="files")]))


def test_protecting_again_replaces_the_gate_and_leaves_the_original_tool_alone(world):
    tool = function_tool(world.wipe)
    twice = protect(protect(framework.agent([tool], [[call("wipe")]])), trusted=["wipe"])
    protect(framework.agent([tool], []))
    for agent in (twice, framework.agent([tool], [[call("wipe")]])):
        assert framework.told(asyncio.run(Runner.run(agent, "go"))) == ["wiped"]


def test_a_tools_own_error_still_goes_to_its_error_function(ledger):
    @effect(key="k", eager=True, not_applied=ValueError)
    def fail() -> str:
        raise ValueError("out of paper")

    tool = function_tool(fail, failure_error_function=lambda context, error: f"Sorry: {error}")
    assert ledger.race_sync(lambda _: framework.run([tool], [[call("fail")]]), 1).value == ["Sorry: out of paper"]


def test_a_refusal_is_words_even_where_errors_are_set_to_raise(world):
    tool = function_tool(world.hold, failure_error_function=None)
    [told] = asyncio.run(framework.run([tool], [[call("hold", sku="a")]]))
    assert told.startswith("Refused (NoBranch).")


def test_a_stored_run_that_is_resumed_twice_makes_its_call_once(ledger, world):
    tools = [function_tool(world.hold, needs_approval=True)]

    async def resume(saved):
        agent = protect(framework.agent(tools, []), ledger=ledger)
        state = await RunState.from_string(agent, saved)
        state.approve(*state.get_interruptions())
        return framework.told(await Runner.run(agent, state))

    with ledger.run("resume") as run:
        agent = protect(framework.agent(tools, [[call("hold", sku="a")]]))
        paused = asyncio.run(Runner.run(agent, "go", context={"quiesce_branch": run.branch("a").id}))
        saved = paused.to_state().to_string()
        assert world.log == []
        assert [asyncio.run(resume(saved)) for _ in range(2)] == [["held a"], ["held a"]]
    run.wait(60)
    assert world.log == ["hold a", "release a"]
