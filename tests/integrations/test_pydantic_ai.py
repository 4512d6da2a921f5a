"""What is particular to Pydantic AI: toolsets, deferred calls and tool time-outs."""

import asyncio

import pytest
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    WebSearchTool,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.function import FunctionModel

from effects import DeclarationError, effect
from effects.integrations.pydantic_ai import Gate
from tests.support import eventually

from .frameworks import Pydantic, call

framework = Pydantic()


def test_declared_tools_are_known_through_toolsets_that_rename_them(ledger, world):
    toolsets = [FunctionToolset([world.hold, world.wipe]).prefixed("shop").filtered(lambda ctx, tool: True)]
    agent = framework.agent([], [[call("shop_hold", sku="a")], [call("shop_wipe")]], {"toolsets": toolsets})
    held, wiped = framework.told(ledger.race_sync(lambda _: agent.run("go"), 1).value)
    assert (held, world.log) == ("held a", ["hold a"])
    assert "UndeclaredTool" in wiped


def test_a_run_context_is_passed_on_and_never_stored(ledger):
    @effect(key="k", eager=True, inject={"ctx": lambda scope: None})
    def greet(ctx: RunContext[str], word: str) -> str:
        return f"{word}, {ctx.deps}"

    told = ledger.race_sync(lambda _: framework.run([greet], [[call("greet", word="Hi")]], "Ada"), 1).value
    assert told == ["Hi, Ada"]
    assert [record.args for record in ledger.effects] == ['{"word":"Hi"}']


def test_a_stored_history_that_is_resumed_twice_makes_its_call_once(ledger, world):
    tools, options = [Tool(world.hold, requires_approval=True)], {"output_type": [str, DeferredToolRequests]}
    paused = framework.agent(tools, [[call("hold", sku="a")]], options).run_sync("go")
    with ledger.run("resume") as run:
        for _ in range(2):
            resumed = framework.agent(tools, [], options, ledger=ledger).run_sync(
                message_history=ModelMessagesTypeAdapter.validate_json(paused.all_messages_json()),
                deferred_tool_results=paused.output.build_results(approve_all=True),
                metadata={"quiesce_branch": run.branch("a").id},
            )
            assert framework.told(resumed) == ["held a"]
    run.wait(60)
    assert world.log == ["hold a", "release a"]


@pytest.mark.parametrize("first_has_ended", [False, True])
def test_a_call_that_timed_out_and_is_sent_again_is_shared(ledger, world, first_has_ended):
    world.answering.clear()

    async def shorten_at_first(ctx, definition):
        definition.timeout = 1 if ctx.run_step == 1 else 120
        return definition

    def model(messages, info):
        if len(messages) == 3:
            assert world.entered.wait(60)
            if first_has_ended:
                world.answering.set()
                eventually(lambda: ledger.effects[0].outcome == "issued_ok")
        return ModelResponse([ToolCallPart("hold", {"sku": "a"}) if len(messages) <= 3 else TextPart("done")])

    async def answer_once_asked_again(ctx, **args):
        if ctx.run_step == 2:
            asyncio.get_running_loop().call_later(0.2, world.answering.set)

    tool = Tool(world.hold, prepare=shorten_at_first, args_validator=answer_once_asked_again)
    agent = Agent(FunctionModel(model), tools=[tool], capabilities=[Gate()])
    told = framework.told(ledger.race_sync(lambda _: agent.run("go"), 1).value)
    assert told == ["Timed out after 1 seconds.", "held a"]
    assert world.log == ["hold a"]


def test_a_tool_that_the_provider_runs_must_be_trusted_by_name():
    search = [NativeTool(WebSearchTool())]
    with pytest.raises(DeclarationError, match=r"trusted=\['web_search'\]"):
        framework.agent([], []).run_sync("go", capabilities=search)
    assert framework.agent([], [], trusted=["web_search"]).run_sync("go", capabilities=search).output == "done"
