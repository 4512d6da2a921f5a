"""On PYTHONPATH, this lets a test kill any process at a named fault point. See `tests/crashes/traps.py`."""

import os
import signal
import sys

TRAPS = os.environ["CRASH_TRAPS"]
ROLES = {"granian": "web", "effects.worker": "worker"}


def die_if_trapped(event, arguments):
    if event == "quiesce.point":
        role = next((role for module, role in ROLES.items() if module in sys.modules), "other")
        try:
            os.remove(f"{TRAPS}/{role}@{arguments[0]}")  # Only one process can succeed.
        except FileNotFoundError:
            return
        os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(die_if_trapped)
