"""The application that docs/frameworks.md supposes. MODEL picks the framework of its model, which refunds order 17."""

import os
from pathlib import Path


def look_up(order: str) -> str:
    """Look up an order."""
    return "paid"


def refund(order: str) -> str:
    """Refund an order."""
    with Path("refunds").open("a") as file:
        print(order, file=file)
    return "refunded"


STEPS = ["look_up", "refund"]
ARGS = {"order": "17"}

match os.environ.get("MODEL"):
    case "langchain":
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Model(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(self, tools, **options):
                return self

            def _generate(self, messages, *options, **more):
                calls = [{"name": name, "args": ARGS, "id": name} for name in STEPS[len(messages) // 2 :][:1]]
                return ChatResult(generations=[ChatGeneration(message=AIMessage("Done.", tool_calls=calls))])

        model = Model()
    case "openai":
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        def respond(call):
            calls = [function_call(name, ARGS, call_id=name) for name in STEPS[len(call.input) // 2 :][:1]]
            return calls or [assistant_message("Done.")]

        model = ScriptedModel([ModelStep.respond(respond) for _ in range(9)])
    case "pydantic":
        from pydantic_ai import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        def respond(messages, info):
            calls = [ToolCallPart(name, ARGS) for name in STEPS[len(messages) // 2 :][:1]]
            return ModelResponse(calls or [TextPart("Done.")])

        model = FunctionModel(respond)
