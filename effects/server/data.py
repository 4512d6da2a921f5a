"""The data folder: the SQLite ledger and the secrets of a single machine, private to their owner."""

import contextlib
import os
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
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text(encoding="utf-8-sig").strip()
