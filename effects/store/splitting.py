"""Splitting a batch whose runs are too large to load together, and joining what its parts committed."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from effects.core.answers import Answer
from effects.core.batch import Batch
from effects.core.commands import Command
from effects.core.machine import Applied
from effects.store.tables import EFFECTS, EVENTS, PAYLOADS, Rows

LOAD_BYTES = 16 * 1024 * 1024
"""The most that one transaction loads, unless it is all one run's."""


class Committed(NamedTuple):
    applied: Applied
    batch: Batch
    saved: Rows


class Part(NamedTuple):
    places: list[int]
    """Of its commands in the batch."""
    due: list[str]


def split(commands: Sequence[Command], due: Collection[str], sizes: Mapping[str, int]) -> list[Part]:
    """Only the last part has due runs: the first of them, and as many more as fit."""
    parts, room = [Part([], [])], LOAD_BYTES
    part_of: dict[str, Part] = {}
    named = dict.fromkeys(command.run for command in commands)
    for run_id in (*named, *(run_id for run_id in due if run_id in sizes and run_id not in named)):
        size = sizes.get(run_id, 0)
        if size > room and part_of:
            if parts[-1].due:
                continue
            parts.append(Part([], []))
            room = LOAD_BYTES
        room -= size
        part_of[run_id] = parts[-1]
        if run_id not in named:
            parts[-1].due.append(run_id)
    for place, command in enumerate(commands):
        part_of[command.run].places.append(place)
    return parts


def without_payloads(committed: Committed) -> Committed:
    """Enough to answer and announce it, so that its books need not stay in memory while the next part loads."""
    applied, batch, saved = committed
    light = Batch({}, now=batch.now, downtime=batch.downtime, heartbeat_timeout=batch.heartbeat_timeout)
    light.events, light.queues_moved = [replace(event, data="") for event in batch.events], batch.queues_moved
    effects = [replace(effect, secrets={}, **dict.fromkeys(PAYLOADS, "")) for effect in saved.get(EFFECTS, ())]
    rows = saved | {EFFECTS: effects, EVENTS: light.events}
    return Committed(applied, light, {table: changed for table, changed in rows.items() if changed})


def join(parts: Sequence[Part], done: Sequence[Committed]) -> Committed:
    answers: dict[int, Answer] = {}
    saved: Rows = {}
    for part, committed in zip(parts, done, strict=True):
        answers.update(zip(part.places, committed.applied.answers, strict=True))
        for table, rows in committed.saved.items():
            saved.setdefault(table, []).extend(rows)
    applied, batch, _ = done[-1]
    batch.events, batch.queues_moved = saved.get(EVENTS, []), any(each.batch.queues_moved for each in done)
    return Committed(Applied([answers[place] for place in sorted(answers)], applied.assignments), batch, saved)
