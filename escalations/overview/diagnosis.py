"""What `quiesce doctor` examines once the database answers. Each finding that is not fine says what to do."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from django.conf import settings
from django.db import connection

from effects.models import Clock
from effects.store import uptime
from escalations.overview import present, tallies
from escalations.overview.following import rows
from escalations.overview.workforce import Workforce
from escalations.runs.timeline import elapsed
from escalations.webhooks.queries import with_backlog

_SWEEPER_SILENCE = 10
_LATE = timedelta(minutes=1)
_LOW_DISK = 500 * 1000**2

Level = Literal["ok", "warning", "problem"]


class Finding(NamedTuple):
    check: str
    level: Level
    message: str


def examine() -> Iterator[Finding]:
    for check in (_database, _sweeper, _workers, _escalations, _webhooks, _figures):
        for level, message in check():
            yield Finding(check.__name__.removeprefix("_"), level, message)


def _database() -> Iterator[tuple[Level, str]]:
    if connection.vendor == "postgresql":
        yield "ok", "PostgreSQL answers, and has this version's tables."
        if rows("SHOW fsync") == [("off",)]:
            yield "warning", "fsync is off, so a crash can lose the record of a call that was made. Turn it on."
        return
    free = shutil.disk_usage(settings.QUIESCE_DATA).free
    yield "ok", f"SQLite, in {settings.QUIESCE_DATA}, has this version's tables."
    if free < _LOW_DISK:
        yield "warning", f"Its disk has {free // 1000**2} MB free, and calls are refused once it is full. Make room."


def _sweeper() -> Iterator[tuple[Level, str]]:
    heard_at = Clock.objects.values_list("listening_at", flat=True).first()
    if heard_at and uptime.database_time() - heard_at < _SWEEPER_SILENCE:
        yield "ok", "A web process is keeping time."
    else:
        yield "problem", "No web process is running, so calls are refused. Start `quiesce up` or `quiesce serve`."


def _workers() -> Iterator[tuple[Level, str]]:
    workforce = Workforce.now()
    if workforce.workers:
        yield "ok", f"{len(workforce.workers)} alive."
    else:
        yield "problem", "None is alive, so nothing is undone or committed. Start `quiesce work --tools MODULE`."
    if workforce.everything.paused:
        yield "problem", "Every tool is paused, as after a restore. Look at the queue, then resume on the overview."
    for signatures in workforce.clashes():
        clash = f"Workers declare different tools under one name and version: {' and '.join(signatures)}"
        yield "problem", f"{clash}. Give one another name=, or a higher version."
    for tool in workforce.tools():
        waited = uptime.now() - tool.backlog.since if tool.backlog else timedelta()
        if tool.control.paused:
            yield "warning", f"{tool.name} is paused. Resume it on the overview."
        elif tool.backlog and tool.unserved:
            needed = f"Run {tool.backlog.run_id} waits for version {tool.backlog.version} of {tool.name}"
            yield "problem", f"{needed}: {tool.unserved}. Start a worker that has it."
        elif waited > _LATE and not workforce.everything.paused:
            late = f"A step of {tool.name} has been due for {elapsed(waited.total_seconds())}"
            yield "warning", f"{late}. Add workers, or raise the tool's cap."


def _escalations() -> Iterator[tuple[Level, str]]:
    size, oldest = present.queue()
    if oldest:
        age = elapsed((uptime.now() - oldest).total_seconds())
        yield "warning", f"{size:,} open, the oldest for {age}. Decide at {settings.QUIESCE_PUBLIC_URL}/escalations/"
    else:
        yield "ok", "None is open."


def _webhooks() -> Iterator[tuple[Level, str]]:
    endpoints: list[Any] = list(with_backlog())
    troubled = [endpoint for endpoint in endpoints if endpoint.state != "active" or endpoint.failed]
    for endpoint in troubled:
        counts = f"{endpoint.pending:,} deliveries pending and {endpoint.failed:,} failed"
        yield "warning", f"Endpoint {endpoint.id} is {endpoint.state}, with {counts}. See the webhooks page."
    if not troubled:
        yield "ok", "No endpoint is failing." if endpoints else "There is no endpoint. `quiesce webhook add` makes one."


def _figures() -> Iterator[tuple[Level, str]]:
    if (since := tallies.reader.unread_since()) and (lag := uptime.now() - since) > _LATE:
        behind = elapsed(lag.total_seconds())
        yield "warning", f"Charts and counters are {behind} behind. They catch up while a web process runs."
