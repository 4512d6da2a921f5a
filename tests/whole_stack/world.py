"""The model of the world: one log for each program, to which services, agents and the operator all append.

Each event is one write, so processes need no lock, which a fork or a kill could leave held.
"""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

FOLDER_VARIABLE = "WHOLE_STACK_WORLD"


class World:
    def __init__(self, name, folder=None):
        self.path = Path(folder or os.environ[FOLDER_VARIABLE]) / f"{name}.jsonl"

    @classmethod
    def of(cls, thing, folder=None):
        return cls(seed_of(thing), folder)

    def note(self, event, **details):
        with self.path.open("ab", buffering=0) as log:
            log.write(json.dumps({"event": event, **details}).encode() + b"\n")

    def events(self, *kinds, **having):
        lines = self.path.read_text().split("\n")[:-1] if self.path.exists() else []
        return [
            SimpleNamespace(**event)
            for event in map(json.loads, lines)
            if (not kinds or event["event"] in kinds) and having.items() <= event.items()
        ]

    def standing(self):
        """What has landed or is about to, and has not been removed."""
        entries = []
        for event in self.events("landed", "undone", "removed by hand"):
            if event.event == "landed":
                entries.append(event)
            else:
                entries = [entry for entry in entries if entry.ref != event.ref]
        return entries

    def visible(self):
        return [entry for entry in self.standing() if entry.visible_at <= time.time()]


def seed_of(thing):
    """A thing is named `SEED:LETTER`."""
    return int(thing.partition(":")[0])


def intention(request, tool, thing, number):
    """What an agent means by a call, however often it makes it."""
    return f"{request} #{number} {tool} {thing}"
