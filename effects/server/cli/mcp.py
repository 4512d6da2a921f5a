"""`quiesce mcp`."""

import importlib.util
import os
import socket
from contextlib import suppress
from pathlib import Path

import click

import effects
from effects.server import preflight

from ._shared import clear_errors


class ServeByDefault(click.Group):
    """`quiesce mcp POLICY.toml` is short for `quiesce mcp serve POLICY.toml`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["serve", *args])


@click.group("mcp", cls=ServeByDefault, subcommand_metavar="POLICY.toml | COMMAND [ARGS]...")
def command() -> None:
    """Put a gateway in front of an MCP server."""
    if not all(map(importlib.util.find_spec, ("mcp", "jinja2", "tomlkit"))):
        raise click.ClickException("The gateway needs an extra: pip install 'quiesce[mcp]'.")


policy_argument = click.argument("path", metavar="POLICY.toml", type=click.Path(path_type=Path))


@command.command()
@policy_argument
@click.option("--port", type=click.IntRange(1, 65535), help="Serve streamable HTTP at /mcp, instead of stdio.")
@click.option("--host", default="127.0.0.1", help="The address to listen on, with --port.")
@click.option("--branch", envvar="QUIESCE_BRANCH", show_envvar=True, help="The branch of calls that name none.")
def serve(path: Path, port: int | None, host: str, branch: str | None) -> None:
    """Serve the tools that the policy names. This is the default.

    It reaches the ledger by QUIESCE_URL and QUIESCE_TOKEN. Give workers the same file: --tools POLICY.toml.
    """
    from effects.integrations.mcp import gateway, policy, serving, upstream

    with suppress(KeyboardInterrupt), clear_errors():
        rules = policy.read(path)
        if port:
            preflight.require_free_port(host, port)
        try:
            ledger = effects.Ledger()
        except effects.LedgerUnavailable as error:
            raise click.ClickException(str(error)) from error
        server = gateway.Gateway(rules, upstream.Upstream(rules.server, path.parent), ledger, branch).server()
        if port is None:
            serving.over_stdio(server)
            return
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
            click.echo(f"Ready on port {port} at /mcp. Clients send QUIESCE_TOKEN as their bearer token.", err=True)
            serving.over_http(server, listener, os.environ["QUIESCE_TOKEN"].strip())


@command.command()
@policy_argument
def check(path: Path) -> None:
    """Test a policy against its server's tool list. It calls no tool."""
    from effects.integrations.mcp import gateway, policy, tools, upstream

    with clear_errors():
        rules = policy.read(path)
        server = upstream.Upstream(rules.server, path.parent)
        tools.declare(rules, server)
        offered = server.tools()
        gateway.require_fit(rules, offered)
    width = max(map(len, offered))
    for name in offered:
        rule = rules.tools.get(name)
        click.echo(
            f"{name:{width}}  {rule.kind if rule else 'refused':10}  {' '.join(rule.keys if rule else ())}".rstrip()
        )


@command.command(context_settings={"allow_interspersed_args": False})
@click.argument("server", nargs=-1, required=True, metavar="COMMAND... | URL")
@click.option("--output", "-o", type=click.Path(path_type=Path), default="policy.toml", help="- for standard output.")
@click.option("--env", multiple=True, metavar="NAME", help="An environment variable to pass to the command.")
@click.option("--bearer", metavar="NAME", help="The environment variable that holds the URL's bearer token.")
def init(server: tuple[str, ...], output: Path, env: tuple[str, ...], bearer: str | None) -> None:
    """Draft a policy from a server's tool list, with every tool staged."""
    from effects.integrations.mcp import drafting, policy, upstream

    if output.exists():
        raise click.ClickException(f"{output} exists. Name another file with --output.")
    is_url = server[0].startswith(("http://", "https://"))
    if env if is_url else bearer:
        raise click.UsageError("--env goes with a command, and --bearer with a URL.")
    if is_url:
        reached = policy.Server(url=server[0], headers={"Authorization": f"Bearer ${{{bearer}}}"} if bearer else {})
    else:
        reached = policy.Server(command=list(server), env={name: f"${{{name}}}" for name in env})
    with clear_errors():
        connection = upstream.Upstream(reached, output.parent)
        offered, info = connection.tools(), connection.client.server_info
        with click.open_file(output, "w", encoding="utf-8") as file:
            file.write(drafting.draft(reached, info.name if info else "server", offered.values()))
    click.echo(f"Drafted {len(offered)} tools, all staged. Edit them, then run `quiesce mcp check`.", err=True)
