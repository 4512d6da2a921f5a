"""Validated values that commands carry: ids, names and JSON payloads."""

import hashlib
import json
import os
import random
import re
import time
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from effects.core import limits
from effects.core.errors import InvalidRequest

MASK = "[redacted]"
KEYED_RUN_PREFIX = "k"
WILDCARD = "*"
"""At the end of a read's key: every key that starts with the rest."""

_SERIES_CHARS = 25
_WITHOUT_NUL = r"^[^\x00]*$"
Id = Annotated[str, Meta(pattern=r"^[0-9a-z-]*$(?!\n)", min_length=1, max_length=64)]
RunId = Annotated[str, Meta(pattern=r"^[0-9a-z]*$(?!\n)", min_length=16, max_length=32)]
Name = Annotated[str, Meta(pattern=_WITHOUT_NUL, min_length=1, max_length=limits.NAME_CHARS)]
Scope = Annotated[str, Meta(pattern=_WITHOUT_NUL, max_length=limits.NAME_CHARS)]
Key = Annotated[str, Meta(pattern=_WITHOUT_NUL, min_length=1, max_length=limits.KEY_CHARS)]
Keys = Annotated[list[Key], Meta(max_length=limits.KEYS_PER_CALL)]
Seconds = Annotated[float, Meta(ge=0, le=limits.SECONDS)]
Count = Annotated[int, Meta(ge=0, le=limits.EFFECTS)]
Version = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class Payload(Struct, frozen=True, omit_defaults=True):
    """JSON carried as text, so that no layer between caller and worker can round or reorder it."""

    json: str
    unmasked: str | None = None
    """The whole value when `json` has redacted parts. Stored encrypted."""

    @property
    def size(self) -> int:
        """What it counts for in its run. Redacting a value does not make it smaller."""
        return max(len(self.json), len(self.unmasked or ""))

    def __post_init__(self) -> None:
        _require_storable(self.json)
        if self.unmasked is not None:
            _require_storable(self.unmasked)


def _require_storable(text: str) -> None:
    if len(text) > limits.PAYLOAD_BYTES or len(text.encode()) > limits.PAYLOAD_BYTES:
        raise InvalidRequest(f"the value is larger than the limit of {limits.PAYLOAD_BYTES:,} bytes of JSON")
    try:
        value = msgspec.json.decode(text)
        too_deep = text.count("[") + text.count("{") > limits.NESTING and _deeper_than(value, limits.NESTING)
    except RecursionError:
        too_deep = True
    except msgspec.DecodeError as error:
        raise InvalidRequest(f"the value is not valid JSON: {error}") from None
    if too_deep:
        raise InvalidRequest(f"the value is nested more than {limits.NESTING} levels deep")


def _deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(child, levels - 1) for child in children)


def storable(message: str) -> str:
    """Free text that both databases accept. It is mended, not refused: an outcome must never be lost to its wording."""
    return message[: limits.MESSAGE_CHARS].replace("\0", "\\0").encode(errors="backslashreplace").decode()


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


# Asking the system for each id would give up the GIL, and so cost a thread switch on every call.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_run_id() -> str:
    # Time comes first so that inserts stay at the end of every index.
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(8).hex()}"


def keyed_run_id(scope: str, key: str) -> str:
    return KEYED_RUN_PREFIX + fingerprint(scope, key)[:31]


def series_of(run_id: str) -> str:
    """What the ids of all the runs under one key start with."""
    return run_id[:_SERIES_CHARS]


def next_keyed_run_id(run_id: str) -> str:
    """The first run of a key has the id above. Later ones end in `x`, which no hash has, and their number."""
    number = int(run_id[_SERIES_CHARS + 1 :]) if run_id[_SERIES_CHARS] == "x" else 1
    return f"{series_of(run_id)}x{number + 1:06}"


def is_run_of_key(run_id: str, scope: str, key: str) -> bool:
    first = keyed_run_id(scope, key)
    return run_id == first or bool(re.fullmatch(f"{series_of(first)}x[0-9]{{6}}", run_id))


def covers(read_key: str, key: str) -> bool:
    return key.startswith(read_key[:-1]) if read_key.endswith(WILDCARD) else key == read_key


def new_id(run_id: str) -> str:
    """An id for a call or a read. It starts with its run's, so that no run can name another's rows."""
    return f"{run_id}-{_random.getrandbits(64):016x}"


def branch_id(run_id: str, name: str) -> str:
    return f"{run_id}-b{fingerprint(name)[:15]}"


def run_of(member_id: str) -> str:
    """The run that a branch, effect or escalation belongs to."""
    return member_id.partition("-")[0]
