"""Errors that are not refusals by the ledger. Those are in `effects.core.errors`."""


class DeclarationError(Exception):
    """A tool, or the module that holds it, is declared wrongly."""


class NotApplied(Exception):
    """Raised by a tool or an undo that knows that nothing happened."""


class PreconditionFailed(NotApplied):
    """Raised by an undo whose condition the far side refused. It is never retried without a person."""


class NoResultYet(TypeError, AttributeError):
    """A staged call was used as if it had returned."""


class NotCommitted(Exception):
    """A run has no value, because its winner did not commit."""
