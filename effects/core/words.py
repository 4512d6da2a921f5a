"""The ledger's vocabulary."""

from enum import StrEnum, auto


class Status(StrEnum):
    """Where a run stands."""

    OPEN = auto()
    RECONCILING = auto()
    COMMITTING = auto()
    ESCALATED = auto()
    COMMITTED = auto()
    ABORTED = auto()
    CORRECTED = auto()
    PARTIAL = auto()


ENDINGS = frozenset({Status.COMMITTED, Status.ABORTED, Status.CORRECTED, Status.PARTIAL})
AT_REST = ENDINGS | {Status.ESCALATED}


class BranchStatus(StrEnum):
    OPEN = auto()
    WON = auto()
    LOST = auto()


class Loss(StrEnum):
    """Why a branch lost."""

    OUTVOTED = auto()
    PRUNED = auto()
    FAILED = auto()
    DEADLINE = auto()
    ABANDONED = auto()
    ABORTED = auto()
    UNKEYED = auto()
    REPORTED = auto()


class Mode(StrEnum):
    """Who issues an effect: its caller at once, or a worker after a win or an approval."""

    EAGER = auto()
    STAGED = auto()
    CORRECTIVE = auto()
    UNRECORDED = auto()  # Stands for whatever a run did after the backup from which it was restored.


class Outcome(StrEnum):
    NOT_ISSUED = auto()
    ISSUED_UNKNOWN = auto()
    ISSUED_OK = auto()
    ISSUED_ERR = auto()


class Fate(StrEnum):
    """What has become of an effect."""

    QUEUED = auto()  # A staged call or a corrective that is not yet known to have landed.
    STANDING = auto()  # Eager, and its issuer or a holder can still win.
    STRAY = auto()
    KEPT = auto()
    SHARED = auto()  # A staged call that an identical eager one made needless.
    WITHDRAWN = auto()  # Recorded, but its caller never started it.
    DROPPED = auto()  # Staged, and never to be issued.
    SKIPPED = auto()  # Staged by the winner; a person chose to go on without it.
    FAILED = auto()
    ABSENT = auto()
    UNDONE = auto()
    FIXED = auto()  # Removed by hand.
    LEFTOVER = auto()
    CORRECTED = auto()


UNSETTLED = frozenset({Fate.QUEUED, Fate.STANDING, Fate.STRAY})
LEFT_OVER = frozenset({Fate.LEFTOVER, Fate.CORRECTED})
IN_THE_WORLD = LEFT_OVER | {Fate.STANDING, Fate.STRAY, Fate.KEPT}


class Step(StrEnum):
    """One attempt at something for an effect."""

    ISSUE = auto()
    CHECK = auto()
    UNDO = auto()  # A check and, only if it finds the effect present, the undo.
    PROPOSE = auto()  # Ask the tool for its corrective.
    PREPARE = auto()  # Ask a corrective's tool for its keys, which takes the user's code.


CHANGES_THE_WORLD = frozenset({Step.ISSUE, Step.UNDO})


class Finding(StrEnum):
    """What a check saw."""

    PRESENT = auto()
    ABSENT = auto()
    CHANGED = auto()


class UndoStatus(StrEnum):
    READY = auto()
    IN_DOUBT = auto()
    DONE = auto()
    REFUSED = auto()


class LeaseStatus(StrEnum):
    AWAITED = auto()
    HELD = auto()
    RELEASED = auto()


class Cause(StrEnum):
    """Why a person is needed, most urgent first."""

    LATE = auto()  # An outcome arrived that contradicts the evidence.
    UNREADABLE = auto()  # The run's rows cannot be loaded.
    UNKNOWN = auto()  # The call may or may not have landed.
    RELIED_ON = auto()  # The winner never got the call's result, but may have seen that it landed.
    IRREVERSIBLE = auto()  # A stray has no undo.
    CORRECTIVE_FAILED = auto()
    REJECTED = auto()  # The far side turned down a staged call of the winner.
    CHANGED = auto()  # The check no longer finds the effect as we left it.
    REFUSED = auto()  # The far side refused the undo's condition.
    NOT_FOUND = auto()  # A stray succeeded, but no check has ever found it.
    OVERDUE = auto()  # A call has outrun its tool's timeout.
    RESTORED = auto()  # The ledger came from a backup and cannot know what happened since.
    FAILING = auto()  # A check, undo or staged call keeps failing.


class EscalationStatus(StrEnum):
    OPEN = auto()
    RESOLVED = auto()


class Action(StrEnum):
    """What a person can do about an escalation."""

    CHECK = auto()
    RETRY = auto()
    PROPOSE = auto()  # Write or edit the corrective without running it.
    APPROVE = auto()
    REJECT = auto()
    HAPPENED = auto()
    NEVER_HAPPENED = auto()
    FIXED = auto()
    SKIP = auto()
    KEEP = auto()  # Count the effect as the winner's own.
    COMMIT = auto()  # Leave the effect in the world, and let the winner commit all the same.
    REPORT = auto()
