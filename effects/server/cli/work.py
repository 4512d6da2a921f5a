"""`quiesce work`."""

from contextlib import suppress

import click
from django.conf import settings

from effects.loading import load_tools
from effects.server import parts, preflight
from effects.server.data import pin_database
from effects.server.supervisor import supervising

from ._shared import grace_option, ledger_command, tools_option, workers_option


@click.command("work")
@tools_option
@workers_option
@grace_option
@ledger_command(ready=False)
def command(tools: str, workers: int, grace: float) -> None:
    """Run checks, undos, staged calls and webhooks, without the web process."""
    preflight.require_deployment()
    pin_database()
    load_tools(tools)
    with suppress(KeyboardInterrupt), supervising(grace) as supervisor:
        supervisor.start(*parts.workers(tools, workers))
        jobs = "RQ workers" if settings.REDIS_URL else "threads, since REDIS_URL is not set"
        click.echo(f"Working on the tools of {tools}. Jobs run on {jobs}.")
        supervisor.run_forever()
