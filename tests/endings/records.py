"""The outside world: files, which agents, workers and tests all see."""

import json
import os
import time
from pathlib import Path

from effects import current_effect

VARIABLE = "QUIESCE_TEST_RECORDS"


def _folder():
    return Path(os.environ[VARIABLE])


def put(record):
    """Each landing leaves its own file, so a call that is sent twice shows twice."""
    draft = _folder() / f"{time.time_ns()}_{current_effect().id}.draft"
    draft.write_text(json.dumps(record))
    draft.rename(draft.with_suffix(".json"))


def world():
    return [json.loads(path.read_text()) for path in sorted(_folder().glob("*.json"))]


def files_of(e):
    return list(_folder().glob(f"*_{e.id}.json"))


def clear():
    for path in _folder().iterdir():
        path.unlink()
