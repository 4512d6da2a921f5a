"""A restaurant's tools."""

import os
import time
from datetime import datetime

from pydantic import BaseModel

from effects import Absent, Corrective, NotApplied, Present, current_effect, effect, read_only
from tests.endings.records import files_of, put, world


def undoable(tool):
    tool.check(lambda e: Present() if files_of(e) else Absent())

    @tool.undo
    def _(e):
        time.sleep(0.05)
        files_of(e)[0].unlink()

    return tool


@undoable
@effect(key="table:{table}", settle=0.2)
def reserve(table: int) -> int:
    put(f"table {table}")
    return table


@undoable
@effect(key="table:{table}", settle=0.2)
def reserve_without_answer(table: int, lands: bool = True) -> int:
    if lands:
        put(f"table {table}")
    raise TimeoutError


@undoable
@effect(key="table:{table}", settle=0.2)
def reserve_and_die(table: int) -> int:
    put(f"table {table}")
    if os.environ.get("DIE"):
        os._exit(9)
    return table


@undoable
@effect(key="order:{order}", settle=0.2)
def credit(order: str, cents: int) -> str:
    put(f"credit {cents}")
    return current_effect().id


@effect(key="inbox:{to}")
def email(to: str, text: str) -> None:
    put(f"email {text}")


@undoable
@effect(key="party:{name}", settle=0.2)
def book_party(name: str) -> None:
    put("party")
    reserve(7)


def _room(name, **options):
    @effect(key="room:{room}", name=name, settle=0.2, inject={"site": lambda scope: "london"}, **options)
    def book(room: int, site: str) -> None:
        put(f"room {room} in {site}")

    book.check(lambda e: Present() if f"room {e.args['room']} in {e.args['site']}" in world() else Absent())
    book.undo(lambda e: files_of(e)[0].unlink())
    return book


book_room, hold_room = _room("book_room"), _room("hold_room", may_vanish=True)


@effect(key=lambda bill: f"bill:{bill}:charge", settle=0.2)
def charge(bill: str, cents: int) -> None:
    put(f"charge {cents}")
    if bill == "slow":
        raise TimeoutError


@effect(key="bill:{bill}:refund", eager=True, settle=0.2)
def refund(bill: str, cents: int) -> None:
    put(f"refund {cents}")


refund.corrective(lambda e: Corrective(charge, e.args))


@undoable
@effect(key="user:{name}", redact="password", settle=0.2)
def make_user(name: str, password: str | None = None) -> dict:
    put(f"user {name}")
    return {"name": name, "password": password or "correct-horse"}


@effect(key="fax:{to}")
def fax(to: str, text: str) -> None:
    raise NotApplied(f"cannot send {text.split()[-1]}")


class Guest(BaseModel):
    name: str
    seat: str = "window"


@effect(key="party:{guest.name}", eager=True)
def invite(guest: Guest, at: datetime) -> datetime:
    put(f"invited {guest.name} for {at.tzinfo}")
    return at


invite.corrective(lambda e: Corrective(invite, e.args))


@effect(key="draft:{id}")
def delete(id: int) -> None:
    put("deleted a draft")


@read_only(key="table:{table}")
def is_taken(table: int) -> bool:
    return f"table {table}" in world()


@read_only(key="table:*")
def taken_tables() -> list[str]:
    return [record for record in world() if record.startswith("table")]


@read_only
def everything() -> list[str]:
    return world()
