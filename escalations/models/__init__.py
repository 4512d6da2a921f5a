"""The people's side of the ledger."""

from escalations.models import access, decisions, insight

__all__ = ["access", "decisions", "insight"]
