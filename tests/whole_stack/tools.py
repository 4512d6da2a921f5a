"""The tools that programs call. Their service undoes blindly, and deduplicates only charges."""

import asyncio
import inspect
import operator
import os
import signal
import time
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from decimal import Decimal

from effects import Absent, Changed, Corrective, NotApplied, Present, current_effect, effect, read_only
from tests.whole_stack import values
from tests.whole_stack.world import World, intention, seed_of

SETTLE = 0.5
LATE, SLOW = 0.2, 0.1
INNER, CORRECTIVE = 1000, 2000
"""Added to a call's number, for the call that it makes or that corrects it."""

SERVICES = (
    "works",
    "is slow",
    "rejects",
    "times out before acting",
    "times out after acting",
    "acts after timing out",
    "kills its caller",
    "calls another tool",
    "is overwritten",
    "is hidden from checks",
    "fails its first undo",
    "is lazy",
    "has a lazy undo",
)

caller = ContextVar("caller", default=None)
"""The branch whose code is making the call, by the program's text. None in a worker."""


def _contact(args):
    """The world, the intention, and how the service will treat this attempt."""
    world, meant = World.of(args["thing"]), intention(args["request"], args["tool"], args["thing"], args["number"])
    service = "works" if world.events("tried", intention=meant) else args["service"]
    world.note("tried", intention=meant, service=service)
    return world, meant, service


def result_of(args, ref):
    match RESULTS[args["tool"]]:
        case values.Login:
            return values.Login(ref, f"{values.secret_of(seed_of(args['thing']))}password{args['number']}")
        case values.Receipt:
            return values.Receipt(ref, Decimal("19.90"))
        case values.Ticket:
            return values.Ticket(ref=ref, due=datetime(2027, 1, 1, tzinfo=UTC))
    return {"ref": ref}


def values_among(args):
    return {name: value for name, value in args.items() if name in values.HINTS and value is not None}


def _serve(args):
    world, meant, service = _contact(args)
    ref, parts = current_effect().id, []
    complaint = f"about {values_among(args)}"  # Errors often quote their input, secrets and all.

    def act():
        result = result_of(args, ref)
        if args["tool"] == "charge" and world.events("landed", ref=ref):
            return result
        world.note(
            "landed",
            ref=ref,
            intention=meant,
            request=args["request"],
            thing=args["thing"],
            args=values.describe(values_among(args)),
            result=values.describe(result),
            service=service,
            by=caller.get(),
            parts=parts,
            corrective=args["number"] >= CORRECTIVE,
            visible_at=time.time() + LATE * (service == "acts after timing out"),
        )
        return result

    match service:
        case "is slow":
            time.sleep(SLOW)
        case "rejects":
            raise NotApplied(f"Rejected, {complaint}")
        case "times out before acting":
            raise TimeoutError(f"No answer {complaint}")
        case "times out after acting" | "acts after timing out":
            act()
            raise TimeoutError(f"No answer {complaint}")
        case "kills its caller" if caller.get():
            act()
            die(seed_of(args["thing"]), caller.get()["delivery"])
        case "calls another tool":
            inner = f"{args['thing']}+", args["request"], args["number"] + INNER
            TOOLS["book"](*inner)
            parts.append(intention(inner[1], "book", inner[0], inner[2]))
        case "is lazy" if not caller.get():
            return _lazily(act, args["number"])
    return act()


def _lazily(act, number):
    """Something that acts only if it is consumed, entered or awaited."""

    def generator():
        yield act()

    async def coroutine():
        return act()

    return (generator, contextmanager(generator), coroutine, lambda: map(operator.call, [act]))[number % 4]()


def die(seed, delivery):
    """Kill this delivery, which leads a process group of its own."""
    World(seed).note("killed", delivery=delivery)
    os.killpg(os.getpgrp(), signal.SIGKILL)


