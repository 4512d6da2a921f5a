"""What is particular to LangChain and LangGraph: threads, `Send`, checkpoints and retries."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt

from effects import DeclarationError, effect, read_only
from effects.integrations.langchain import Gate

from .frameworks import LangChain, call

framework = LangChain()
THREAD = {"configurable": {"thread_id": "1"}}


class State(MessagesState):
    quiesce_branch: str


@read_only
def ask_a_person() -> str:
    """Wait for a person."""
    return interrupt("May I?")


def graph_of(node, **options):
    return StateGraph(State).add_node("node", node, **options).add_edge(START, "node").compile(InMemorySaver())


def test_a_sync_agent_binds_calls_on_its_threads(ledger, world):
    agent = framework.agent(world.tools, [[call("hold", sku="a"), call("hold", sku="b"), call("hold", sku="a")]])
    with ledger.run("sync") as run, run.branch("a"):
        assert framework.told(agent.invoke({"messages": ["go"]})) == ["held a", "held b", "held a"]
    run.wait(60)
    assert sorted(world.log) == ["hold a", "hold b", "release a", "release b"]


def test_a_send_fan_out_gives_each_agent_its_own_branch(ledger, world):
    class Fan(TypedDict):
        branches: dict[str, str]
        done: Annotated[list[str], operator.add]

    def fan_out(state):
        return [Send("attempt", {"sku": sku, "quiesce_branch": id}) for sku, id in state["branches"].items()]

    def attempt(task):
        script = [[call("hold", sku=task["sku"])], [call("email", text=task["sku"])]]
        framework.agent(world.tools, script, ledger=ledger).invoke({**task, "messages": ["go"]})
        return {"done": [task["sku"]]}

    graph = StateGraph(Fan).add_node(attempt).add_conditional_edges(START, fan_out).compile()
    with ledger.run("fan-out") as run:
        branches = {sku: run.branch(sku) for sku in "abc"}
        graph.invoke({"branches": {sku: branch.id for sku, branch in branches.items()}})
        run.select(branches["b"])
    assert run.wait(60).status == "committed"
    assert list(world.holds.values()) == ["b"]
    assert sorted(world.log) == ["email b", "hold a", "hold b", "hold c", "release a", "release c"]


def test_an_agent_resumed_from_its_checkpoint_finds_its_branch(ledger, world):
    saver, approval = InMemorySaver(), [HumanInTheLoopMiddleware({"hold": True})]
    with ledger.run("resume") as run:
        with run.branch("a"):
            first = framework.agent(world.tools, [[call("hold", sku="a")]], saver, approval)
            assert "__interrupt__" in first.invoke({"messages": ["go"]}, THREAD)
        assert world.log == []
        second = framework.agent(world.tools, [], saver, approval, ledger=ledger)
        state = second.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
        assert framework.told(state) == ["held a"]
    run.wait(60)
    assert world.log == ["hold a", "release a"]


@pytest.mark.parametrize("message_id", ["response-1", None])
def test_a_resume_runs_sibling_tools_again_without_repeating_their_effects(ledger, world, message_id):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]  # Unlike add_messages, this gives a message no id.
        quiesce_branch: str

    tools = Gate(ledger=ledger).tool_node([world.hold, world.email, ask_a_person])
    graph = StateGraph(Plain).add_node("tools", tools).add_edge(START, "tools").compile(InMemorySaver())
    asked = framework.message([call("hold", sku="a"), call("ask_a_person")])
    asked.id = message_id
    with ledger.run("siblings") as run:
        branch = run.branch("a")
        assert "__interrupt__" in graph.invoke({"messages": [asked], "quiesce_branch": branch.id}, THREAD)
        assert world.log == ["hold a"]
        assert framework.told(graph.invoke(Command(resume="yes"), THREAD)) == ["held a", "yes"]
        run.select(branch)
    assert run.wait(60).status == "committed"
    assert world.log == ["hold a"]


def test_going_back_to_an_earlier_checkpoint_does_not_repeat_a_refund(ledger, world):
    agent = framework.agent(world.tools, [[call("refund", order="1")]], InMemorySaver())

    async def attempt(branch):
        await agent.ainvoke({"messages": ["go"]}, THREAD)
        [before_tools] = [state for state in agent.get_state_history(THREAD) if state.next == ("tools",)]
        return framework.told(await agent.ainvoke(None, before_tools.config, interrupt_after=["tools"]))

    assert ledger.race_sync(attempt, 1).value == ['{"refunded": "1"}']
    assert world.log == ["refund 1"]


def test_a_node_that_calls_tools_itself_is_resumed_without_repeating_them(ledger, world):
    gate = Gate(ledger=ledger)

    def node(state):
        with gate.step(state):
            held = world.hold("a")
            return {"messages": [held, interrupt("May I?")]}

    graph = graph_of(node)
    with ledger.run("node") as run:
        graph.invoke({"quiesce_branch": run.branch("a").id}, THREAD)
        state = graph.invoke(Command(resume="yes"), THREAD)
        assert [message.text for message in state["messages"]] == ["held a", "yes"]
        assert world.log == ["hold a"]


def test_a_retried_async_node_does_not_repeat_its_calls(ledger, world):
    gate, failures = Gate(), [ConnectionError()]

    async def node(state):
        async with gate.astep(state):
            await world.refund("1")
        if failures:
            raise failures.pop()

    graph = graph_of(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert ledger.race_sync(lambda _: graph.ainvoke({"messages": []}, THREAD), 1).status == "committed"
    assert (failures, world.log) == ([], ["refund 1"])


def test_a_refusal_reaches_the_model_through_middleware_that_catches_errors(ledger, world):
    retry = [ToolRetryMiddleware(max_retries=1, initial_delay=0)]
    agent = framework.agent(world.tools, [[call("refund", order="1")], [call("refund", order="1")]], middleware=retry)
    state = ledger.race_sync(lambda _: agent.ainvoke({"messages": ["go"]}), 1).value
    assert "Do not call it again." in framework.told(state)[1]
    assert world.log == ["refund 1"]


def test_a_name_that_the_model_made_up_is_answered_by_langgraph(world):
    [told] = asyncio.run(framework.run(world.tools, [[call("teleport")]]))
    assert "not a valid tool" in told


@pytest.mark.parametrize("hosted", [{"type": "search"}, {"type": "search_20250305", "name": "search"}, {"search": {}}])
def test_a_tool_that_the_provider_runs_must_be_trusted_by_name(hosted):
    with pytest.raises(DeclarationError, match=r"trusted=\['search'\]"):
        framework.agent([hosted], []).invoke({"messages": ["go"]})
    with pytest.raises(DeclarationError, match=r"trusted=\['search'\]"):
        asyncio.run(framework.run([hosted], []))
    assert framework.agent([hosted], [], trusted=["search"]).invoke({"messages": ["go"]})["messages"][-1].text == "done"


def test_a_tool_runtime_is_passed_on_and_never_stored(ledger):
    @tool("welcome")
    @effect(key="k", eager=True, inject={"runtime": lambda scope: None})
    def greet(word: str, runtime: ToolRuntime) -> str:
        """Greet."""
        return f"{word}, {runtime.state['messages'][0].text}"

    assert ledger.race_sync(lambda _: framework.run([greet], [[call("welcome", word="Hi")]]), 1).value == ["Hi, go"]
    assert [record.args for record in ledger.effects] == ['{"word":"Hi"}']


def test_a_staged_call_is_told_as_queued_by_a_tool_that_returns_an_artifact(ledger, world):
    tools = [tool(each, response_format="content_and_artifact") for each in (world.email, world.refund)]
    script = [[call("email", text="hi")], [call("refund", order="1")]]
    told = ledger.race_sync(lambda _: framework.run(tools, script), 1).value
    assert ["queued, not done" in words for words in told] == [True, True]
    assert world.log == ["email hi", "refund 1"]
