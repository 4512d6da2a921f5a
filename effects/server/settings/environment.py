"""Reading the environment. A bad value is refused by the name of its variable, and a URL is never echoed."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import environ
import msgspec
from django.core.exceptions import ImproperlyConfigured

from effects.server.data import OWN_DATABASE_URL, database_variable, private_file

if TYPE_CHECKING:
    from pydantic import HttpUrl

T = TypeVar("T")

POSTGRESQL = "django.db.backends.postgresql"
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def checked(name: str, parse: Callable[[str], T], default: T) -> T:
    """The variable `name`, parsed. Empty counts as unset."""
    if not (text := os.environ.get(name, "").strip()):
        return default
    try:
        return parse(text)
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} is not valid: {error}.") from None


def listed(name: str) -> list[str]:
    """The variable `name`, split at commas. A blank item is dropped: as a secret key, anyone could guess it."""
    return [item.strip() for item in os.environ.get(name, "").split(",") if item.strip()]


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 86_400:
            return float(text)
    raise ValueError("give a number of seconds, above 0 and up to a day")


def long_key(text: str) -> str:
    if len(text) < 32:
        raise ValueError("give at least 32 characters, as from `openssl rand -hex 32`")
    return text


def roles_by_group(text: str) -> Mapping[str, str]:
    try:
        return msgspec.json.decode(text, type=dict[str, Literal["viewer", "operator", "admin"]])
    except msgspec.DecodeError:
        raise ValueError('give JSON such as {"all": "viewer", "on-call": "operator", "sre": "admin"}') from None


def one_of(*words: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if word := next((word for word in words if word.lower() == text.lower()), None):
            return word
        raise ValueError(f"give one of {', '.join(words)}")

    return parse


def origin(text: str) -> str:
    url = _http_url(text)
    if url.path != "/" or url.query or url.fragment or url.username:
        raise ValueError("give only a scheme, a host and a port, such as https://quiesce.example.com")
    return str(url).rstrip("/")


def encrypted_or_local(text: str) -> str:
    url = _http_url(text)
    if url.scheme != "https" and url.host not in LOOPBACK:
        raise ValueError("it must start with https://")
    return str(url).rstrip("/")


def _http_url(text: str) -> "HttpUrl":
    from pydantic import HttpUrl  # It would be a quarter of a short command's imports.

    try:
        return HttpUrl(text)
    except ValueError:
        raise ValueError("give an address that starts with https:// or http://") from None


def postgresql(url: str) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            config: dict[str, Any] = environ.Env.db_url_config(url)
    except ValueError:
        config = {}
    if config.get("ENGINE") != POSTGRESQL or not config["NAME"]:
        raise ImproperlyConfigured(
            f"{database_variable()} must look like postgresql://USER:PASSWORD@HOST:5432/NAME, with special characters "
            f"percent-encoded. Set {OWN_DATABASE_URL}=sqlite to use SQLite in the data folder."
        )
    # A server that vanishes closes no connection, and the kernel alone would wait on one for up to two hours.
    noticing_loss = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 20_000}
    options = {**noticing_loss, **config.get("OPTIONS", {})}
    return {"CONN_MAX_AGE": None, **config, "OPTIONS": options}


def sqlite(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "effects.server.sqlite",
        "NAME": str(private_file(path)),
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # SQLite has no row locks: taking the write lock at BEGIN stands in for them.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            # Without fullfsync, macOS leaves a commit in the drive's cache. Other systems ignore it.
            "init_command": "PRAGMA fullfsync=ON; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }
