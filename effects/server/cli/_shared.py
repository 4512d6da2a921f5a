"""What commands have in common: `--data`, starting Django, and one clear line for each known mistake."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import DatabaseError

import effects
from effects.server import ownership, preflight
from effects.server.data import DEFAULT_FOLDER, start_django

Callback = Callable[..., None]

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="QUIESCE_DATA",
    show_envvar=True,
    default=DEFAULT_FOLDER,
    callback=lambda _context, _option, path: path.expanduser().resolve(),
    help="The folder for the SQLite ledger and this machine's secrets.",
)
tools_option = click.option(
    "--tools", required=True, metavar="MODULE", help="Your tools module, importable from here, or an MCP policy."
)
port_option = click.option("--port", type=click.IntRange(1, 65535), default=8000, help="The port to listen on.")
workers_option = click.option("--workers", type=click.IntRange(1, 64), default=1, help="How many workers to run.")
grace_option = click.option(
    "--grace",
    type=click.FloatRange(min=0),
    default=30,
    metavar="SECONDS",
    help="How long calls in flight may take to finish, once told to stop.",
)


def echo_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(map(_cell, row)) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # A user's text must not steer the terminal.


@contextmanager
def clear_errors() -> Iterator[None]:
    """Turn the mistakes that a user can mend into one line on stderr and exit status 1."""
    try:
        yield
    except ValidationError as error:
        raise click.ClickException(" ".join(error.messages)) from error
    except DatabaseError as error:
        raise click.ClickException(preflight.database_trouble(error)) from error
    except BrokenPipeError:
        raise  # click exits quietly when a pager has closed.
    except (ImproperlyConfigured, OSError, effects.DeclarationError) as error:
        raise click.ClickException(str(error)) from error


def ledger_command(*, ready: bool = True, connects: bool = True) -> Callable[[Callback], Callback]:
    """Give a command `--data`, a started Django and `clear_errors`. It imports models inside its body.

    With `ready`, the ledger must already exist and be migrated. Without `connects`, the database is not looked at.
    """

    def decorate(callback: Callback) -> Callback:
        @data_option
        @functools.wraps(callback)
        def wrapper(*args: Any, data: Path, **options: Any) -> None:
            with clear_errors():
                if ready:
                    preflight.require_ledger(data)
                start_django(data)
                if connects:
                    ownership.require_own_database()
                if ready:
                    preflight.require_migrated()
                callback(*args, **options)

        return wrapper

    return decorate
