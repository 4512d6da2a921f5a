"""What tests share: real servers, real `quiesce` processes, and waiting."""

import os
from pathlib import Path

import pytest

from .processes import ROOT, Process, eventually, free_port, quiesce
from .servers import Postgres, Redis
from .stack import Stack

__all__ = [
    "DATABASE",
    "ROOT",
    "Postgres",
    "Process",
    "Redis",
    "Stack",
    "eventually",
    "free_port",
    "quiesce",
    "shared_data",
]

DATABASE = os.environ.get("QUIESCE_TEST_DATABASE", "sqlite")
if DATABASE not in ("sqlite", "postgresql"):
    raise pytest.UsageError("QUIESCE_TEST_DATABASE must be sqlite or postgresql.")


def shared_data(name) -> Path:
    """A recorded data set that is kept beside the checkout. Skips the test when it is not there."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return path
