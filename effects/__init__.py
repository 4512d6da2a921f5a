"""Quiesce's client: declare tools, race branches, and leave only the winner's effects. It does not import Django."""

from effects.client.branch import Branch
from effects.client.context import current_branch, current_effect, direct
from effects.client.declaring import effect, read_only
from effects.client.errors import DeclarationError, NoResultYet, NotApplied, NotCommitted, PreconditionFailed
from effects.client.ledger import Ledger
from effects.client.records import Absent, Changed, Corrective, Effect, Present, Staged
from effects.client.results import Preview, Result
from effects.client.run import Run
from effects.client.tool import Tool
from effects.core.errors import (
    BranchClosed,
    DuplicateEffect,
    EffectBudgetExceeded,
    InvalidRequest,
    KeyBusy,
    LedgerUnavailable,
    NoBranch,
    NotFound,
    OutcomeUnknown,
    SpeculativeEffectViolation,
    StaleRead,
    UncompensatedCommitmentError,
    UnkeyedSpeculativeEffect,
    WinnerAlreadySelected,
)

__all__ = [
    "Absent",
    "Branch",
    "BranchClosed",
    "Changed",
    "Corrective",
    "DeclarationError",
    "DuplicateEffect",
    "Effect",
    "EffectBudgetExceeded",
    "InvalidRequest",
    "KeyBusy",
    "Ledger",
    "LedgerUnavailable",
    "NoBranch",
    "NoResultYet",
    "NotApplied",
    "NotCommitted",
    "NotFound",
    "OutcomeUnknown",
    "PreconditionFailed",
    "Present",
    "Preview",
    "Result",
    "Run",
    "SpeculativeEffectViolation",
    "Staged",
    "StaleRead",
    "Tool",
    "UncompensatedCommitmentError",
    "UnkeyedSpeculativeEffect",
    "WinnerAlreadySelected",
    "current_branch",
    "current_effect",
    "direct",
    "effect",
    "read_only",
]
