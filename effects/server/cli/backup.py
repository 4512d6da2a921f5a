"""`quiesce backup`."""

from pathlib import Path

import click

from effects.server import preflight
from effects.server.data import start_django

from ._shared import clear_errors, data_option


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_option
@clear_errors()
def command(file: Path, data: Path) -> None:
    """Copy the ledger to a new file. It is safe while Quiesce runs."""
    preflight.require_ledger(data)  # It need not be migrated: a backup comes before an upgrade.
    start_django(data)
    from effects.server.keeping import keys
    from effects.server.keeping.backup import back_up

    counts = back_up(file)
    size = file.stat().st_size / 1e6
    click.echo(
        f"Wrote {file} ({size:,.1f} MB). Runs: {counts['effects_run']:,}. Effects: {counts['effects_effect']:,}."
    )
    click.echo(f"Its redacted values and webhook secrets are encrypted. Keep a copy of {keys.location()} for them.")
