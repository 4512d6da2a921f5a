"""Tools whose world is a folder of files."""

import os
import pickle
import threading
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from effects import Absent, Present, effect


def append(path, value):
    with open(path, "ab") as file:
        file.write(pickle.dumps(value))


def contents(path):
    """Every value that has been appended."""
    values = []
    if Path(path).exists():
        with open(path, "rb") as file:
            while file.peek():
                values.append(pickle.load(file))
    return values


def _exists(e):
    return Present(None) if Path(e.args["path"]).exists() else Absent()


def _remove(e):
    Path(e.args["path"]).unlink()


def _pair(name, hint):
    """A staged tool that writes what a worker gave it, and an eager one whose undo does."""

    def write(path: str, value: hint) -> hint:
        append(path, value)
        return value

    eager = effect(name=f"{name}_eager", key="{path}", settle=1)(write)
    eager.check(_exists)
    eager.snapshot(lambda e: e.args["value"] if hint is Any else None)
    eager.undo(lambda e: append(e.args["path"], (e.args["value"], e.result, e.before)))
    return effect(name=f"{name}_staged", key="{path}")(write), eager


any_staged, any_eager = _pair("any", Any)
int_staged, int_eager = _pair("int", int)
float_staged, float_eager = _pair("float", float)
decimal_staged, decimal_eager = _pair("decimal", Decimal)
datetime_staged, datetime_eager = _pair("datetime", datetime)
cents_staged, cents_eager = _pair("cents", Annotated[int, AfterValidator(lambda dollars: dollars * 100)])


@effect(key=lambda keys: keys)
def touch(path: str, keys: list[str]):
    append(path, keys)


@effect(key="{path}", settle=1)
def create(path: str):
    append(path, os.getpid())
    return "created"


create.check(_exists)
create.undo(_remove)


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def _circular():
    value = []
    value.append(value)
    return value


UNSTORABLE = {
    "too large": lambda: "x" * 2_000_000,
    "too deep": lambda: nested(100),
    "far too deep": lambda: nested(100_000),
    "circular": _circular,
    "not JSON": threading.Lock,
    "NaN": lambda: float("nan"),
    "half a surrogate pair": lambda: "\ud83d",
    "too many digits": lambda: 10**5000,
    "endless": lambda: iter(int, 1),
    "endless inside": lambda: {"rows": iter(int, 1)},
    "rows to come": lambda: {"rows": iter([1, 2])},
}


def _return_unstorable(path: str, kind: str):
    append(path, kind)
    return UNSTORABLE[kind]()


unstorable_staged = effect(name="unstorable_staged", key="{path}")(_return_unstorable)
unstorable_eager = effect(name="unstorable_eager", key="{path}")(_return_unstorable)
unstorable_eager.check(_exists)
unstorable_eager.undo(_remove)


def _hang(path):
    append(path, os.getpid())
    threading.Event().wait()


@effect(key="{path}", timeout=1, settle=1)
def hanging_call(path: str):
    _hang(path)


@effect(key="{path}", timeout=1, settle=1)
def hanging_check(path: str):
    Path(path).touch()


@hanging_check.check
def _(e):
    """It hangs the first time only."""
    if not contents(log := e.args["path"] + ".check"):
        _hang(log)
    return _exists(e)


hanging_check.undo(_remove)


@effect(key="{path}", not_applied=ValueError)
def reject(path: str):
    raise ValueError("\0\ud83d" + "x" * 2_000_000)
