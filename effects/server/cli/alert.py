"""`quiesce alert`."""

import click

from effects.server import preflight

from . import webhook
from ._shared import ledger_command


@click.group("alert", commands=[webhook.list_endpoints, webhook.ping, webhook.disable, webhook.enable, webhook.remove])
def command() -> None:
    """Tell people of escalations, by Slack, email, PagerDuty and more."""


@command.command()
@click.argument("url")
@webhook.description_option
@ledger_command()
def add(url: str, description: str) -> None:
    """Send alerts to an Apprise URL. Give - to read it from standard input."""
    from escalations.webhooks import endpoints

    given = click.open_file("-", encoding="utf-8-sig").readline() if url == "-" else url
    preflight.require_workers_secret()
    endpoint = endpoints.add_alerts(given.strip(), description)
    click.echo(f"Added endpoint {endpoint.pk} ({endpoint.url}). Try it with: quiesce alert ping {endpoint.pk}")
