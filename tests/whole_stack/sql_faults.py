"""Fails the statements of a web or worker process, in the database's driver, beneath both Django and the store."""

import os
import random
import re
import sqlite3
import sys
import threading
import time
from functools import partial, wraps

from tests.whole_stack.world import World

VARIABLE = "WHOLE_STACK_SQL_FAULTS"
LOG = "sql-faults"
"""Statements fail only while this log exists."""
RATE = 0.006
DRIVER_ERRORS = (
    "Error",
    "InterfaceError",
    "DatabaseError",
    "DataError",
    "OperationalError",
    "IntegrityError",
    "InternalError",
    "ProgrammingError",
    "NotSupportedError",
)
OTHER_ERRORS = {kind.__name__: kind for kind in (OSError, MemoryError, RuntimeError, ValueError, KeyError)}
KINDS = (*DRIVER_ERRORS, *OTHER_ERRORS, "lost connection")
MOMENTS = ("before a statement", "after a statement", "before a commit", "after a commit")

# These cannot take effect and then fail, unless the connection is lost with them.
_CHANGES_THE_SESSION = re.compile(r"\s*(BEGIN$|BEGIN \w+$|PREPARE|SET|PRAGMA|SAVEPOINT|RELEASE)")
_dice = random.Random()
_spell = threading.local()


def install(database):
    if database == "postgresql":
        import psycopg

        for name in ("execute", "executemany"):
            setattr(psycopg.Cursor, name, _failing(psycopg, getattr(psycopg.Cursor, name)))
        psycopg.Connection.commit = _failing(psycopg, psycopg.Connection.commit)
    else:
        sqlite3.dbapi2.Cursor = _subclass(sqlite3.Cursor, "execute", "executemany")
        connection = _subclass(sqlite3.Connection, "execute", "executemany", "commit")
        sqlite3.dbapi2.connect = partial(sqlite3.connect, factory=connection)


def _subclass(base, *methods):
    return type(base.__name__, (base,), {name: _failing(sqlite3, getattr(base, name)) for name in methods})


def _failing(driver, method):
    @wraps(method)
    def attempt(self, *args, **options):
        text = args[0] if args else "COMMIT"
        text = text.decode() if isinstance(text, bytes) else str(text)
        commits = text.endswith("COMMIT")
        if not (kind := _next_fault(text, commits)):
            return method(self, *args, **options)
        disconnects = kind == "lost connection" and driver is not sqlite3
        after = _dice.random() < 0.5 and (disconnects or not _CHANGES_THE_SESSION.match(text))
        if after:
            method(self, *args, **options)
        process = "web" if "granian" in sys.modules else "worker"
        World(LOG).note("fault", kind=f"SQL {kind}", moment=MOMENTS[2 * commits + after], process=process)
        if disconnects:
            getattr(self, "connection", self).close()
        error = OTHER_ERRORS.get(kind) or getattr(driver, kind, driver.OperationalError)
        raise error(f"An injected fault: {kind}")

    return attempt


def _next_fault(text, commits):
    """A fault often lasts for several statements, so that it also meets the code that handles it.

    Some strike every statement, as an outage does, and some only those like the first, as a bad row does.
    """
    if not getattr(_spell, "left", 0) or time.monotonic() > _spell.until:
        if _dice.random() >= RATE * (5 if commits else 1) or not os.path.exists(World(LOG).path):
            return None
        _spell.kind, _spell.left = _dice.choice(KINDS), _dice.choice([1, 2, 3, 6])
        _spell.start, _spell.until = _dice.choice(["", text[:40]]), time.monotonic() + 1
    if not text.startswith(_spell.start):
        return None
    _spell.left -= 1
    return _spell.kind
