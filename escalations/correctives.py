"""Turning what a person wrote into a corrective, without showing or losing a redacted value."""

import json
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any
from uuid import UUID

import msgspec
from jsonschema import Draft202012Validator, FormatChecker
from pydantic import BaseModel, Field, TypeAdapter
from referencing import Registry

from effects import store
from effects.client.exactness import VALIDATED
from effects.core import limits, masking
from effects.core.errors import InvalidRequest
from effects.core.notes import NOTES, without_notes
from effects.core.rows import PayloadField, Proposal
from effects.core.values import MASK, Payload
from effects.models import Effect, Tool

_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID, "decimal": Decimal}


class Draft(BaseModel, extra="forbid"):
    """A corrective as a person writes it. An argument left as "[redacted]" keeps its hidden value."""

    tool: str = Field(max_length=limits.NAME_CHARS, pattern=r"^[^\x00]+$")
    args: dict[str, Any]
    version: int | None = Field(
        default=None, description="By default, the version already proposed, or else the newest."
    )
    reason: str = Field(default="", max_length=limits.MESSAGE_CHARS)


class BadArgument(InvalidRequest):
    def __init__(self, argument: str | None, problem: str) -> None:
        super().__init__(f"The corrective's {argument or 'arguments'}: {problem}")
        self.argument, self.problem = argument, problem


class Catalogue:
    """The tools that workers have registered."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._versions: dict[str, dict[int, Tool]] = {}
        for tool in tools:
            self._versions.setdefault(tool.name, {})[tool.version] = tool

    @classmethod
    def of(cls, names: Iterable[str]) -> "Catalogue":
        return cls(Tool.objects.filter(name__in=set(names)))

    def find(self, name: str, version: int | None, proposed: Proposal | None) -> Tool:
        versions = self._versions.get(name, {})
        if version is None:
            kept = proposed and proposed.tool == name and proposed.version in versions
            version = proposed.version if proposed and kept else max(versions, default=1)
        if version not in versions:
            raise InvalidRequest(f"No worker has registered version {version} of a tool named {name!r}.")
        return versions[version]

    def approvals(self, *calls: Effect | Proposal | None) -> int:
        """The most that any of the calls' tools asks for. A newer version's stricter rule covers older records."""
        asked = (
            tool.approvers
            for call in calls
            if call
            for tool in self._versions.get(call.tool, {}).values()
            if tool.version >= call.version
        )
        return max(asked, default=1)


def read(text: str | None) -> Proposal | None:
    return None if text is None else msgspec.json.decode(text, type=Proposal)


def inherited(stray: Effect, tool: Tool, *, reveal: bool = False) -> dict[str, Any]:
    """The arguments that a corrective by this tool starts from: those proposed, or else the stray's own."""
    return dict(without_notes(_inherited(stray, tool, reveal)))


def _inherited(stray: Effect, tool: Tool, reveal: bool) -> dict[str, Any]:
    proposal = read(store.reveal(stray, "proposal") if reveal else stray.proposal)
    if proposal and proposal.tool == tool.name:
        return proposal.args
    shown = json.loads(stray.args)
    whole = json.loads(store.reveal(stray, "args") or "{}") if reveal else shown
    declared = json.loads(tool.parameters).get("properties", {})
    # A secret passes only to an argument that is itself redacted, or the corrective's record would show it.
    redacted = _redacted(tool)
    passed = (name for name in declared if name in shown and (name in redacted or not hides(shown[name])))
    # Another tool's validators have yet to accept these values, so only the notes on their types go with them.
    notes = {name: {at: its[at] for at in its if at != VALIDATED} for name, its in whole.get(NOTES, {}).items()}
    return {name: whole[name] for name in passed} | {NOTES: notes}


def _redacted(tool: Tool) -> set[str]:
    """Its redacted names, their aliases, and the arguments that are a `SecretStr`."""
    schema = json.loads(tool.parameters)
    secret = (name for name, each in schema.get("properties", {}).items() if '"writeOnly": true' in json.dumps(each))
    return {*tool.redact, *schema.get(masking.REDACTED_NAMES, ()), *secret}


