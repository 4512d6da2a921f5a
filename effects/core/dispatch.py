"""Handing due steps to a worker."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from effects.core import reconcile, steps
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.others import Log, Other, Others
from effects.core.rows import Effect
from effects.core.words import Mode, Outcome, Step


class Offer(Struct):
    """What one worker can take on. Claiming uses it up."""

    worker: str
    tools: dict[str, list[int]]
    """The versions of each tool that it can handle."""
    free: int
    room: dict[str, int] = {}
    """How many more steps may run for each tool that is capped or paused."""
    signatures: dict[str, tuple[int, str]] = {}
    """The version that it declares of each tool, and that version's signature."""

    def signature(self, tool: str, version: int) -> str:
        """Empty for a version that it only accepts."""
        declared, signature = self.signatures.get(tool, (0, ""))
        return signature if declared == version else ""

    def handles(self, tool: str, version: int, signature: str) -> bool:
        """Two teams may each have a tool of one name, so signatures must agree wherever both are known."""
        own = self.signature(tool, version)
        return version in self.tools.get(tool, ()) and (own == signature or not own or not signature)

    def listed(self) -> list[tuple[str, int, str]]:
        """Each tool and version, with its signature."""
        return [(tool, known, self.signature(tool, known)) for tool, each in self.tools.items() for known in each]


class Assignment(Struct):
    """One attempt, already on record. Its payloads are unmasked JSON."""

    run: str
    effect: str
    attempt: int
    step: Step
    tool: str
    version: int
    timeout: float
    scope: str
    trace: str | None
    args: str
    result: str | None
    before: str | None
    observed: str | None
    others: Iterable[Other]
    secrets: set[str]
    """Redacted values, to be kept out of whatever the attempt reports."""
    seen: bool
    """A check has found it before, so an undo need not send `Found` first."""


def claim(batch: Batch, book: Book, offer: Offer) -> list[Assignment]:
    claimed = []
    while takeable := list(islice(_takeable(book, offer, batch.now), max(offer.free, 0))):
        for effect in takeable:
            reconcile.review(batch, book, effect)  # A newer stray may have appeared since this step was planned.
            if effect.step is None or not _can_take(offer, effect, batch.now):
                continue
            offer.free -= 1
            if effect.tool in offer.room:
                offer.room[effect.tool] -= 1
            steps.begin_attempt(batch, book, effect, effect.step, offer.worker)
            claimed.append(_assign(book, effect, effect.step))
    return claimed


def _takeable(book: Book, offer: Offer, now: float) -> Iterator[Effect]:
    return (effect for effect in map(book.effects.__getitem__, book.due) if _can_take(offer, effect, now))


def _can_take(offer: Offer, effect: Effect, now: float) -> bool:
    due = effect.due_at is not None and effect.due_at <= now
    return due and offer.handles(effect.tool, effect.version, effect.signature) and offer.room.get(effect.tool, 1) > 0


def _assign(book: Book, effect: Effect, step: Step) -> Assignment:
    return Assignment(
        run=effect.run_id,
        effect=effect.id,
        attempt=effect.attempt,
        step=step,
        tool=effect.tool,
        version=effect.version,
        timeout=effect.traits.timeout,
        scope=book.run.scope,
        trace=book.run.trace,
        args=effect.unmasked("args") or "{}",
        result=effect.unmasked("result"),
        before=effect.unmasked("before"),
        observed=effect.unmasked("observed"),
        others=() if step is Step.ISSUE else Others((_log(book, key) for key in effect.keys), effect),
        secrets=effect.redacted(),
        seen=effect.seen,
    )


def _log(book: Book, key: str) -> Log:
    """The key's log, brought up to date. It starts afresh once most of its entries have been replaced."""
    log, calls = book.logs.get(key), book.on_key[key]
    if log is None or len(log.entries) > 4 * len(calls):
        log = book.logs[key] = Log([], set(calls))
    while log.behind:
        call = book.by_seq[log.behind.pop()]
        shown = call.mode is Mode.EAGER or call.outcome is not Outcome.NOT_ISSUED
        log.entries.append((call.seq, Other.of(call, book.branches[call.branch_id].name) if shown else None))
    return log
