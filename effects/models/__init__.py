"""The ledger's tables. Only `effects.store` writes those in `ledger`; read them with the ORM."""

from effects.models.ledger import Branch, Compensation, Effect, Escalation, Event, Lease, Read, Run
from effects.models.operation import Clock, DigestKey, Role, Token, Tool, ToolControl, Worker

__all__ = [
    "Branch",
    "Clock",
    "Compensation",
    "DigestKey",
    "Effect",
    "Escalation",
    "Event",
    "Lease",
    "Read",
    "Role",
    "Run",
    "Token",
    "Tool",
    "ToolControl",
    "Worker",
]
