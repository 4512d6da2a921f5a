"""`quiesce migrate`."""

import click
from django.core.management import call_command

from ._shared import ledger_command


@click.command("migrate")
@ledger_command(ready=False)
def command() -> None:
    """Create the ledger's tables, or bring them up to date."""
    call_command("migrate", interactive=False, skip_checks=True)
