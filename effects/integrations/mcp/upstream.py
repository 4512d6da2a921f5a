"""The connection to the MCP server behind the gateway. It has a loop of its own, so any thread can use it."""

import asyncio
import atexit
import os
import shlex
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from string import Template
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from effects import NotApplied

from .policy import Server

T = TypeVar("T")

CONNECT_SECONDS = 120
"""Long enough for `npx` or `uvx` to install a server."""


class Unreachable(NotApplied, ConnectionError):
    """There was no connection, so the request was never sent."""


class Upstream:
    """Connects on first use, and again once the connection is lost. It never sends a request twice."""

    def __init__(self, server: Server, folder: Path) -> None:
        self._server, self._folder = server, folder.resolve()
        self._lock = threading.Lock()
        self._connection: _Connection | None = None
        atexit.register(self.close)

    def call(self, tool: str, args: dict[str, Any], timeout: float, meta: Any = None) -> types.CallToolResult:
        """A protocol error comes back as a result with `is_error`. No answer at all raises."""
        try:
            return self.ask(lambda client: client.call_tool(tool, args, timeout, meta=meta))
        except (ConnectionClosedError, RequestTimeoutError):
            raise
        except MCPError as error:
            return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)

    def tools(self) -> dict[str, types.Tool]:
        tools: dict[str, types.Tool] = {}
        cursor = None
        while True:
            page = self.ask(partial(Client.list_tools, cursor=cursor))
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                return tools

    def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        connection = self._connected()

        async def send() -> T:
            return await request(connection.client)

        try:
            return asyncio.run_coroutine_threadsafe(send(), connection.loop).result()
        except SessionNotFoundError as error:
            connection.close()
            raise Unreachable("The MCP server has restarted, and did not take the request.") from error
        except ConnectionClosedError as error:
            connection.close()
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise self._unreachable(error.__cause__) from error
            raise

    @property
    def client(self) -> Client:
        return self._connected().client

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connected(self) -> "_Connection":
        with self._lock:
            if self._connection is None or self._connection.closed:
                try:
                    self._connection = _Connection(self._open)
                except Exception as error:
                    raise self._unreachable(error) from error
            return self._connection

    def _unreachable(self, error: BaseException) -> Unreachable:
        while inner := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None:
            error = inner
        # Only the program or the host, since arguments and URLs may hold secrets.
        server = (
            httpx2.URL(self._server.url).netloc.decode() if self._server.url else shlex.quote(self._server.command[0])
        )
        return Unreachable(f"Cannot connect to the MCP server {server}: {str(error) or type(error).__name__}.")

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        server = self._server
        # A result that does not fit its schema is still the result of a call that happened.
        connect = partial(Client, read_timeout_seconds=CONNECT_SECONDS, validate_tool_results=False, cache=None)
        if server.url:
            timeout = httpx2.Timeout(30, read=None)  # Each request has its own.
            async with (
                httpx2.AsyncClient(headers=_expanded(server.headers), timeout=timeout) as http,
                connect(
                    streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
                ) as client,
            ):
                yield client
        else:
            program, *args = server.command
            process = StdioServerParameters(command=program, args=args, env=_expanded(server.env), cwd=self._folder)
            async with connect(process) as client:
                yield client


class _Connection:
    def __init__(self, open_client: Callable[[], Any]) -> None:
        self.closed = False
        self._closing = asyncio.Event()
        opened: Future[tuple[Client, asyncio.AbstractEventLoop]] = Future()

        async def hold() -> None:
            try:
                async with open_client() as client:
                    opened.set_result((client, asyncio.get_running_loop()))
                    await self._closing.wait()
            except Exception as error:
                if not opened.done():
                    opened.set_exception(error)
            finally:
                self.closed = True

        self._thread = threading.Thread(target=asyncio.run, args=(hold(),), name="quiesce-mcp", daemon=True)
        self._thread.start()
        self.client, self.loop = opened.result()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(timeout=10)


def _expanded(values: dict[str, str]) -> dict[str, str]:
    try:
        return {name: Template(value).substitute(os.environ) for name, value in values.items()}
    except KeyError as error:
        raise LookupError(f"the policy uses ${error.args[0]}, which is not set") from None
    except ValueError:
        raise ValueError("the policy's env or headers have a stray $. Write $$ for a dollar sign") from None
