"""`quiesce webhook`."""

from typing import TYPE_CHECKING

import click

from effects.core.batch import ANNOUNCED
from effects.server import preflight

from ._shared import echo_table, ledger_command

if TYPE_CHECKING:
    from escalations.models.webhooks import Endpoint

_ID = click.IntRange(1, 2**62)
id_argument = click.argument("endpoint_id", metavar="ID", type=_ID)
description_option = click.option("--description", default="", help="A reminder of what it is.")


def _find(endpoint_id: int) -> "Endpoint":
    from escalations.models.webhooks import Endpoint

    if (endpoint := Endpoint.objects.filter(pk=endpoint_id).first()) is None:
        raise click.ClickException(f"There is no endpoint {endpoint_id}. `quiesce webhook list` shows them.")
    return endpoint


@click.group("webhook")
def command() -> None:
    """Manage the endpoints that events are sent to."""


@command.command()
@click.argument("url")
@click.option("--allow-private", is_flag=True, help="Allow a receiver on this machine or inside your network.")
@click.option(
    "--event",
    "events",
    type=click.Choice(sorted(ANNOUNCED)),
    multiple=True,
    help="Send only this event; may be repeated.  [default: all]",
)
@description_option
@ledger_command()
def add(url: str, allow_private: bool, events: tuple[str, ...], description: str) -> None:
    """Subscribe a URL, and print its signing secret."""
    from escalations.webhooks import endpoints

    preflight.require_workers_secret()
    endpoint, secret = endpoints.add(
        url.strip(), events=events or ANNOUNCED, allow_private=allow_private, description=description
    )
    click.echo(f"Added endpoint {endpoint.pk}. Its secret, shown only now: {secret}")


@command.command("list")
@ledger_command()
def list_endpoints() -> None:
    """Show every endpoint, its state and its backlog."""
    from escalations.webhooks import queries

    rows = []
    for each in queries.with_backlog():
        events = "alerts" if each.kind == each.Kind.ALERT else "all" if each.hears_everything else ",".join(each.events)
        rows.append((each.pk, each.url, events, each.state, each.pending, each.failed, each.disabled or each.error))
    echo_table(("ID", "TO", "EVENTS", "STATE", "PENDING", "FAILED", "TROUBLE"), rows)


@command.command()
@id_argument
@ledger_command()
def ping(endpoint_id: int) -> None:
    """Send a test message from this machine, and say how it went."""
    from escalations.webhooks import endpoints, sending

    attempt = sending.attempt(sending.Message.of(endpoints.trial(_find(endpoint_id))))
    if attempt.error:
        raise click.ClickException(attempt.error)
    click.echo(f"Delivered in {attempt.seconds * 1000:.0f} ms.")


@command.command()
@id_argument
@click.option(
    "--overlap", type=click.IntRange(0, 720), default=24, metavar="HOURS", help="How long the old secret signs too."
)
@ledger_command()
def rotate(endpoint_id: int, overlap: int) -> None:
    """Make a new signing secret, and print it."""
    from escalations.webhooks import endpoints

    preflight.require_workers_secret()
    click.echo(f"The new secret, shown only now: {endpoints.rotate(_find(endpoint_id), overlap)}")


@command.command()
@id_argument
@ledger_command()
def resend(endpoint_id: int) -> None:
    """Send whatever is pending or has failed, now."""
    from escalations.webhooks import endpoints

    endpoint = _find(endpoint_id)
    count = endpoints.send_again(endpoint, endpoint.deliveries.undelivered())
    click.echo(f"Messages due now: {count:,}." + (" Enable the endpoint to send them." if endpoint.disabled else ""))


@command.command()
@id_argument
@ledger_command()
def disable(endpoint_id: int) -> None:
    """Stop sending. Messages are kept until it is enabled."""
    from escalations.webhooks import endpoints

    endpoints.disable(_find(endpoint_id), "It was disabled from the command line.")
    click.echo(f"Disabled endpoint {endpoint_id}.")


@command.command()
@click.argument("endpoint_ids", metavar="ID...", type=_ID, nargs=-1, required=True)
@ledger_command()
def enable(endpoint_ids: tuple[int, ...]) -> None:
    """Start sending again."""
    from escalations.webhooks import endpoints

    for endpoint in list(map(_find, endpoint_ids)):
        endpoints.enable(endpoint)
        click.echo(f"Enabled endpoint {endpoint.pk}.")


@command.command()
@id_argument
@click.option("--force", is_flag=True, help="Remove it even if messages are undelivered.")
@ledger_command()
def remove(endpoint_id: int, force: bool) -> None:
    """Delete an endpoint and its history."""
    from escalations.webhooks import endpoints

    endpoint = _find(endpoint_id)
    if not force and (count := endpoint.deliveries.undelivered().count()):
        raise click.ClickException(f"It has undelivered messages ({count:,}). Add --force to give them up.")
    endpoints.remove(endpoint)
    click.echo(f"Removed endpoint {endpoint_id}.")