def compose(stray: Effect, draft: Draft, tool: Tool) -> Payload | None:
    """The corrective as the ledger stores it. None if it is the one already proposed, whose approvals then stand."""
    try:
        Payload(masking.to_json([draft.args, draft.reason]))
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"The corrective cannot be stored: {error}") from None
    shown, hidden = inherited(stray, tool), inherited(stray, tool, reveal=True)
    written = {name: value for name, value in draft.args.items() if name != NOTES}
    whole = {name: _restore(name, value, shown.get(name), hidden.get(name)) for name, value in written.items()}
    redacted, covered = _redacted(tool), _covered(written, shown)
    secrets = {*masking.secrets_in(whole, redacted), *_secrets(stray, "args"), *_secrets(stray, "proposal")}
    secrets |= masking.hidden_by(masking.to_json(covered), masking.to_json(written))
    masked = {
        name: MASK if name in redacted else masking.masked(value, redacted, secrets) for name, value in covered.items()
    }
    # A note describes one value, so it goes when that value is edited.
    notes = {
        name: its
        for name, its in _inherited(stray, tool, reveal=True).get(NOTES, {}).items()
        if its and name in whole and masking.to_json(whole[name]) == masking.to_json(hidden.get(name))
    }
    _validate(tool, whole, masked, accepted=[name for name, its in notes.items() if VALIDATED in its])
    if notes:
        masked[NOTES] = whole[NOTES] = notes

    public = Proposal(tool.name, tool.version, masked, masking.scrub_message(draft.reason, secrets))
    private = Proposal(tool.name, tool.version, whole, draft.reason)
    before, whole_before = read(stray.proposal), read(store.reveal(stray, "proposal"))
    if before and whole_before and before.tool == tool.name and draft.reason in ("", before.reason):
        public.reason, private.reason = before.reason, whole_before.reason
    if _canonical(private) == _canonical(whole_before):
        return None
    public_json, private_json = (msgspec.json.encode(each).decode() for each in (public, private))
    return Payload(public_json, private_json if private_json != public_json else None)


def _covered(written: Any, shown: Any) -> Any:
    """Whatever is typed in the place of a mask is masked in its turn."""
    if shown == MASK:
        return MASK
    if isinstance(written, dict) and isinstance(shown, dict):
        return {key: _covered(value, shown.get(key)) for key, value in written.items()}
    if isinstance(written, list) and isinstance(shown, list) and len(written) == len(shown):
        return list(map(_covered, written, shown))
    return written


def _secrets(stray: Effect, field: PayloadField) -> set[str]:
    return masking.hidden_by(getattr(stray, field) or "null", store.reveal(stray, field) or "null")


def hides(value: Any) -> bool:
    return MASK in json.dumps(value)


def _canonical(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _restore(argument: str, written: Any, shown: Any, hidden: Any) -> Any:
    """Put back the value behind each mask that the person left in place."""
    if not hides(written):
        return written
    if _canonical(written) == _canonical(shown):
        return hidden
    if isinstance(written, dict) and isinstance(shown, dict):
        return {key: _restore(argument, value, shown.get(key), hidden.get(key)) for key, value in written.items()}
    if isinstance(written, list) and isinstance(shown, list):
        # Items may have moved, so position says nothing about whose secret is whose.
        twins = [[at for at, old in enumerate(shown) if old == item] if hides(item) else None for item in written]
        if all(found is None or len(found) == 1 for found in twins):
            return [hidden[found[0]] if found else item for item, found in zip(written, twins, strict=True)]
    if isinstance(written, str) and isinstance(shown, str) and isinstance(hidden, str) and MASK in shown:
        # Text around a mask can be reworded, so long as every mask in it stands for one and the same value.
        length = (len(hidden) - len(shown)) // shown.count(MASK) + len(MASK)
        secret = hidden[shown.index(MASK) :][:length]
        if shown.replace(MASK, secret) == hidden:
            return written.replace(MASK, secret)
    raise BadArgument(argument, f"it is not clear which hidden value {MASK} stands for. Give the value itself.")


@cache
def _format_checker() -> FormatChecker:
    """The worker reads arguments with pydantic, so pydantic says what a date is."""
    checker = FormatChecker(formats=())
    for name, kind in _FORMATS.items():
        checker.checks(name, raises=ValueError)(partial(_is_readable, TypeAdapter(kind)))
    return checker


def _is_readable(adapter: TypeAdapter[Any], value: object) -> bool:
    return not isinstance(value, str) or adapter.validate_python(value) is not None


def _validate(tool: Tool, whole: dict[str, Any], masked: dict[str, Any], accepted: list[str]) -> None:
    validator = Draft202012Validator(json.loads(tool.parameters), format_checker=_format_checker(), registry=Registry())
    for error in validator.iter_errors(whole):
        argument = str(error.path[0]) if error.path else None
        if argument in accepted:
            continue
        # jsonschema quotes the value in its messages.
        quotable = not hides(masked[argument] if argument else masked)
        if quotable or (argument is None and error.validator in ("required", "additionalProperties")):
            raise BadArgument(argument, f"{error.message[:300]}.")
        raise BadArgument(argument, f"it does not meet the tool's rule {error.validator!r}.")
