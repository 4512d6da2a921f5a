"""Pydantic AI agents. Needs `quiesce[pydantic-ai]`."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic_ai import ModelResponse, RunContext, ToolCallPart, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets.function import FunctionToolsetTool

from effects import Ledger, SpeculativeEffectViolation, Staged

from ._agents import UndeclaredTool, acalling, explain, is_declared, names, require_trusted, validating


@dataclass
class Gate(AbstractCapability[Any]):
    """A capability: `Agent(model, tools=[...], capabilities=[Gate()])`.

    `trusted` names undeclared tools that may run all the same. `ledger` finds a branch by its id after a resume.
    """

    _: KW_ONLY
    trusted: Collection[str] = ()
    ledger: Ledger | None = None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        hosted = request_context.model_request_parameters.native_tools
        require_trusted((tool.unique_id for tool in hosted), names(self.trusted))
        return request_context

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        schema = _function_schema(ctx, tool_def.name)
        function = getattr(schema, "function", None)
        try:
            if tool_def.name not in names(self.trusted) and not is_declared(function):
                raise UndeclaredTool(tool_def.name)
            async with acalling(self.ledger, [ctx.metadata, ctx.deps], _response(ctx)):
                with validating(function if _validates(schema) else None):
                    result = await handler(args)
        except SpeculativeEffectViolation as refusal:
            # Not ModelRetry, which tells the model to try again and ends the run when it has.
            raise ToolFailed(explain(refusal)) from refusal
        return str(result) if isinstance(result, Staged) else result


def _function_schema(ctx: RunContext[Any], name: str) -> Any:
    """What holds the Python function behind a tool, through any toolsets that combine or rename it."""
    tool = ctx.tool_manager.tools.get(name) if ctx.tool_manager and ctx.tool_manager.tools else None
    while source := getattr(tool, "source_tool", None):
        tool = source
    return getattr(tool.call_func, "__self__", None) if isinstance(tool, FunctionToolsetTool) else None


def _validates(schema: Any) -> bool:
    """A tool made with `Tool.from_schema` accepts anything."""
    return schema is not None and getattr(schema.validator, "title", None) != "any"


def _response(ctx: RunContext[Any]) -> object:
    """What names the latest model response, also once the history has been stored and loaded again."""
    latest = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
    return latest and (latest.timestamp.timestamp(), [call.tool_call_id for call in latest.tool_calls])
