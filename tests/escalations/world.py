"""An outside world that the tests and the workers share: a folder, with a log of every call that landed."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

VARIABLE = "QUIESCE_TEST_WORLD"


class Rejected(Exception):
    pass


def _path(name):
    return Path(os.environ[VARIABLE]) / name


def land(tool, **arguments):
    if is_down(tool):
        raise Rejected(f"{tool} is down")
    with _path("calls").open("a") as log:
        log.write(json.dumps({"tool": tool, **arguments}, default=str) + "\n")


def calls(tool, **matching):
    lines = _path("calls").read_text().splitlines() if _path("calls").exists() else []
    found = (call for call in map(json.loads, lines) if call.pop("tool") == tool)
    return [call for call in found if matching.items() <= call.items()]


def is_down(tool):
    return _path(f"{tool}.down").exists()


@contextmanager
def outage(tool):
    _path(f"{tool}.down").touch()
    try:
        yield
    finally:
        _path(f"{tool}.down").unlink()


def booking(slot):
    path = _path(f"slot-{slot}")
    return json.loads(path.read_text()) if path.exists() else None


def book(slot, **fields):
    _path(f"slot-{slot}").write_text(json.dumps(fields))
    return fields


def free(slot):
    _path(f"slot-{slot}").unlink()
