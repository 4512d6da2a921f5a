"""What travels in the `_meta` of MCP requests and results."""

from typing import Any

from effects import current_branch
from effects.client import context
from effects.core.values import fingerprint

BRANCH_META = "quiesce/branch"
ORIGIN_META = "quiesce/origin"
STATUS_META = "quiesce/status"
EFFECT_META = "quiesce/effect"


async def meta() -> Any:
    """The `_meta` that puts an MCP client's call in the current branch."""
    entries = {}
    if branch := current_branch():
        entries[BRANCH_META] = await branch.aid()
    if origin := context.origin_name():
        entries[ORIGIN_META] = fingerprint(origin)  # It may quote the conversation.
    return entries
