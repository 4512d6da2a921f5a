"""A tool whose undos can be held up. The world is a folder: a file for each booking and each undo under way."""

from pathlib import Path

from effects import Absent, Present, effect
from tests.support import eventually


@effect(key="seat:{folder}:{seat}", redact=("card",))
def book(folder: str, seat: int, card: str = "4242-4242") -> None:
    Path(folder, f"booked-{seat}").touch()


@book.check
def _(e):
    return Present(None) if Path(e.args["folder"], f"booked-{e.args['seat']}").exists() else Absent()


@book.undo
def _(e):
    folder, seat = Path(e.args["folder"]), e.args["seat"]
    under_way = folder / f"undoing-{seat}"
    under_way.touch()
    (folder / f"at-once-{len(list(folder.glob('undoing-*')))}").touch()
    eventually(lambda: not (folder / "hold").exists())
    (folder / f"booked-{seat}").unlink()
    under_way.unlink()


@effect(key="note:{folder}")
def note(folder: str) -> None:
    Path(folder, "noted").touch()
