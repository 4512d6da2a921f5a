"""`quiesce runs`."""

import click

from effects.core.words import Status

from ._json import echo_json, json_option
from ._shared import echo_table, ledger_command


@click.command("runs")
@click.argument("search", default="")
@click.option("--status", type=click.Choice([status.value for status in Status]), help="Only runs with this status.")
@click.option("--scope", help="Only the runs of one tenant.")
@click.option("--limit", type=click.IntRange(1, 1000), default=25, help="The most runs to list.")
@click.option("--before", metavar="PLACE", help="Go on from where an earlier list stopped.")
@json_option
@ledger_command()
def command(search: str, limit: int, as_json: bool, **options: str | None) -> None:
    """List runs, newest first. SEARCH is an id, a name, a key or an argument's value."""
    from escalations.runs.documents import summary
    from escalations.runs.forms import RunFilters
    from escalations.runs.search import find

    filters = RunFilters({"q": search, **options})
    for field in filters:
        if field.errors:
            raise click.UsageError(f"{field.label}: {field.errors[0]}")
    found = find(**filters.cleaned_data, limit=limit)
    if as_json:
        places = {"older": found.older, "scanned_to": found.scanned_to}
        coverage = {name: place and str(place) for name, place in places.items()}
        echo_json({"runs": list(map(summary, found.runs)), **coverage, "unindexed_since": found.unindexed_since})
        return
    if found.runs:
        echo_table(
            ("ID", "NAME", "STATUS", "WINNER", "SCOPE", "EFFECTS", "OPENED (UTC)"),
            ((r.id, r.name, r.status, r.winner, r.scope or None, r.effects_used, r.opened_at) for r in found.runs),
        )
    else:
        click.echo("No run matches." if filters.has_changed() else "There are no runs yet.", err=True)
    if found.older:
        click.echo(f"For older runs, add --before {found.older}", err=True)
    if found.scanned_to and search:
        click.echo(f"Only whole values were matched in older runs than --before {found.scanned_to}", err=True)
    if found.unindexed_since:
        click.echo(f"The index is behind: runs since {found.unindexed_since:%F %T} UTC may be missing.", err=True)
