"""`quiesce demo`."""

import os
import socket
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import click

from effects import Ledger
from effects.server import machine
from effects.server.demo import client, tools
from effects.server.demo.dilemmas import DILEMMAS
from effects.server.demo.incidents import INCIDENTS, PATIENCE, holdings
from effects.server.demo.receiver import Message, Receiver
from effects.server.demo.shop import Shop

from ._shared import clear_errors

GRACE_SECONDS = 5
SETTINGS = {
    "QUIESCE_HEARTBEAT_TIMEOUT": "3",  # The first incident waits this long for an agent that was killed.
    "QUIESCE_LOG_LEVEL": "ERROR",  # Workers would warn of the failures that the story stages.
}


@click.command("demo")
@click.option("--check", is_flag=True, help="Verify what the shop holds, then exit.")
@click.option("--port", type=click.IntRange(1, 65535), help="The port to listen on.  [default: any free one]")
def command(check: bool, port: int | None) -> None:
    """Play three incidents with and without Quiesce, and leave escalations to try."""
    _forget_real_ledgers()
    os.environ.update(SETTINGS)
    inbox: SimpleQueue[Message] = SimpleQueue()
    with (
        suppress(*() if check else (KeyboardInterrupt,)),
        clear_errors(),
        tempfile.TemporaryDirectory(prefix="quiesce-demo-") as data,
        Shop() as shop,
        Receiver(inbox.put) as receiver,
        machine.prepared(tools.__name__, Path(data), port or _free_port(), GRACE_SECONDS) as here,
    ):
        from escalations.access import sign_in_link
        from escalations.webhooks import endpoints

        click.echo(f"Starting a shop, and a throwaway ledger in {data}.\nJobs run {here.jobs}.")
        _, receiver.secret = endpoints.add(receiver.url, allow_private=True, description="The demo's receiver")
        unprotected = _play_unprotected()
        os.environ[client.SHOP_URL] = shop.url
        here.start(tools.__name__, workers=1)
        ledger = Ledger(here.url, here.token)
        surprises = _play_incidents(shop, ledger, unprotected) + _leave_dilemmas(shop, ledger) + _await_webhooks(inbox)
        if surprises:
            raise click.ClickException("The demo did not go as it should:\n" + "\n".join(surprises))
        if check:
            click.secho("\nChecked: the shop holds exactly what it should.", fg="green")
            return
        click.echo(f"\nThe shop is at {shop.url}. Ctrl-C stops everything and deletes the ledger.")
        click.secho(f"Open the queue. This link signs you in, once:\n  {sign_in_link()}", bold=True)
        threading.Thread(target=_print_webhooks, args=(inbox,), daemon=True).start()
        here.supervisor.run_forever()


def _forget_real_ledgers() -> None:
    for name in list(os.environ):
        if name in ("DATABASE_URL", "REDIS_URL") or name.startswith("QUIESCE_"):
            del os.environ[name]


def _free_port() -> int:
    with socket.create_server((machine.HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


def _play_unprotected() -> list[list[str]]:
    """What each incident leaves in a shop of its own."""
    left = []
    for incident in INCIDENTS:
        with Shop() as shop:
            os.environ[client.SHOP_URL] = shop.url
            incident.unprotected(shop)
            left.append(holdings(shop))
    return left


def _play_incidents(shop: Shop, ledger: Ledger, unprotected: list[list[str]]) -> list[str]:
    surprises = []
    for number, (incident, without) in enumerate(zip(INCIDENTS, unprotected, strict=True), start=1):
        click.secho(f"\n{number}. {incident.title}", bold=True)
        click.echo(f"   {incident.story}")
        _show("Without Quiesce", without, incident.wanted)
        mark = len(shop.log)
        status = incident.protected(shop, ledger)
        held = holdings(shop, since=mark)
        _show(f"With Quiesce the run is {status}, and", held, incident.wanted)
        if (status, held) != ("committed", incident.wanted):
            surprises.append(f"{incident.title} is {status} and left {held}, not {incident.wanted}.")
        if without == incident.wanted:
            surprises.append(f"{incident.title} did no harm without Quiesce.")
    return surprises


def _show(heading: str, held: list[str], wanted: list[str]) -> None:
    click.echo(f"   {heading} the shop holds:")
    missing = list(wanted)
    for record in held:
        if record in missing:
            missing.remove(record)
            click.echo(f"     {click.style('right  ', fg='green')}  {record}")
        else:
            click.echo(f"     {click.style('wrong  ', fg='red')}  {record}")
    for record in missing:
        click.echo(f"     {click.style('missing', fg='red')}  {record}")


def _leave_dilemmas(shop: Shop, ledger: Ledger) -> list[str]:
    click.secho("\nWhat cannot be undone safely goes to a person", bold=True)
    surprises = []
    for dilemma in DILEMMAS:
        mark = len(shop.log)
        status = dilemma.start(shop, ledger).wait(timeout=PATIENCE).status
        held = holdings(shop, since=mark)
        click.echo(f"   {status}  {dilemma.story}")
        if (status, held) != ("escalated", dilemma.held):
            surprises.append(f"{dilemma.name} is {status} and left {held}, not {dilemma.held}.")
    return surprises


def _await_webhooks(inbox: SimpleQueue[Message]) -> list[str]:
    wanted = Counter({"run.finished": len(INCIDENTS), "escalation.opened": len(DILEMMAS)})
    received: Counter[str] = Counter()
    try:
        while wanted - received:
            received[inbox.get(timeout=PATIENCE)["type"]] += 1
    except Empty:
        return [f"These webhooks never came: {dict(wanted - received)}."]
    listed = ", ".join(f"{count} {kind}" for kind, count in received.items())
    click.echo(f"\nA receiver got these webhooks and verified their signatures: {listed}.")
    return []


def _print_webhooks(inbox: SimpleQueue[Message]) -> None:
    while message := inbox.get():
        click.echo(f"Verified a webhook: {message['type']}, for run {message['data'].get('run_id')}")
