"""A payload may carry notes on its Python types, which only workers and the branches that share it are given."""

from typing import Any

from msgspec import Raw, json

NOTES = "$exact"
VALUE = "$value"
"""Holds a result that has notes."""

_members = json.Decoder(dict[str, Raw]).decode


def without_notes(stored: Any) -> Any:
    """Arguments or a result, as parsed JSON."""
    if not isinstance(stored, dict) or NOTES not in stored:
        return stored
    return stored.get(VALUE, {name: part for name, part in stored.items() if name != NOTES})


def readable(payload: str | None) -> str:
    """A payload's text, for a person or a program to read."""
    if payload is None or f'"{NOTES}"' not in payload or not payload.startswith("{"):
        return payload or "null"
    members = _members(payload)
    if NOTES not in members and "args" in members:  # A proposal.
        members["args"] = Raw(readable(bytes(members["args"]).decode()))
    return json.encode(without_notes(members)).decode()
