"""One tool call, from the caller's side: ask the gate, do as it says, and report what happened."""

import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from effects.client import context, outcomes, records
from effects.client.flows import Flow, Invoke, Pause
from effects.client.records import Effect
from effects.core import answers
from effects.core.commands import Call, Confirm, Looked, Report, Snapshot, Withdraw
from effects.core.errors import (
    KeyBusy,
    LedgerUnavailable,
    NoBranch,
    SpeculativeEffectViolation,
    UnkeyedSpeculativeEffect,
)
from effects.core.points import reached
from effects.core.values import fingerprint, new_id, new_run_id
from effects.core.words import Outcome

if TYPE_CHECKING:
    from effects.client.branch import Branch
    from effects.client.reply import Reply
    from effects.client.tool import Tool


def call(tool: "Tool[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
    branch = None if context.is_direct.get() else context.current_branch()
    if tool.read_only:
        if branch is None or not tool.options.keys.declared:
            return (yield Invoke(tool.fn, args, kwargs))
        return (yield from _read(tool, branch, args, kwargs))
    given = tool.by_name(args, kwargs)
    if context.is_direct.get():
        given |= tool.injected("", given)
        return (yield from _within(Effect(new_id(new_run_id()), given), Invoke(tool.fn, (), given)))
    if branch is None:
        raise NoBranch(
            f"{tool.name} changes the world, and was called outside a branch, so it did not run. Call it inside "
            f"`with branch:` (a new thread must enter the branch again). In another tool or an undo, call "
            f"{tool.name}.fn."
        )
    with branch.calls:
        return (yield from _mutate(tool, branch, given))


def _read(tool: "Tool[..., Any]", branch: "Branch", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
    bound = tool.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    given = kwargs | bound.arguments
    keys = tool.options.keys.of(given | tool.codecs.args.as_hinted(tool.options.keys.named_in(given)))
    run_id, began_at = branch.run.id, branch.channel.ledger_time()
    with branch.reads:
        try:
            return (yield Invoke(tool.fn, args, kwargs))
        finally:
            branch.tell(Looked(run_id, branch.address, new_id(run_id), tool.name, keys, began_at))


def _mutate(tool: "Tool[..., Any]", branch: "Branch", given: dict[str, Any]) -> Flow[Any]:
    run, options, codecs = branch.run, tool.options, tool.codecs
    stored = {name: value for name, value in given.items() if name not in options.inject} if options.inject else given
    values, payload, secrets = codecs.args.encode(stored)
    injected = tool.injected(run.scope, given)
    origin = context.origin_name()
    request = Call(
        run.id,
        branch.address,
        new_id(run.id),
        tool=tool.name,
        version=tool.version,
        traits=tool.traits,
        keys=options.keys.of(values, secrets),
        digest=codecs.args.digest(values, options.same),
        args=payload,
        actor=branch.channel.actor,
        origin=origin and fingerprint(origin),
        signature=tool.declaration,
    )
    if not request.keys:
        run.unkeyed = UnkeyedSpeculativeEffect(f"{tool.name} changes the world but has no key. Give it one with key=.")
    run.ledger.note_tool(tool)
    record = Effect(request.id, values | injected, run.scope, tool.version)

    reply = yield from _ask_the_gate(branch, request, options.wait)
    match reply.answer:
        case answers.Shared(effect_id, result):
            branch.tell(Confirm(run.id, branch.address, effect_id))
            return codecs.result.decode(result)
        case answers.Staged(effect_id, reason):
            yield from _accept_staging(tool, branch, request, record, effect_id)
            return records.Staged(effect_id, tool.name, reason)
    with branch.channel.heart.inside(request.id):
        yield from _prepare(tool, branch, record, secrets, reply)
        return (yield from _issue(tool, branch, record, secrets))


def _ask_the_gate(branch: "Branch", request: Call, wait: float | None) -> "Flow[Reply]":
    began = time.monotonic()
    while True:
        reply = branch.channel.ask(request)
        try:
            answer = yield reply
            if context.is_abandoned():
                raise SpeculativeEffectViolation(f"{request.tool} was not called: its caller had stopped waiting.")
            if not isinstance(answer, answers.Pending):
                break
            if answer.awaits is None and time.monotonic() - began >= (wait or 0):
                raise KeyBusy(f"{request.tool} was not called: after {wait:g} s, {answer.reason}.")
            request.awaits = answer.awaits or request.awaits
            yield Pause.after(began)
        except BaseException:
            # Whatever the ledger recorded, its answer is not being acted on.
            if reply.may_have_acted:
                branch.tell(Withdraw(request.run, request.branch, request.id))
            raise
    reached("client.after_answer")
    return reply


def _accept_staging(
    tool: "Tool[..., Any]", branch: "Branch", request: Call, record: Effect, effect_id: str
) -> Flow[None]:
    try:
        if validate := tool.hooks.get("validate"):
            yield from _within(record, Invoke(validate, (record,)))
    except BaseException:
        branch.tell(Withdraw(request.run, request.branch, request.id))
        raise
    branch.tell(Confirm(request.run, request.branch, effect_id))


def _prepare(
    tool: "Tool[..., Any]", branch: "Branch", record: Effect, secrets: Collection[str], grant: "Reply"
) -> Flow[None]:
    """Store the snapshot, and make sure that the ledger cannot yet have given this caller up for dead."""
    try:
        if snapshot := tool.hooks.get("snapshot"):
            record.before = yield from _within(record, Invoke(snapshot, (record,)))
            before = tool.codecs.before.encode(record.before, secrets)
            yield (grant := branch.channel.ask(Snapshot(branch.run.id, record.id, before)))
        if time.monotonic() - grant.sent_at >= branch.channel.heartbeat_timeout:
            raise LedgerUnavailable(f"{tool.name} was not called: its grant took too long to arrive.")
    except BaseException as error:
        reason = outcomes.describe(error, secrets)
        branch.tell(Report(branch.run.id, record.id, Outcome.NOT_ISSUED, error=reason))
        raise


def _issue(tool: "Tool[..., Any]", branch: "Branch", record: Effect, secrets: Collection[str]) -> Flow[Any]:
    reached("client.before_call")
    try:
        result = yield from _within(record, Invoke(tool.fn, (), record.args))
    except BaseException as error:
        branch.tell(outcomes.raised(tool, branch.run.id, record.id, error, secrets))
        raise
    reached("client.after_call")
    report = outcomes.returned(tool, branch.run.id, record.id, result, secrets)
    report.delivered = not context.is_abandoned()
    branch.tell(report)
    return result


def _within(record: Effect, invoke: Invoke) -> Flow[Any]:
    outer = context.effect.get()
    context.effect.set(record)
    try:
        return (yield invoke)
    finally:
        context.effect.set(outer)
