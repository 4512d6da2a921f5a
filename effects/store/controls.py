"""Operators' pauses and caps, applied to what a worker offers to take on."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from effects.core.commands import MIDWAY, Command, Working
from effects.core.dispatch import Assignment, Offer
from effects.core.words import Mode, Step
from effects.models import Effect, ToolControl
from effects.store.database import Database


def exist(database: Database) -> bool:
    return bool(database.query("SELECT 1 FROM effects_toolcontrol WHERE paused OR cap IS NOT NULL LIMIT 1"))


def narrow(offer: Offer, commands: Sequence[Command]) -> Offer:
    """Call it inside the claiming transaction: the lock on the controls keeps two workers from using the same room."""
    controls = list(ToolControl.objects.select_for_update().order_by("name"))
    finished = [getattr(command, "effect", "") for command in commands if not isinstance(command, (Working, *MIDWAY))]
    running: Counter[str] = Counter()
    if any(control.cap is not None for control in controls):
        in_flight = Effect.objects.filter(step__isnull=False, due_at=None, running=True).exclude(id__in=finished)
        running.update(in_flight.exclude(mode=Mode.EAGER, step=Step.ISSUE).values_list("tool", flat=True))
        running[ToolControl.EVERY_TOOL] = running.total()
    room = {
        control.name: 0 if control.paused else (control.cap or 0) - running[control.name]
        for control in controls
        if control.paused or control.cap is not None
    }
    free = min(offer.free, room.pop(ToolControl.EVERY_TOOL, offer.free))
    tools = {tool: known for tool, known in offer.tools.items() if room.get(tool, 1) > 0}
    return replace(offer, tools=tools, free=free, room=room)


def left_of(offer: Offer, claimed: Sequence[Assignment]) -> Offer:
    used = Counter(work.tool for work in claimed)
    room = {tool: free - used[tool] for tool, free in offer.room.items()}
    return replace(offer, free=offer.free - len(claimed), room=room)
