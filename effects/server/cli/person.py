"""`quiesce person`."""

import click

from ._shared import ledger_command


@click.group("person")
def command() -> None:
    """Manage who may sign in."""


@command.command()
@click.argument("name")
@click.option("--role", type=click.Choice(["viewer", "operator", "admin"]), required=True, help="What they may do.")
@ledger_command()
def add(name: str, role: str) -> None:
    """Add a person and print their one-time link."""
    from escalations.access import people, sign_in_link

    click.echo(f"This link signs {name} in, once: {sign_in_link(people.add(name, role))}")


@command.command()
@click.argument("name", default="admin")
@ledger_command()
def link(name: str) -> None:
    """Print a new one-time link, which voids their earlier one."""
    from django.contrib.auth.models import User

    from escalations.access import sign_in_link

    click.echo(f"This link signs {name} in, once: {sign_in_link(User.objects.filter(username=name).first())}")
