"""The people's side of the ledger."""

from escalations.models import access, decisions, insight, webhooks

__all__ = ["access", "decisions", "insight", "webhooks"]
