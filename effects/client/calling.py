"""One tool call, from the caller's side: ask the gate, do as it says, and report what happened."""

import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from enum import Enum
from numbers import Number
from os import PathLike
from typing import TYPE_CHECKING, Any
from uuid import UUID

from effects.client import context, outcomes, records, replay, validated
from effects.client.flows import Flow, Invoke, Pause
from effects.client.records import Effect
from effects.core import answers
from effects.core.commands import Call, Confirm, Looked, Report, Snapshot, Withdraw
from effects.core.errors import (
    InvalidRequest,
    KeyBusy,
    LedgerUnavailable,
    NoBranch,
    SpeculativeEffectViolation,
    UnkeyedSpeculativeEffect,
)
from effects.core.points import reached
from effects.core.values import new_id, new_run_id
from effects.core.words import Outcome

if TYPE_CHECKING:
    from effects.client.branch import Branch
    from effects.client.reply import Reply
    from effects.client.tool import Tool

_COMPARABLE = (str, bytes, Number, Enum, UUID, PathLike)


def call(tool: "Tool[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
    branch = None if context.is_direct() else context.current_branch()
    if tool.read_only:
        # What a tool reads for itself tells the agent nothing, unless a key makes the read stale.
        if branch is None or not (tool.options.keys.declared or context.effect.get() is None):
            return (yield Invoke(tool.fn, args, kwargs, only_reads=True))
        return (yield from _read(tool, branch, args, kwargs))
    given = tool.by_name(args, kwargs)
    if context.is_direct():
        given |= tool.injected("", given)
        return (yield from _within(Effect(new_id(new_run_id()), given), Invoke(tool.fn, (), given)))
    if context.effect.get() is not None:
        raise NoBranch(
            f"{tool.name} changes the world, and was called inside another tool or a hook, so it did not run. A "
            f"branch that shared the outer call would not get this one. Call {tool.name}.fn, and have the outer "
            "tool's key, check and undo cover it, or let the agent call both."
        )
    if branch is None:
        raise NoBranch(
            f"{tool.name} changes the world, and was called outside a branch, so it did not run. Call it inside "
            "`with branch:`. A new thread or process must enter the branch again."
        )
    with branch.calls:
        return (yield from _mutate(tool, branch, given))


def _read(tool: "Tool[..., Any]", branch: "Branch", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
    keys = _keys_read(tool, args, kwargs) if tool.options.keys.declared else []
    run_id, began_at = branch.run.id, branch.channel.ledger_time()
    # Only a keyed read can make a selection stale.
    with branch.reads if keys else nullcontext(), validated.by_nobody():
        try:
            result = yield Invoke(tool.fn, args, kwargs, only_reads=True)
        finally:
            branch.tell(read := Looked(run_id, branch.address, new_id(run_id), tool.name, keys, began_at))
    if isinstance(result, Iterator | AsyncIterator):
        branch.streams.append(read)
    return result


def _keys_read(tool: "Tool[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    bound = tool.signature.bind(*args, **kwargs)
    given = tool.options.keys.named_in(kwargs | bound.arguments)
    bound.apply_defaults()
    return tool.options.keys.of(bound.arguments | tool.codecs.args.as_hinted(given, validated.names(tool, given)))


def _mutate(tool: "Tool[..., Any]", branch: "Branch", given: dict[str, Any]) -> Flow[Any]:
    run, options, codecs = branch.run, tool.options, tool.codecs
    stored = {name: value for name, value in given.items() if name not in options.inject} if options.inject else given
    values, payload, secrets = codecs.args.encode(stored, validated=validated.names(tool, stored))
    injected = tool.injected(run.scope, given)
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
        signature=tool.declaration,
    )
    if not request.keys:
        run.unkeyed = UnkeyedSpeculativeEffect(f"{tool.name} changes the world but has no key. Give it one with key=.")
    run.ledger.note_tool(tool)
    record = Effect(request.id, values | injected, run.scope, tool.version)

    with replay.origin_of(request.digest) as request.origin:
        return (yield from _make(tool, branch, request, record, given, secrets))


def _make(
    tool: "Tool[..., Any]",
    branch: "Branch",
    request: Call,
    record: Effect,
    given: dict[str, Any],
    secrets: Collection[str],
) -> Flow[Any]:
    reply = yield from _ask_the_gate(branch, request, tool.options.wait)
    match reply.answer:
        case answers.Shared(effect_id, result):
            branch.tell(Confirm(request.run, branch.address, effect_id))
            return tool.codecs.result.decode(result)
        case answers.Staged(effect_id, reason):
            yield from _accept_staging(tool, branch, request, record, given, effect_id)
            return records.Staged(effect_id, tool.name, reason)
    with branch.channel.heart.inside(request.id):
        yield from _prepare(tool, branch, request, record, secrets, reply)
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
    tool: "Tool[..., Any]", branch: "Branch", request: Call, record: Effect, given: dict[str, Any], effect_id: str
) -> Flow[None]:
    try:
        _refuse_if_a_worker_would_inject_otherwise(tool, record.scope, given)
        if validate := tool.hooks.get("validate"):
            yield from _within(record, Invoke(validate, (record,)))
    except BaseException:
        branch.tell(Withdraw(request.run, request.branch, request.id))
        raise
    branch.tell(Confirm(request.run, request.branch, effect_id))


def _refuse_if_a_worker_would_inject_otherwise(tool: "Tool[..., Any]", scope: str, given: dict[str, Any]) -> None:
    """Two clients of one service cannot be compared, but a region's name or a tenant's id can."""
    for name, provider in tool.options.inject.items():
        if isinstance(own := given.get(name), _COMPARABLE) and own != provider(scope):
            raise InvalidRequest(
                f"{tool.name} was not called: it would be staged, and a worker would inject another {name} than the "
                f"one that was passed. Make {name} an ordinary argument, or derive it from the run's scope."
            )


def _prepare(
    tool: "Tool[..., Any]", branch: "Branch", request: Call, record: Effect, secrets: Collection[str], grant: "Reply"
) -> Flow[None]:
    """Store the snapshot, and make sure that the ledger cannot yet have given this caller up for dead."""
    try:
        if snapshot := tool.hooks.get("snapshot"):
            # Its own copy of the arguments, as in a worker, so that it cannot change the call that is on record.
            own = replace(
                record, args=record.args | tool.codecs.args.decode(request.args.unmasked or request.args.json)
            )
            record.before = yield from _within(own, Invoke(snapshot, (own,)))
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
