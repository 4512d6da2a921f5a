"""Everything on one machine, as `quiesce up` and `quiesce demo` run it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import urllib3
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection

from effects.loading import load_tools
from effects.server import ownership, parts, preflight
from effects.server.data import REDIS_LINK, UP_LOCK, announce, kept_secret, pin_database, private_file, start_django
from effects.server.supervisor import Supervisor, supervising

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Machine:
    url: str
    token: str
    jobs: str
    supervisor: Supervisor

    def start(self, tools: str, workers: int) -> None:
        """Start the web process and the workers, and wait until they are ready."""
        port = urllib3.util.parse_url(self.url).port
        assert port is not None
        self.supervisor.start(parts.web(HOST, port), *parts.workers(tools, workers), ready=self._healthy)

    def _healthy(self) -> bool:
        try:
            return urllib3.request("GET", f"{self.url}/healthz", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False


@contextmanager
def prepared(tools: str, data: Path, port: int, grace: float) -> Iterator[Machine]:
    """Check what the user gave, migrate, and start Redis. Whatever was started stops when the block ends."""
    url = f"http://{HOST}:{port}"
    with sole_user(data), _redis_folder(data) as redis_folder, supervising(grace) as supervisor:
        preflight.require_free_port(HOST, port)
        announce(data, url)
        jobs = _start_redis(supervisor, redis_folder / "redis.sock")
        start_django(data)
        ownership.require_own_database()
        preflight.require_redis()
        from effects import tokens

        token = os.environ.get("QUIESCE_TOKEN", "").strip() or kept_secret(data / "agent-token", tokens.new_secret)
        # A tools module may make its own `Ledger()` as it is imported.
        os.environ.update(QUIESCE_URL=url, QUIESCE_TOKEN=token)
        pin_database()
        load_tools(tools)
        if not preflight.is_migrated():
            call_command("migrate", interactive=False, skip_checks=True, verbosity=0)
        tokens.adopt("up", token)
        connection.close()
        yield Machine(url, token, jobs, supervisor)


@contextmanager
def sole_user(data: Path) -> Iterator[None]:
    """The kernel drops this lock when its holder dies, so a crash leaves nothing to clean up."""
    with private_file(data / UP_LOCK).open("r+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ImproperlyConfigured(
                f"Quiesce is already running on {data} (process {lock.read()}). "
                "Stop it, or choose another folder with --data."
            ) from None
        lock.truncate()
        lock.write(str(os.getpid()))
        lock.flush()
        yield


@contextmanager
def _redis_folder(data: Path) -> Iterator[Path]:
    """A socket's path is limited to about 100 bytes, so the data folder holds only a link to its folder."""
    link = data / REDIS_LINK
    _remove_redis_folder(link)
    link.symlink_to(tempfile.mkdtemp(prefix="quiesce-", dir="/tmp"))
    try:
        yield link.readlink()
    finally:
        _remove_redis_folder(link)


def _remove_redis_folder(link: Path) -> None:
    if link.is_symlink():
        if link.readlink().match("/tmp/quiesce-*"):
            shutil.rmtree(link.readlink(), ignore_errors=True)
        link.unlink()


def _start_redis(supervisor: Supervisor, socket: Path) -> str:
    """Start a private Redis if one is needed and installed. Returns how jobs will run, in words."""
    if os.environ.get("REDIS_URL", "").strip():
        return "on RQ workers, through REDIS_URL"
    if not (program := parts.redis_program()):
        return "on threads, since neither redis-server nor valkey-server is on the PATH"
    supervisor.start(parts.redis(program, socket), ready=socket.exists)
    os.environ["REDIS_URL"] = f"unix://{socket}"
    return "on RQ workers, through a private Redis"


def database_in_words() -> str:
    return "PostgreSQL" if connection.vendor == "postgresql" else f"SQLite in {settings.QUIESCE_DATA}"
