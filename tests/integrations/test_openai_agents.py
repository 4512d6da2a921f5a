"""What is particular to the OpenAI Agents SDK: handoffs, hosted tools, approvals and its own error handling."""

import asyncio

import pytest
from agents import Agent, RunContextWrapper, Runner, RunState, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio

from effects import DeclarationError, effect, read_only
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


def test_an_agent_that_is_called_as_a_tool_is_protected_too(ledger, world):
    inner = framework.agent(world.tools, [[call("wipe"), call("hold", sku="a")]])
    script = [[call("ask", input="go"), call("hold", sku="b"), call("hold", sku="b")]]
    told = ledger.race_sync(lambda _: framework.run([inner.as_tool("ask", "Ask."), world.hold], script), 1).value
    assert (told, sorted(world.log)) == (["done", "held b", "held b"], ["hold a", "hold b"])


def test_a_call_that_timed_out_and_is_sent_again_is_shared(ledger, world):
    @read_only
    def wait() -> str:
        world.answering.set()
        return "waited"

    async def hasty(sku: str) -> str:
        return await asyncio.to_thread(world.hold, sku)

    world.answering.clear()
    tools = [function_tool(hasty, timeout=1), world.hold, wait]
    script = [[call("hasty", sku="a")], [call("wait")], [call("hold", sku="a")]]
    first, _, second = ledger.race_sync(lambda _: framework.run(tools, script, trusted="hasty"), 1).value
    assert "timed out" in first
    assert (second, world.log) == ("held a", ["hold a"])


def test_a_run_context_is_passed_on_and_never_stored(ledger):
    @effect(key="k", eager=True, inject={"ctx": lambda scope: None})
    def greet(ctx: RunContextWrapper[str], word: str) -> str:
        return f"{word}, {ctx.context}"

    assert ledger.race_sync(lambda _: framework.run([greet], [[call("greet", word="Hi")]], "Ada"), 1).value == [
        "Hi, Ada"
    ]
    assert [record.args for record in ledger.effects] == ['{"word":"Hi"}']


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
