"""Named fault points, before and after each commit and outside call.

Each is a Python audit event, which costs next to nothing until a crash test adds a hook that acts on it.
"""

import sys

EVENT = "quiesce.point"


def reached(point: str) -> None:
    sys.audit(EVENT, point)
