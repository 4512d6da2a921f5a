"""What commands have in common: `--data`, starting Django, and one clear line for each known mistake."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import django
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import OperationalError

import effects
from effects.server import preflight
from effects.server.data import DEFAULT_FOLDER

Callback = Callable[..., None]

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="QUIESCE_DATA",
    show_envvar=True,
    default=DEFAULT_FOLDER,
    help="The folder for the SQLite ledger and this machine's secrets.",
)
tools_option = click.option(
    "--tools", required=True, metavar="MODULE", help="The module that declares your tools, importable from here."
)


@contextmanager
def clear_errors() -> Iterator[None]:
    """Turn the mistakes that a user can mend into one line on stderr and exit status 1."""
    try:
        yield
    except ValidationError as error:
        raise click.ClickException(" ".join(error.messages)) from error
    except OperationalError as error:
        raise click.ClickException(preflight.database_trouble(error)) from error
    except BrokenPipeError:
        raise  # click exits quietly when a pager has closed.
    except (ImproperlyConfigured, OSError, effects.DeclarationError) as error:
        raise click.ClickException(str(error)) from error


def start_django(data: Path) -> None:
    """Settings travel in the environment, so that child processes get the same."""
    os.environ["QUIESCE_DATA"] = str(data.expanduser().resolve())
    os.environ["DJANGO_SETTINGS_MODULE"] = "effects.server.settings"
    django.setup()


def ledger_command(*, ready: bool = True) -> Callable[[Callback], Callback]:
    """Give a command `--data`, a started Django and `clear_errors`. It imports models inside its body.

    With `ready`, the ledger must already exist and be migrated.
    """

    def decorate(callback: Callback) -> Callback:
        @data_option
        @functools.wraps(callback)
        def wrapper(*args: Any, data: Path, **options: Any) -> None:
            with clear_errors():
                if ready:
                    preflight.require_ledger(data)
                start_django(data)
                if ready:
                    preflight.require_migrated()
                callback(*args, **options)

        return wrapper

    return decorate
