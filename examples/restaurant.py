"""The tools that the three agent-framework examples race on: a restaurant kept in one SQLite file."""

import asyncio
import os
import sqlite3
from contextlib import closing
from typing import Any

from effects import Absent, Changed, Effect, NotApplied, PreconditionFailed, Present, Result, current_effect, effect

SLOW_TABLE = 9
"""It is booked at once, but the answer takes minutes."""


def sql(statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(os.environ.get("RESTAURANT", "restaurant.sqlite3"), timeout=60)) as database, database:
        return database.execute(statement, values).fetchall()


@effect(key="table:{table}", settle=1)
async def reserve_table(table: int, guest: str) -> str:
    """Reserve a table for a guest."""
    if not sql("INSERT OR IGNORE INTO bookings VALUES (?, ?, ?) RETURNING 1", table, guest, current_effect().id):
        raise NotApplied(f"Table {table} is taken.")
    await asyncio.sleep(240 if table == SLOW_TABLE else 0)
    return f"Table {table} is reserved."


@reserve_table.check
def check_table(e: Effect) -> Present | Absent | Changed:
    for guest, reference in sql("SELECT guest, reference FROM bookings WHERE number = ?", e.args["table"]):
        return Present(f"Table {e.args['table']} is reserved.") if reference == e.id else Changed({"guest": guest})
    return Absent()


@reserve_table.undo
def free_table(e: Effect) -> None:
    if not sql("DELETE FROM bookings WHERE reference = ? RETURNING 1", e.id):
        raise PreconditionFailed("The table was booked again.")


@effect(key="inbox:{guest}")
def notify(guest: str, text: str) -> str:
    """Send a guest a text message."""
    sql("INSERT INTO messages VALUES (?, ?)", guest, text)
    return "Sent."


def open_for_the_day() -> None:
    for name, columns in (("bookings", "number PRIMARY KEY, guest, reference"), ("messages", "guest, text")):
        sql(f"DROP TABLE IF EXISTS {name}")
        sql(f"CREATE TABLE {name} ({columns})")


async def slow_call_is_under_way() -> None:
    """Scripted models answer at once. The others wait here, so that one agent is always cancelled inside a call."""
    while not sql("SELECT 1 FROM bookings WHERE number = ?", SLOW_TABLE):
        await asyncio.sleep(0.02)


def show(result: Result[Any]) -> None:
    print(f"{result.status}: {result.value}")
    print("Tables booked:", [number for (number,) in sql("SELECT number FROM bookings")])
    print("Messages sent:", [text for (text,) in sql("SELECT text FROM messages")])
    print(result.url)
