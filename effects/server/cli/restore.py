"""`quiesce restore`."""

from pathlib import Path

import click
from django.conf import settings

from effects.server import machine

from ._shared import ledger_command


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--lost-secret-key", is_flag=True, help="Go on without the key that the backup's secrets need.")
@ledger_command(ready=False)
def command(file: Path, lost_secret_key: bool) -> None:
    """Load a backup into a new folder or an empty database, with workers paused."""
    from effects.server.keeping.restore import restore

    with machine.sole_user(settings.QUIESCE_DATA):
        done = restore(file, key_is_lost=lost_secret_key)
    click.echo(f"Restored the ledger as it was at {done.made_at:%Y-%m-%d %H:%M:%S} UTC. Runs: {done.runs:,}.")
    click.echo(f"Unfinished runs, whose due work now counts as unknown: {done.unfinished:,}.")
    if done.lost_secrets:
        click.echo(f"Effects and endpoints that have lost their secrets: {done.lost_secrets:,}.")
    steps = [
        "Make sure that the old ledger's workers have stopped, then start Quiesce.",
        "Read the queue: runs that were open at the backup wait there for a person.",
        "Every tool is paused. Resume them on the Overview page.",
    ]
    if ids := " ".join(map(str, done.disabled_endpoints)):
        steps.append(f"Webhooks and alerts are held. Release them with: quiesce webhook enable {ids}")
    click.echo("Next:")
    for number, step in enumerate(steps, start=1):
        click.echo(f"  {number}. {step}")
