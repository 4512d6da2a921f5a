"""The one path by which the ledger's tables are written."""

from effects.store.secrets import reveal
from effects.store.submitting import submit, wake_waiters
from effects.store.watching import watch

__all__ = ["reveal", "submit", "wake_waiters", "watch"]
