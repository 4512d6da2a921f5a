"""`quiesce prune`."""

import re
from datetime import timedelta

import click

from ._shared import ledger_command

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}


def _age(text: str) -> timedelta:
    """There is no `m`: someone who meant months would lose all but the last few minutes."""
    if not (found := re.fullmatch(r"([0-9]{1,6}) ?([shdw])", text.strip().lower())):
        raise ValueError("give a whole number and a unit (w, d, h or s), such as 90d.")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


@click.command("prune")
@click.option("--older-than", type=_age, required=True, metavar="AGE", help="How long ago a run must have ended: 90d.")
@click.option("--unreported", is_flag=True, help="Also delete runs with a call whose caller died without reporting.")
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@ledger_command()
def command(older_than: timedelta, unreported: bool, dry_run: bool) -> None:
    """Delete old runs that have nothing unresolved. It is safe while Quiesce runs."""
    from effects.server.keeping import prune

    pruned = prune.prune(older_than, unreported=unreported, dry_run=dry_run)
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {pruned.runs:,} run{'' if pruned.runs == 1 else 's'}.")
    for reason, count in pruned.kept.most_common():
        advice = " If those processes are gone for good, add --unreported." if reason == prune.UNREPORTED else ""
        click.echo(f"Kept {count:,} with {reason}.{advice}")
