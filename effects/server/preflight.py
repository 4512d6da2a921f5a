"""What is checked before a command starts, so that a mistake gets one message and not a crashing process."""

import errno
import os
import socket
import time
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection

from effects.server.data import LEDGER, OWN_DATABASE_URL, UP_LOCK, database_url, database_variable


def database_trouble(error: DatabaseError) -> str:
    cause = str(error).strip().splitlines()[0]
    if database_url():
        return f"Cannot use the database: {cause}. Check {database_variable()}, and that PostgreSQL is running."
    return f"Cannot use the ledger in {settings.QUIESCE_DATA}: {cause}. Check the folder and its disk."


def require_ledger(data: Path) -> None:
    """Stop before a mistyped `--data` makes an empty ledger."""
    if not database_url() and not (data / LEDGER).exists():
        raise ImproperlyConfigured(
            f"There is no ledger in {data}. Point --data or {OWN_DATABASE_URL} at yours, "
            "or make one with `quiesce up` or `quiesce migrate`."
        )


def require_deployment() -> None:
    """What `serve` and `work` need from outside, since they set up nothing themselves."""
    require_shared_secret()
    require_migrated()
    require_redis()
    connection.close()


def require_shared_secret() -> None:
    if database_url() and not os.environ.get("QUIESCE_SECRET_KEY", "").strip():
        raise ImproperlyConfigured(
            "Set QUIESCE_SECRET_KEY, to the same value on every machine: it encrypts redacted values and signs "
            "sessions. Make one with `openssl rand -hex 32`, or copy `secret-key` from the data folder if "
            "`quiesce up` has used this database."
        )


def require_workers_secret() -> None:
    """Before encrypting for workers. A key in the data folder is theirs only if `up` has run from it."""
    if not (settings.QUIESCE_DATA / UP_LOCK).exists():
        require_shared_secret()


def is_migrated() -> bool:
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def require_migrated() -> None:
    if not is_migrated():
        raise ImproperlyConfigured("The database lacks this version's tables. Run `quiesce migrate` first.")


def require_redis() -> None:
    from redis import RedisError

    from effects.server.health import ping_redis

    if not settings.REDIS_URL:
        return
    try:
        ping_redis(settings.REDIS_URL)
    except (RedisError, ValueError) as error:
        raise ImproperlyConfigured(
            f"Cannot use Redis: {str(error).rstrip('.')}. Check REDIS_URL, and that Redis is running."
        ) from error


def require_free_port(host: str, port: int, patience: int = 10) -> None:
    """granian binds with SO_REUSEPORT, so it would silently share a port with another ledger."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE and patience:
            time.sleep(0.1)  # A server that was just killed takes a moment to let go.
            return require_free_port(host, port, patience - 1)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise ImproperlyConfigured(
            f"Cannot listen on {host}, port {port}: {cause}. Free it, or choose another with --port."
        ) from error