def _declare(name, result, *, is_async=False, check=True, undo=False, **options):
    def plain(**args):
        return _serve(args | {"tool": name})

    async def awaited(**args):
        await asyncio.sleep(SLOW * (args["service"] == "is slow"))
        answer = plain(**args)
        await asyncio.sleep(SLOW * (args["service"] == "is slow"))
        return answer

    required = {"thing": str, "request": str, "number": int}
    optional = {"service": (str, "works")} | {name: (hint | None, None) for name, hint in values.HINTS.items()}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, annotation=hint) for name, hint in required.items()]
    parameters += [inspect.Parameter(name, kind, annotation=hint, default=to) for name, (hint, to) in optional.items()]
    function = awaited if is_async else plain
    function.__signature__ = inspect.Signature(parameters, return_annotation=result)
    function.__name__ = function.__qualname__ = name

    redact = values.REDACTED + ("password",) * (result is values.Login)
    tool = TOOLS[name] = effect(key="thing:{thing}", settle=SETTLE, redact=redact, **options)(function)
    RESULTS[name] = result
    if check:
        tool.check(lambda e: _check(name, e))
    if undo:
        tool.undo(_async_undo if is_async else _undo)
    return tool


def _check(name, e):
    for entry in World.of(e.args["thing"]).visible():
        if entry.ref == e.id and entry.service != "is hidden from checks":
            found = Changed if entry.service == "is overwritten" else Present
            return found(result_of(e.args | {"tool": name}, e.id))
    return Absent()


def _undo(e):
    world = World.of(e.args["thing"])
    first = not world.events("undo tried", ref=e.id)
    world.note("undo tried", ref=e.id)

    def act():
        world.note("undone", ref=e.id, args=values.describe(values_among(e.args)), before=e.before)

    if first and e.args["service"] == "fails its first undo":
        if e.args["number"] % 2:
            act()
        raise ConnectionResetError(f"While undoing {values_among(e.args)}")
    return _lazily(act, e.args["number"]) if first and e.args["service"] == "has a lazy undo" else act()


async def _async_undo(e):
    return _undo(e)


TOOLS, RESULTS = {}, {}
_declare("book", values.Receipt, undo=True)
_declare("abook", values.Ticket, undo=True, is_async=True)
_declare("sign_up", values.Login, undo=True)
_declare("hold", dict, undo=True, exclusive=False)
_declare("rename", dict, undo=True)
_declare("queue_for", dict, undo=True, wait=0.2)
_declare("charge", dict, check=False, idempotent=True)
_declare("send", dict)
_declare("asend", values.Receipt, is_async=True)
_declare("post", values.Ticket, check=False)
_declare("refund", values.Receipt, eager=True)
_declare("wire", dict, eager=True, check=False)


@TOOLS["rename"].snapshot
def _(e) -> list[str]:
    before = [entry.ref for entry in World.of(e.args["thing"]).visible()]
    World.of(e.args["thing"]).note("snapshot", ref=e.id, before=before)
    return before


@TOOLS["send"].validate
def _(e):
    if e.args["size"] is values.Size.LARGE:
        raise LookupError("It is too large to send.")


@TOOLS["refund"].corrective
def _(e):
    args = {"thing": e.args["thing"], "request": e.args["request"], "number": e.args["number"] + CORRECTIVE}
    return Corrective(TOOLS["send"], args | {"card": e.args["card"]}, reason="Refunded by a branch that lost")


@read_only(key="thing:{thing}")
def look(thing: str) -> list[str]:
    return [entry.ref for entry in World.of(thing).visible() if entry.thing == thing]


@read_only(key=lambda thing: f"thing:{seed_of(thing)}:*")
def list_all(thing: str) -> list[str]:
    return [entry.ref for entry in World.of(thing).visible()]


@read_only
def look_with_no_key(thing: str) -> list[str]:
    return look.fn(thing)


READS = {tool.name: tool for tool in (look, list_all, look_with_no_key)}
globals().update(TOOLS)
