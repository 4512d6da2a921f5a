"""Tools whose world is a folder of files."""

from pathlib import Path

from effects import Absent, Present, current_effect, effect


def _append(path):
    with open(path, "a") as file:
        file.write(current_effect().id + "\n")


def _look(e):
    path = Path(e.args["path"])
    return Present(None) if path.exists() and e.id in path.read_text() else Absent()


@effect(key="{path}", settle=0.2)
def create(path: str):
    _append(path)


create.check(_look)


@create.undo
def _(e):
    Path(e.args["path"]).unlink()


@effect(key="{path}", settle=0.2)
def send(path: str):
    _append(path)


send.check(_look)


@effect(key="{path}", eager=True, settle=0.2, redact=("card",))
def refund(path: str, card: str = "4242-4242", hang_up: bool = False):
    _append(path)
    if hang_up:
        raise ConnectionResetError
