"""The attempts that one worker holds: claiming them, keeping them alive, and reporting how they ended."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from effects.client.steps import AnyTool, Attempt
from effects.core.answers import Refused
from effects.core.commands import MIDWAY, Command, Working
from effects.core.dispatch import Assignment, Offer
from effects.core.machine import Applied
from effects.core.wire import Retry

logger = logging.getLogger(__name__)

BEATS_PER_TIMEOUT = 4
_RETRY_SECONDS = 0.25


@dataclass(eq=False)
class Claim:
    work: Assignment
    began_at: float
    confirmed_at: float
    """When the request was made that last found this attempt to be the current one."""
    spoke_at: float
    revoked: bool = False
    attempt: Attempt | None = None

    @property
    def hung(self) -> bool:
        return self.revoked and time.monotonic() - self.began_at >= self.work.timeout


Finished = tuple[Claim, Command]


class Shift:
    def __init__(
        self,
        name: str,
        tools: Mapping[str, AnyTool],
        submit: Callable[[Sequence[Command], Offer | None], Applied],
        heartbeat_timeout: float,
        note_tool: Callable[[AnyTool], None] = lambda tool: None,
    ) -> None:
        self.name, self._tools, self._submit, self._heartbeat_timeout = name, tools, submit, heartbeat_timeout
        self._note_tool = note_tool
        self.held: set[Claim] = set()
        self.unrecorded: list[Finished] = []
        """What has finished for runs that the ledger is failing on. It is sent again, in order, until it is stored."""
        self._retry_at = 0.0

    @property
    def versions(self) -> dict[str, list[int]]:
        return {name: sorted({tool.version, *tool.options.accepts}) for name, tool in list(self._tools.items())}

    @property
    def signatures(self) -> dict[str, tuple[int, str]]:
        return {name: (tool.version, tool.declaration) for name, tool in list(self._tools.items())}

    def exchange(self, finished: Sequence[Finished], free: int) -> list[Claim]:
        """In one transaction: report what has finished, vouch for the rest, and claim up to `free` more."""
        now, finished = time.monotonic(), [*self.unrecorded, *finished]
        done = {claim for claim, _ in finished}
        pausing = {claim.work.run for claim, _ in self.unrecorded} if now < self._retry_at else set()
        unsent = [each for each in finished if each[0].work.run in pausing]
        finished = [each for each in finished if each[0].work.run not in pausing]
        quiet_since = now - self._heartbeat_timeout / BEATS_PER_TIMEOUT
        beats = [
            (claim, Working(claim.work.run, claim.work.effect, claim.work.attempt))
            for claim in self.held
            if claim.spoke_at <= quiet_since and claim not in done
        ]
        spoken = [*finished, *beats]
        free -= sum(isinstance(command, MIDWAY) for _, command in finished)
        if not spoken and free <= 0:
            self.unrecorded = unsent
            return []
        offer = Offer(self.name, self.versions, free, signatures=self.signatures) if free > 0 else None
        applied = self._submit([command for _, command in spoken], offer)

        self.held -= done
        self.unrecorded = unsent
        to_perform = [Claim(work, now, now, now) for work in applied.assignments]
        for (claim, command), answer in zip(spoken, applied.answers, strict=True):
            if type(answer) is Retry:
                if claim in done:
                    self.unrecorded.append((claim, command))
                    self._retry_at = now + _RETRY_SECONDS
                continue
            claim.spoke_at, claim.revoked = now, isinstance(answer, Refused)
            if isinstance(command, Working) and not claim.revoked:
                claim.confirmed_at = now
            elif isinstance(command, MIDWAY):
                to_perform.append(claim)
        self.held.update(to_perform)
        return to_perform

    def perform(self, claim: Claim) -> Finished:
        def may_start() -> bool:
            return not claim.revoked and time.monotonic() - claim.confirmed_at < self._heartbeat_timeout

        work = claim.work
        claim.attempt = claim.attempt or Attempt(self._tools, work, may_start, self._note_tool)
        command = claim.attempt.perform()
        if not isinstance(command, MIDWAY):
            claim.attempt = None  # They refer to each other, and would otherwise wait for the garbage collector.
        if error := getattr(command, "error", ""):
            about = {"run": work.run, "effect": work.effect, "tool": work.tool, "step": work.step}
            logger.warning("The %s of %s (%s) failed: %r", work.step, work.tool, work.effect, error, extra=about)
        return claim, command
