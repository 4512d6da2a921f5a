"""The MCP server that agents talk to. It offers the policy's tools as the real server describes them."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any

import anyio
from jsonschema import Draft202012Validator, exceptions, validators
from mcp import Client, types
from mcp.server import Server, ServerRequestContext
from referencing import Registry

from effects import InvalidRequest, Ledger, NotApplied, SpeculativeEffectViolation, Staged
from effects.client.keys import Keys
from effects.integrations._agents import BRANCH, UndeclaredTool, acalling, explain

from .metadata import BRANCH_META, ORIGIN_META, STATUS_META
from .policy import Policy
from .tools import ToolError, declare
from .upstream import Upstream

logger = logging.getLogger(__name__)

BRANCH_HEADER = "Quiesce-Branch"
CALLS_AT_ONCE = 256


class Gateway:
    """`branch` is the id of the branch for calls that name none."""

    def __init__(self, policy: Policy, upstream: Upstream, ledger: Ledger, branch: str | None = None) -> None:
        self._upstream, self._ledger, self._branch = upstream, ledger, branch
        self._tools = declare(policy, upstream)
        offered = upstream.tools()
        require_fit(policy, offered)
        self._listed = {name: offered[name] for name in policy.tools}
        self._threads = anyio.CapacityLimiter(CALLS_AT_ONCE)

    def server(self) -> Server[Any]:
        client = self._upstream.client
        passed: dict[str, Any] = {}
        if client.server_capabilities.resources:
            passed["on_list_resources"] = self._passing(Client.list_resources, "cursor")
            passed["on_list_resource_templates"] = self._passing(Client.list_resource_templates, "cursor")
            passed["on_read_resource"] = self._passing(Client.read_resource, "uri")
        if client.server_capabilities.prompts:
            passed["on_list_prompts"] = self._passing(Client.list_prompts, "cursor")
            passed["on_get_prompt"] = self._passing(Client.get_prompt, "name", "arguments")
        return Server(
            "quiesce",
            instructions=client.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            **passed,
        )

    def _passing(self, method: Callable[..., Awaitable[Any]], *fields: str) -> Callable[..., Awaitable[Any]]:
        """A handler that hands on a request which, by the protocol, changes nothing."""

        async def handle(request: ServerRequestContext[Any], params: object) -> Any:
            ask = partial(method, **{field: getattr(params, field, None) for field in fields})
            return await anyio.to_thread.run_sync(self._upstream.ask, ask, limiter=self._threads)

        return handle

    async def _list_tools(self, request: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._listed.values()))

    async def _call_tool(
        self, request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, args, given = params.name, params.arguments or {}, request.meta or {}
        headers: Mapping[str, str] = getattr(request.request, "headers", {})
        branch = given.get(BRANCH_META) or headers.get(BRANCH_HEADER) or self._branch
        try:
            self._require_valid(name, args)
            async with acalling(self._ledger, [{BRANCH: branch}], given.get(ORIGIN_META)):
                # If the client cancels, the thread goes on, so that the call's outcome is still recorded.
                call = partial(self._tools[name], **args)
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
        except SpeculativeEffectViolation as refusal:
            return _words(explain(refusal), "refused")
        except ToolError as error:
            return error.result
        except NotApplied as error:
            return _words(f"{name} was not called. {error}", "refused")
        except Exception as error:
            logger.warning("%s got no answer: %s", name, type(error).__name__)
            return _words(f"{name} got no answer ({error}), so do not assume that it did or did not run.", "unknown")
        # A client refuses plain words from a tool that has an output schema, unless they are marked as an error.
        typed = self._listed[name].output_schema is not None
        if isinstance(result, Staged):
            return _words(str(result), "staged", is_error=typed)
        if "content" not in result:
            words = f"{name} is done. Do not call it again. Its answer was lost, and a check saw: {result['text']}"
            return _words(words, "found", is_error=typed)
        return types.CallToolResult.model_validate({key: part for key, part in result.items() if key != "parsed"})

    def _require_valid(self, name: str, args: dict[str, Any]) -> None:
        """The server would see a staged call's arguments only once it is too late for the model to mend them."""
        if name not in self._listed:
            raise UndeclaredTool(name)
        schema = self._listed[name].input_schema
        # With an empty registry, a server's `$ref` cannot make the gateway fetch anything.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        if fault := exceptions.best_match(validator.iter_errors(args)):
            raise InvalidRequest(f"{name} was not called: at {fault.json_path}, {fault.message[:500]}.")


def require_fit(policy: Policy, offered: Mapping[str, types.Tool]) -> None:
    """Find now the mistakes that would otherwise show only when an undo is needed."""

    def require(place: str, what: str, name: str, known: Mapping[str, Any]) -> None:
        if name not in known:
            hint = "".join(f". Did you mean {near}?" for near in get_close_matches(name, known, n=1))
            raise policy.mistake(place, f"{what} {name}{hint}")

    for name, rule in policy.tools.items():
        place = f"tools.{name}"
        require(place, "the server has no tool", name, offered)
        if arguments := offered[name].input_schema.get("properties"):
            for argument in (*Keys(name, rule.keys).arguments, *(rule.same or ())):
                require(place, f"{name} has no argument", argument, arguments)
        for hook, step in rule.steps.items():
            require(f"{place}.{hook}", "the server has no tool", step.tool, offered)
            schema = offered[step.tool].input_schema
            for argument in step.args if schema.get("properties") else ():
                require(f"{place}.{hook}", f"{step.tool} has no argument", argument, schema["properties"])
            if missing := [argument for argument in schema.get("required", ()) if argument not in step.args]:
                raise policy.mistake(f"{place}.{hook}", f"{step.tool} needs the argument {missing[0]}")


def _words(text: str, status: str, is_error: bool = True) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error, _meta={STATUS_META: status})
