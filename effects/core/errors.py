"""Every way the ledger says no. A refusal's class name is also its name on the wire."""


class SpeculativeEffectViolation(Exception):
    """The ledger refused a call or a command. If it was a call, the tool's code did not run."""


class UnkeyedSpeculativeEffect(SpeculativeEffectViolation):
    """A mutating tool did not say what it touches."""


class UncompensatedCommitmentError(SpeculativeEffectViolation):
    """Discarding this branch would leave its effects in the world."""


class EffectBudgetExceeded(SpeculativeEffectViolation):
    """The run or the branch has used up its effects."""


class DuplicateEffect(SpeculativeEffectViolation):
    """The branch repeated a call that has no undo."""


class KeyBusy(SpeculativeEffectViolation):
    """The key stayed busy for as long as the tool was willing to wait."""


class OutcomeUnknown(SpeculativeEffectViolation):
    """An earlier call may or may not have landed, and nothing can tell yet."""


class StaleRead(SpeculativeEffectViolation):
    """The branch planned on an effect that may be undone."""


class BranchClosed(SpeculativeEffectViolation):
    """The branch has won or lost."""


class NoBranch(SpeculativeEffectViolation):
    """A mutating tool was called outside a branch."""


class WinnerAlreadySelected(SpeculativeEffectViolation):
    """The run has a winner, and that cannot change."""


class LedgerUnavailable(SpeculativeEffectViolation):
    """The ledger could not be reached, or would not let this client in."""


class NotFound(SpeculativeEffectViolation, LookupError):
    """No such run, branch, effect or escalation."""


class InvalidRequest(SpeculativeEffectViolation, ValueError):
    """The input is malformed, cannot be stored, or is past a limit."""


class DecisionRefused(SpeculativeEffectViolation):
    """The action is not safe for this escalation as it stands."""


class StaleDecision(DecisionRefused):
    """The escalation changed after the person looked at it."""


def refusal_named(name: str) -> type[SpeculativeEffectViolation]:
    known = (*SpeculativeEffectViolation.__subclasses__(), StaleDecision)
    return next((kind for kind in known if kind.__name__ == name), SpeculativeEffectViolation)
