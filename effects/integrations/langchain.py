"""LangChain agents and LangGraph graphs. Needs `quiesce[langchain]`."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import OmitFromOutput
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command
from pydantic import BaseModel

from effects import Ledger, SpeculativeEffectViolation, Staged, current_branch

from ._agents import BRANCH, UndeclaredTool, acalling, calling, explain, is_declared, names, require_trusted, validating

Reply = ToolMessage | Command[Any]


class GateState(AgentState[Any]):
    quiesce_branch: NotRequired[Annotated[str, OmitFromOutput]]


class Gate(AgentMiddleware[GateState, Any]):
    """Middleware for `create_agent`, and the source of a `ToolNode` for a graph of your own.

    `trusted` names undeclared tools that may run all the same. `ledger` finds a branch by its id after a resume.
    """

    state_schema = GateState

    def __init__(self, *, trusted: Collection[str] = (), ledger: Ledger | None = None) -> None:
        self._trusted = names(trusted)
        self._ledger = ledger

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        return ToolNode(tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options)

    def step(self, state: object) -> AbstractContextManager[None]:
        """For a node that calls tools itself: when LangGraph runs the node again, its calls are replays."""
        return calling(self._ledger, [state], _task())

    def astep(self, state: object) -> AbstractAsyncContextManager[None]:
        return acalling(self._ledger, [state], _task())

    def before_agent(self, state: GateState, runtime: Runtime[Any]) -> dict[str, Any] | None:
        # In the state, the branch is checkpointed, so a resume needs nothing but its thread's id.
        branch = current_branch()
        return {BRANCH: branch.address} if branch else None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        require_trusted(_hosted(request), self._trusted)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        require_trusted(_hosted(request), self._trusted)
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]) -> Reply:
        try:
            self._require_declared(request.tool)
            with calling(self._ledger, [request.state], _response(request)), _validating(request.tool, "func"):
                return handler(_stageable(request))
        except SpeculativeEffectViolation as refusal:
            return _refused(request, refusal)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        try:
            self._require_declared(request.tool)
            async with acalling(self._ledger, [request.state], _response(request)):
                with _validating(request.tool, "coroutine"):
                    return await handler(_stageable(request))
        except SpeculativeEffectViolation as refusal:
            return _refused(request, refusal)

    def _require_declared(self, tool: BaseTool | None) -> None:
        if tool is None or tool.name in self._trusted:
            return  # LangGraph itself answers a name that the model made up, with the list of real ones.
        functions = _functions(tool).values()
        if not functions or not all(map(is_declared, functions)):
            raise UndeclaredTool(tool.name)


def _functions(tool: BaseTool) -> dict[str, Callable[..., Any]]:
    return {name: function for name in ("func", "coroutine") if (function := getattr(tool, name, None))}


def _validating(tool: BaseTool | None, preferred: str) -> AbstractContextManager[None]:
    """An `args_schema` may be the user's own, or a JSON Schema, by which LangChain validates nothing."""
    function = getattr(tool, preferred, None) or getattr(tool, "func", None)
    model = tool and tool.args_schema
    return validating(function, model) if isinstance(model, type) and issubclass(model, BaseModel) else nullcontext()


def _stageable(request: ToolCallRequest) -> ToolCallRequest:
    """LangChain ends the agent if a tool that has an artifact returns anything but a pair."""
    tool = request.tool
    if tool is None or tool.response_format != "content_and_artifact":
        return request
    paired = {name: _paired(function) for name, function in _functions(tool).items()}
    return request.override(tool=tool.model_copy(update=paired))


def _paired(function: Callable[..., Any]) -> Callable[..., Any]:
    def pair(result: object) -> object:
        return (str(result), None) if isinstance(result, Staged) else result

    async def acall(*args: Any, **kwargs: Any) -> object:
        return pair(await function(*args, **kwargs))

    def call(*args: Any, **kwargs: Any) -> object:
        return pair(function(*args, **kwargs))

    return functools.wraps(function)(acall if inspect.iscoroutinefunction(function) else call)


def _hosted(request: ModelRequest[Any]) -> list[str]:
    """A dict is a tool that the model's provider runs. Each provider names it in its own way."""
    specs = (tool for tool in request.tools if isinstance(tool, dict))
    return [spec.get("name") or spec.get("type") or next(iter(spec)) for spec in specs]


def _task() -> str | None:
    info = get_runtime().execution_info
    return info.task_id if info else None


def _response(request: ToolCallRequest) -> str | None:
    """The id of the message that asked for the call, or else of the graph's step. Both survive a resume."""
    state = request.state
    messages = state.get("messages", ()) if isinstance(state, Mapping) else getattr(state, "messages", state)
    for message in reversed(messages) if isinstance(messages, Sequence) else ():
        asked = message.tool_calls if isinstance(message, AIMessage) else ()
        if any(call["id"] == request.tool_call["id"] for call in asked):
            if message.id:
                return str(message.id)
            break
    step = request.runtime.execution_info
    return step.checkpoint_id if step else None


def _refused(request: ToolCallRequest, refusal: SpeculativeEffectViolation) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(explain(refusal), name=call["name"], tool_call_id=call["id"], status="error")
