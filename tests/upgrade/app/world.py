"""The outside world: a file with a line for each thing that was done. It drops no repeat, and undoes blindly."""

import json
from pathlib import Path

CARD = "4000-1234-5678-9010"


class World:
    def __init__(self, path):
        self.path = Path(path)

    def do(self, action, order, **details):
        with self.path.open("a") as file:
            file.write(json.dumps({"action": action, "order": order, **details}) + "\n")

    def records(self, order):
        whole_lines = self.path.read_text().split("\n")[:-1]
        return [record for record in map(json.loads, whole_lines) if record["order"] == order]

    def actions(self, order):
        return [record["action"] for record in self.records(order)]
