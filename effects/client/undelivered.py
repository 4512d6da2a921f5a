"""Commands that had to reach the ledger and were refused for good, and what that means for a select."""

import logging

from msgspec.structs import replace

from effects.core.answers import Refused
from effects.core.commands import Abort, Command, Fork, Report, Select
from effects.core.errors import OutcomeUnknown, WinnerAlreadySelected
from effects.core.values import storable

logger = logging.getLogger(__name__)


def shortened(command: Command, why: str) -> Report | None:
    """A report without its result, or else without its error, since the outcome matters more than either."""
    if type(command) is not Report or not (command.result or command.error):
        return None
    return replace(command, result=None, error=storable(f"the result was not stored: {why}") if command.result else "")


class Undelivered:
    def __init__(self) -> None:
        self._by_branch_or_run: dict[str, str] = {}

    def note(self, command: Command, refusal: Refused) -> None:
        what = type(command).__name__.lower()
        if not isinstance(command, Abort):
            logger.warning("The ledger refused a %s: %s", what, refusal.message)
        # The ledger itself refuses a branch that it never stored, and a second winner.
        if not isinstance(command, Fork) and refusal.error != WinnerAlreadySelected.__name__:
            concerned = getattr(command, "branch", command.run)  # A report does not name its branch.
            self._by_branch_or_run.setdefault(concerned, f"its {what} was refused: {refusal.message}")

    def refusal_of(self, select: Select) -> Refused | None:
        """The ledger would judge the branch without knowing all that it did."""
        why = self._by_branch_or_run.get(select.branch) or self._by_branch_or_run.get(select.run)
        if why is None:
            return None
        message = (
            f"The branch cannot win: this client could not tell the ledger all that run {select.run} did, as {why}"
        )
        return Refused.because(OutcomeUnknown(message))
