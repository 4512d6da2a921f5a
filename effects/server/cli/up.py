"""`quiesce up`."""

import os
from contextlib import suppress
from pathlib import Path

import click
from django.conf import settings

from effects.server import machine

from ._shared import clear_errors, data_option, grace_option, port_option, tools_option, workers_option


@click.command("up")
@tools_option
@data_option
@port_option
@workers_option
@grace_option
def command(tools: str, data: Path, port: int, workers: int, grace: float) -> None:
    """Migrate, then run everything on this machine until stopped."""
    own_token = bool(os.environ.get("QUIESCE_TOKEN", "").strip())
    with suppress(KeyboardInterrupt), clear_errors(), machine.prepared(tools, data, port, grace) as here:
        from escalations.access import people, sign_in_link

        click.echo(f"The ledger is {machine.database_in_words()}. Jobs run {here.jobs}.")
        click.echo(f"Give your agents:\n  export QUIESCE_URL={here.url}")
        click.echo("  and the same QUIESCE_TOKEN" if own_token else f"  export QUIESCE_TOKEN={here.token}")
        here.start(tools, workers)
        if (admin := people.first_admin()).is_active:
            click.echo(f"Ready. Ctrl-C stops it. This link signs you in, once:\n  {sign_in_link(admin)}")
        else:
            click.echo(f"Ready. Ctrl-C stops it. Sign in at {settings.QUIESCE_PUBLIC_URL}")
        here.supervisor.run_forever()
