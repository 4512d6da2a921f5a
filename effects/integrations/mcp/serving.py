"""The gateway's two transports."""

import hmac
import socket
from typing import Any

import anyio
import uvicorn
from mcp.server import Server
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.stdio import stdio_server


def over_stdio(server: Server[Any]) -> None:
    async def serve() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)


def over_http(server: Server[Any], listener: socket.socket, token: str) -> None:
    """Whoever can call the gateway can use its token and its server's credentials, so they must show that token."""
    host, port = listener.getsockname()[:2]
    auth = AuthSettings.model_validate({"issuer_url": f"http://localhost:{port}", "resource_server_url": None})
    app = server.streamable_http_app(host=host, auth=auth, token_verifier=_OneToken(token))
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=30)).run([listener])


class _OneToken:
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def verify_token(self, token: str) -> AccessToken | None:
        known = hmac.compare_digest(token.encode(), self._token)
        return AccessToken(token=token, client_id="agent", scopes=[]) if known else None
