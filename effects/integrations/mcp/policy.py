"""A policy file: which server to reach, and what each of its tools does to the world."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from effects import DeclarationError

from . import expressions


class Table(Struct, forbid_unknown_fields=True):
    pass


class Server(Table):
    command: list[str] = []
    env: dict[str, str] = {}
    url: Annotated[str, Meta(pattern="^https?://")] | None = None
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either a command or a url")
        if self.env if self.url else self.headers:
            raise ValueError("env goes with a command, and headers with a url")


class Step(Table):
    """A call to one of the server's tools."""

    tool: str
    args: dict[str, Any] = {}


class Check(Step, kw_only=True):
    present: str
    absent: str


class Undo(Step):
    refused: str = "false"


class Corrective(Step):
    reason: str = ""


class Options(Table):
    """Those of `effect`, which has their defaults."""

    name: str | None = None
    version: int | None = None
    accepts: list[int] | None = None
    settle: float | None = None
    timeout: float = 300
    wait: float | None = None
    overtake: bool | None = None
    exclusive: bool | None = None
    idempotent: bool | None = None
    repeatable: bool | None = None
    same: list[str] | None = None
    redact: list[str] | None = None
    approvers: int | None = None


class Rule(Options, kw_only=True):
    kind: Literal["read_only", "staged", "reversible", "eager"]
    key: str | list[str] = []
    rejected: str = "false"
    snapshot: Step | None = None
    check: Check | None = None
    undo: Undo | None = None
    corrective: Corrective | None = None

    def __post_init__(self) -> None:
        if self.kind == "read_only":
            if self.steps:
                raise ValueError(f"a read_only tool has no {next(iter(self.steps))}")
        elif not self.keys or not all(self.keys):
            raise ValueError('it changes the world, so it needs a key that names what it touches, as in "file:{path}"')
        if self.kind == "reversible" and not (self.check and self.undo):
            raise ValueError("a reversible tool needs both a check and an undo")
        if self.undo and self.kind != "reversible":
            raise ValueError('only a tool of kind "reversible" has an undo')
        for place, source, names in self._expressions():
            if mistake := expressions.mistake_in(source, names):
                raise ValueError(f"in {place}, {mistake}")

    @property
    def keys(self) -> list[str]:
        return [self.key] if isinstance(self.key, str) else self.key

    @property
    def steps(self) -> dict[str, Step]:
        steps = {"snapshot": self.snapshot, "check": self.check, "undo": self.undo, "corrective": self.corrective}
        return {name: step for name, step in steps.items() if step}

    def _expressions(self) -> Iterator[tuple[str, str, list[str]]]:
        call = ["id", "scope", "args"]
        later = [*call, "result", *(["before"] if self.snapshot else [])]
        known = {"snapshot": call, "check": later, "undo": [*later, "observed"], "corrective": later}
        yield "rejected", self.rejected, [*call, "reply"]
        for name, step in self.steps.items():
            yield from ((f"{name}.args", source, known[name]) for source in _strings(step.args))
            for question in ("present", "absent", "refused"):
                if hasattr(step, question):
                    yield f"{name}.{question}", getattr(step, question), [*known[name], "reply"]


class Policy(Struct):
    path: Path
    server: Server
    tools: dict[str, Rule]

    def mistake(self, place: str, what: object) -> DeclarationError:
        return _mistake(self.path, place, what)


class _File(Table):
    server: Server
    tools: dict[str, Any] = {}


def read(path: str | Path) -> Policy:
    path = Path(path)
    try:
        file = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), _File)
    except OSError as error:
        raise DeclarationError(f"Cannot read the policy {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DeclarationError(f"{path} is not UTF-8 text, which TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise DeclarationError(f"{path} is not valid TOML: {error}.") from None
    except msgspec.ValidationError as error:
        raise _mistake(path, "", error) from None
    if not file.tools:
        raise DeclarationError(f"{path} names no tool, so all would be refused. `quiesce mcp init` drafts a policy.")
    policy = Policy(path, file.server, {})
    for name, table in file.tools.items():
        try:
            policy.tools[name] = msgspec.convert(table, Rule)
        except msgspec.ValidationError as error:
            raise policy.mistake(f"tools.{name}", error) from None
    return policy


def _mistake(path: Path, place: str, what: object) -> DeclarationError:
    message, _, within = str(what).partition(" - at `$")
    place = (place + within.rstrip("`")).lstrip(".")
    if place.endswith(".kind") and within:
        message = 'it must be "read_only", "staged", "reversible" or "eager"'
    message = message.replace("Object contains unknown field", "there is no setting")
    message = message.replace("Object missing required field", "it needs")
    return DeclarationError(f"{path}: {place}{place and ': '}{message}{'' if message.endswith(('.', '?')) else '.'}")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)
