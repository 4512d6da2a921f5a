"""The data folder: the SQLite ledger and the secrets of a single machine, private to their owner."""

import contextlib
import fcntl
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import django

from effects.server.tuning import importing

DEFAULT_FOLDER = ".quiesce"
LEDGER = "ledger.sqlite3"
UP_LOCK = "up.lock"
# Where `up` or `serve` last listened, so that the links which other commands print lead there.
LAST_URL = "url"
# A link to the folder that holds the private Redis's socket and log while `up` runs.
REDIS_LINK = "redis"
OWN_DATABASE_URL = "QUIESCE_DATABASE_URL"
_SQLITE = "sqlite"


def database_variable() -> str:
    """The variable that chooses the ledger's database."""
    return OWN_DATABASE_URL if os.environ.get(OWN_DATABASE_URL, "").strip() else "DATABASE_URL"


def database_url() -> str:
    """Empty for SQLite in the data folder."""
    url = os.environ.get(database_variable(), "").strip()
    return "" if url == _SQLITE else url


def pin_database() -> None:
    """Importing tools may set the application's DATABASE_URL, as from a `.env`. Child processes must not follow it."""
    os.environ[OWN_DATABASE_URL] = database_url() or _SQLITE


def start_django(data: Path) -> None:
    """Settings travel in the environment, so that child processes get the same."""
    os.environ["QUIESCE_DATA"] = str(data)
    os.environ["DJANGO_SETTINGS_MODULE"] = "effects.server.settings"
    with importing():
        django.setup()


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        private_file(folder / ".gitignore").write_text("*\n")  # By default it lies inside the user's project.


def private_file(path: Path) -> Path:
    """Make sure that `path` exists. What has to be created, its folder included, only its owner can read."""
    # Opening and closing an existing SQLite file would drop the locks that this process holds on it.
    if not path.exists():
        _make_folder(path.parent)
        path.touch(mode=0o600)
    return path


def announce(data: Path, local_url: str) -> None:
    """Tell child processes and later commands where people reach the ledger."""
    url = os.environ["QUIESCE_PUBLIC_URL"] = os.environ.get("QUIESCE_PUBLIC_URL", "").strip() or local_url
    if data.is_dir():
        private_file(data / LAST_URL).write_text(url)


def kept_secret(path: Path, make: Callable[[], str]) -> str:
    """The secret stored at `path`, made on first use. Processes that start together all get the same one."""
    if not path.exists():
        _make_folder(path.parent)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(make() + "\n")
            draft.flush()
            with contextlib.suppress(FileExistsError):
                publish(Path(draft.name), path)
    return path.read_text(encoding="utf-8-sig").strip()


def publish(draft: Path, path: Path) -> None:
    """Give a finished file its name, so that both survive a power cut. Unlike a rename, it never replaces a file."""
    _flush_to_disk(draft)
    os.link(draft, path)
    _flush_to_disk(path.parent)


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
            with contextlib.suppress(OSError):  # Network file systems offer nothing more.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
