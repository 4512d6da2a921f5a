"""Killing a process with SIGKILL at a named fault point."""

import os
from contextlib import contextmanager
from pathlib import Path

from tests.support import ROOT, eventually

HOOK = Path(__file__).parent / "hook"


class Traps:
    """They catch processes that were started with `env`. A trap is a file, which its victim removes as it dies."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {"PYTHONPATH": os.pathsep.join(map(str, (HOOK, ROOT))), "CRASH_TRAPS": str(folder)}

    def set(self, point, role="other"):
        """The role is "web", "worker" or "other"."""
        trap = self.folder / f"{role}@{point}"
        trap.touch()
        return trap

    @contextmanager
    def killing(self, point, role="other"):
        """The next process to reach the point dies there. The block does not end until one has."""
        trap = self.set(point, role)
        try:
            yield
            eventually(lambda: not trap.exists(), timeout=120)
        finally:
            trap.unlink(missing_ok=True)
