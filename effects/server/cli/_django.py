"""Django's own commands, such as `check`, `shell` and `makemigrations`."""

import click
from django.core.management import execute_from_command_line, get_commands

from effects.server import ownership

from ._shared import ledger_command

_NEED_NO_DATABASE = ("check", "diffsettings", "makemigrations")


def django_command(name: str) -> click.Command | None:
    if name not in get_commands():
        return None

    @click.command(name, add_help_option=False, context_settings={"ignore_unknown_options": True})
    @click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
    @ledger_command(ready=False, connects=name not in _NEED_NO_DATABASE)
    def command(arguments: tuple[str, ...]) -> None:
        if name == "flush":
            ownership.require_unshared_database()
        execute_from_command_line(["quiesce", name, *arguments])

    return command
