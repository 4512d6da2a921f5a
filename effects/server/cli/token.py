"""`quiesce token`."""

import click

from ._shared import echo_table, ledger_command


@click.group("token")
def command() -> None:
    """Manage API tokens."""


@command.command()
@click.argument("name")
@click.option("--role", type=click.Choice(["agent", "operator", "viewer"]), required=True, help="What it may do.")
@click.option("--scope", help="Limit it to the runs of one tenant.")
@ledger_command()
def add(name: str, role: str, scope: str | None) -> None:
    """Make a token and print it. Only its hash is stored."""
    from effects import tokens

    click.echo(f"The {role} token {name}, shown only now: {tokens.create(name, role, scope)}")


@command.command("list")
@ledger_command()
def list_tokens() -> None:
    """Show every token's name, role and scope."""
    from effects.models import Token

    listed = Token.objects.order_by("created_at")
    rows = [(each.name, each.role, each.scope or "all", each.created_at, each.revoked_at) for each in listed]
    echo_table(("NAME", "ROLE", "SCOPE", "CREATED", "REVOKED"), rows)


@command.command()
@click.argument("name")
@ledger_command()
def revoke(name: str) -> None:
    """Stop accepting a token."""
    from effects import tokens

    if not tokens.revoke(name):
        raise click.ClickException(f"No token named {name!r} is in use. `quiesce token list` shows them.")
    click.echo(f"Revoked {name}.")
