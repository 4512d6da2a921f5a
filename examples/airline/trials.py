"""Recorded trials of τ-bench's airline tasks, read from JSON Lines."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

READ_ONLY = ("get_", "search_", "list_all_airports", "calculate", "think")
REVERSIBLE = (
    "book_reservation",
    "cancel_reservation",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
)
IRREVERSIBLE = ("send_certificate", "transfer_to_human_agents")


class BadTrials(Exception):
    """The file is not what the replay needs. The message says where and why."""


class Call(BaseModel):
    tool: str
    args: dict[str, Any]
    result: str

    @property
    def reads(self) -> bool:
        return self.tool.startswith(READ_ONLY)

    @property
    def failed(self) -> bool:
        return self.result.startswith("Error")

    @property
    def record(self) -> str:
        """What the call touches. A new booking goes under the id that it got in its trial."""
        if self.tool == "transfer_to_human_agents":
            return "desk"
        if self.tool == "book_reservation" and not self.failed:
            return f"reservation:{json.loads(self.result)['reservation_id']}"
        if self.tool in ("book_reservation", "send_certificate"):
            return f"user:{self.args['user_id']}"
        return f"reservation:{self.args['reservation_id']}"

    @model_validator(mode="after")
    def _can_be_replayed(self) -> Self:
        if not self.reads and self.tool not in REVERSIBLE + IRREVERSIBLE:
            raise ValueError(f"{self.tool!r} is not one of the airline's tools")
        if not self.reads or self.tool == "get_reservation_details":
            try:
                _ = self.record
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"this {self.tool} does not name its reservation or user") from None
        return self


class Trial(BaseModel):
    task: int
    trial: int
    reward: float = Field(ge=0, le=1, allow_inf_nan=False)
    calls: list[Call]


@dataclass
class Task:
    number: int
    trials: list[Trial]

    @property
    def winner(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.reward == 1), None)


def load(path: Path) -> list[Task]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise BadTrials(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    tasks: dict[int, dict[int, Trial]] = {}
    for number, line in enumerate(lines, start=1):
        if line.strip():
            trial = _parse(line, f"{path}, line {number}")
            if tasks.setdefault(trial.task, {}).setdefault(trial.trial, trial) is not trial:
                raise BadTrials(f"{path}, line {number}: task {trial.task} already has a trial {trial.trial}.")
    if not tasks:
        raise BadTrials(f"{path} has no trials.")
    return [Task(number, [trials[n] for n in sorted(trials)]) for number, trials in sorted(tasks.items())]


def _parse(line: str, place: str) -> Trial:
    try:
        return Trial.model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        cause = fault["msg"].removeprefix("Value error, ").replace(" at line 1 column", " at column")
        raise BadTrials(
            f"{place}: {field + ': ' if field else ''}{cause}. "
            "Each line must be one JSON object with task, trial, reward and calls."
        ) from None
