"""One way to run a real agent of each framework on its scripted model.

A script is a list of responses, each a list of calls. `run` returns what the model was told about each call.
"""

import itertools
import json
from typing import NamedTuple

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from effects.integrations import langchain as langchain_gate
from effects.integrations import pydantic_ai as pydantic_gate
from effects.integrations.openai_agents import protect
from examples import langchain_race

_ids = itertools.count()


class Call(NamedTuple):
    name: str
    args: dict
    id: str


def call(name, call_id=None, **args):
    return Call(name, args, call_id or f"call-{next(_ids)}")


class LangChain:
    def message(self, calls):
        return AIMessage("", tool_calls=[each._asdict() for each in calls])

    def agent(self, tools, script, checkpointer=None, middleware=(), **gate):
        model = langchain_race.ScriptedModel(responses=[*map(self.message, script), AIMessage("done")])
        middleware = [langchain_gate.Gate(**gate), *middleware]
        return create_agent(model, tools=tools, middleware=middleware, checkpointer=checkpointer)

    def told(self, state):
        return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]

    async def run(self, tools, script, carried=None, **gate):
        return self.told(await self.agent(tools, script, **gate).ainvoke({"messages": ["go"], **(carried or {})}))

    async def stream(self, tools, script):
        states = self.agent(tools, script).astream({"messages": ["go"]}, stream_mode="values")
        return self.told([state async for state in states][-1])

    async def schemas(self, tools, gated):
        seen = []

        class Watching(langchain_race.ScriptedModel):
            def bind_tools(self, tools, **options):
                seen.extend(map(convert_to_openai_tool, tools))
                return self

        middleware = [langchain_gate.Gate()] if gated else []
        agent = create_agent(Watching(responses=[AIMessage("done")]), tools=tools, middleware=middleware)
        await agent.ainvoke({"messages": ["go"]})
        return seen


class OpenAI:
    def agent(self, tools, script, **options):
        steps = [[function_call(name, args, call_id=id) for name, args, id in calls] for calls in script]
        tools = [tool if isinstance(tool, agents.FunctionTool) else agents.function_tool(tool) for tool in tools]
        return agents.Agent("agent", model=ScriptedModel([*steps, [assistant_message("done")]]), tools=tools, **options)

    def told(self, result):
        return [item.raw_item["output"] for item in result.new_items if isinstance(item, agents.ToolCallOutputItem)]

    async def run(self, tools, script, carried=None, **gate):
        return self.told(await agents.Runner.run(protect(self.agent(tools, script), **gate), "go", context=carried))

    async def stream(self, tools, script):
        result = agents.Runner.run_streamed(protect(self.agent(tools, script)), "go")
        async for _ in result.stream_events():
            pass
        return self.told(result)

    async def schemas(self, tools, gated):
        agent = self.agent(tools, [])
        await agents.Runner.run(protect(agent) if gated else agent, "go")
        return [(tool.name, tool.description, tool.params_json_schema) for tool in agent.model.last_call.tools]


class Pydantic:
    def agent(self, tools, script, options=None, **gate):
        parts = [[pydantic_ai.ToolCallPart(*each) for each in calls] for calls in script]
        responses = iter([*parts, [pydantic_ai.TextPart("done")]])
        model = FunctionModel(lambda messages, info: pydantic_ai.ModelResponse(next(responses)))
        return pydantic_ai.Agent(model, tools=tools, capabilities=[pydantic_gate.Gate(**gate)], **(options or {}))

    def told(self, result):
        parts = [part for message in result.all_messages() for part in message.parts]
        return [str(part.content) for part in parts if part.part_kind in ("tool-return", "retry-prompt")]

    async def run(self, tools, script, carried=None, **gate):
        return self.told(await self.agent(tools, script, **gate).run("go", deps=carried))

    async def stream(self, tools, script):
        deltas = [{i: DeltaToolCall(c.name, json.dumps(c.args)) for i, c in enumerate(calls)} for calls in script]
        responses = iter([*deltas, "done"])

        async def respond(messages, info):
            yield next(responses)

        async with self.agent(tools, []).run_stream("go", model=FunctionModel(stream_function=respond)) as result:
            await result.get_output()
        return self.told(result)

    async def schemas(self, tools, gated):
        seen = []

        def model(messages, info):
            seen.extend((tool.name, tool.description, tool.parameters_json_schema) for tool in info.function_tools)
            return pydantic_ai.ModelResponse([pydantic_ai.TextPart("done")])

        capabilities = [pydantic_gate.Gate()] if gated else []
        await pydantic_ai.Agent(FunctionModel(model), tools=tools, capabilities=capabilities).run("go")
        return seen
