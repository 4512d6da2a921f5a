"""`quiesce person`."""

import click

from ._shared import echo_table, ledger_command

ROLES = click.Choice(["viewer", "operator", "admin"])


@click.group("person")
def command() -> None:
    """Manage who may sign in."""


@command.command()
@click.argument("name")
@click.option("--role", type=ROLES, required=True, help="What they may do.")
@ledger_command()
def add(name: str, role: str) -> None:
    """Add a person and print their one-time link."""
    from escalations.access import people, sign_in_link

    click.echo(f"This link signs {name} in, once: {sign_in_link(people.add(name, role))}")


@command.command()
@click.argument("name", required=False)
@ledger_command()
def link(name: str | None) -> None:
    """Print a new one-time link for NAME, or for admin. It voids their earlier one."""
    from escalations.access import people, sign_in_link

    user = people.named(name) if name else people.first_admin()
    click.echo(f"This link signs {user} in, once: {sign_in_link(user)}")


@command.command("list")
@ledger_command()
def list_people() -> None:
    """Show everyone's name and role."""
    from escalations.access import people, role_of

    rows = [(user.username, role_of(user), user.last_login) for user in people.everyone()]
    echo_table(("NAME", "ROLE", "LAST SIGNED IN"), rows)


@command.command("role")
@click.argument("name")
@click.argument("role", type=ROLES)
@ledger_command()
def change_role(name: str, role: str) -> None:
    """Change a person's role."""
    from escalations.access import people

    people.set_role(people.named(name), role)
    click.echo(f"{name} now has the {role} role.")


@command.command()
@click.argument("name")
@ledger_command()
def remove(name: str) -> None:
    """Sign a person out for good. Their decisions stay on record."""
    from escalations.access import people

    people.remove(people.named(name))
    click.echo(f"Removed {name}.")
