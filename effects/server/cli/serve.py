"""`quiesce serve`."""

import socket
from contextlib import suppress

import click
from django.conf import settings

from effects.server import parts, preflight
from effects.server.data import announce
from effects.server.supervisor import supervising

from ._shared import ledger_command, port_option

# Requests are short, and granian kills its own processes sooner than this.
GRACE_SECONDS = 10


@click.command("serve")
@click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 for all.")
@port_option
@click.option("--processes", type=click.IntRange(1, 64), default=1, help="How many web processes to run.")
@ledger_command(ready=False)
def command(host: str, port: int, processes: int) -> None:
    """Run the API, the pages and the sweeper, without workers."""
    preflight.require_deployment()
    preflight.require_free_port(host, port)
    announce(settings.QUIESCE_DATA, f"http://127.0.0.1:{port}")
    with suppress(KeyboardInterrupt), supervising(GRACE_SECONDS) as supervisor:
        supervisor.start(parts.web(host, port, processes), ready=lambda: _is_listening(host, port))
        click.echo(f"Serving on {host}, port {port}.")
        if settings.QUIESCE_ON_LOOPBACK and host not in ("127.0.0.1", "localhost", "::1"):
            click.echo(
                "Pages answer only to loopback names until QUIESCE_PUBLIC_URL gives the address that people open."
            )
        supervisor.run_forever()


def _is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False
