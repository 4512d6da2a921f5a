"""Announcing the ledger's events: signed webhooks, and alerts for people."""

from escalations.webhooks.outbox import sweep
from escalations.webhooks.worker import run

__all__ = ["run", "sweep"]
