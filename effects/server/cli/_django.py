"""Django's own commands, such as `check`, `shell` and `makemigrations`."""

import click
from django.core.management import execute_from_command_line, get_commands

from ._shared import ledger_command


def django_command(name: str) -> click.Command | None:
    if name not in get_commands():
        return None

    @click.command(name, add_help_option=False, context_settings={"ignore_unknown_options": True})
    @click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
    @ledger_command(ready=False)
    def command(arguments: tuple[str, ...]) -> None:
        execute_from_command_line(["quiesce", name, *arguments])

    return command
