"""Reading the environment. A bad value is refused by the name of its variable, and a URL is never echoed."""

import os
import warnings
from pathlib import Path
from typing import Any, TypeVar

import environ
from django.core.exceptions import ImproperlyConfigured
from pydantic import HttpUrl, TypeAdapter, ValidationError

from effects.server.data import private_file

T = TypeVar("T")

POSTGRESQL = "django.db.backends.postgresql"
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
env = environ.Env()


def checked(name: str, kind: Any, default: T) -> T:
    """The variable `name` as the pydantic type `kind`. Empty counts as unset."""
    if not (text := os.environ.get(name, "").strip()):
        return default
    try:
        value: T = TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        raise ImproperlyConfigured(f"{name} is not valid: {error.errors()[0]['msg']}.") from None
    return value


def origin(url: HttpUrl) -> str:
    if url.path != "/" or url.query or url.fragment or url.username:
        raise ValueError("give only a scheme, a host and a port, such as https://quiesce.example.com")
    return str(url)


def encrypted_or_local(url: HttpUrl) -> str:
    if url.scheme != "https" and url.host not in LOOPBACK:
        raise ValueError("it must start with https://")
    return str(url).rstrip("/")


def postgresql(url: str) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            config: dict[str, Any] = env.db_url_config(url)
    except ValueError:
        config = {}
    if config.get("ENGINE") != POSTGRESQL or not config["NAME"]:
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:5432/NAME, with special characters "
            "percent-encoded. Unset it to use SQLite in the data folder."
        )
    options = {"prepare_threshold": 2, "connect_timeout": 5, **config.get("OPTIONS", {})}
    return {"CONN_MAX_AGE": None, **config, "OPTIONS": options}


def sqlite(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": str(private_file(path)),
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # SQLite has no row locks: taking the write lock at BEGIN stands in for them.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }
