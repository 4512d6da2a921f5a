"""`quiesce doctor`."""

from collections.abc import Iterator
from pathlib import Path

import click
from django.conf import settings

from effects.server import ownership, preflight
from effects.server.data import start_django

from ._json import echo_json, json_option
from ._shared import clear_errors, data_option, echo_table


@click.command("doctor")
@data_option
@json_option
def command(data: Path, as_json: bool) -> None:
    """Say what is wrong with the ledger, and what to do about it. Exits with 1 if there is a problem."""
    findings = list(_examine(data))
    healthy = all(level != "problem" for _, level, _ in findings)
    if as_json:
        listed = [dict(zip(("check", "level", "message"), finding, strict=True)) for finding in findings]
        echo_json({"healthy": healthy, "findings": listed})
    else:
        echo_table(("CHECK", "LEVEL", "FINDING"), findings)
    raise SystemExit(0 if healthy else 1)


def _examine(data: Path) -> Iterator[tuple[str, str, str]]:
    check = "database"
    try:
        with clear_errors():
            preflight.require_ledger(data)
            start_django(data)
            ownership.require_own_database()
            preflight.require_migrated()
            from escalations.overview.diagnosis import examine

            yield from examine()
            if settings.REDIS_URL:
                check = "redis"
                preflight.require_redis()
                yield check, "ok", "It answers."
    except click.ClickException as error:
        yield check, "problem", error.message
