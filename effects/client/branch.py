"""One attempt in a run."""

from contextlib import suppress
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from effects.client import context, flows
from effects.client.flows import Flow
from effects.client.replay import Step
from effects.client.reply import Reply
from effects.core.commands import Command, Looked, Prune, Rollback
from effects.core.errors import SpeculativeEffectViolation
from effects.core.values import new_id

if TYPE_CHECKING:
    from effects.client.run import Run


class InFlight:
    """Counts the `with` blocks that are under way, in any thread."""

    def __init__(self) -> None:
        self._entries: list[None] = []

    def __enter__(self) -> None:
        self._entries.append(None)

    def __exit__(self, *_: object) -> None:
        self._entries.pop()

    def __bool__(self) -> bool:
        return bool(self._entries)


class Branch:
    """Tools called inside `with branch:` or `async with branch:` belong to it. It may be entered again, anywhere."""

    def __init__(self, run: "Run", address: str, name: str, index: int, forked: Reply | None = None) -> None:
        self.run, self.name, self.index = run, name, index
        self.address = address
        """Its id, before the ledger need have heard of it."""
        self.channel = run.channel
        self.calls, self.reads = InFlight(), InFlight()
        self.streams: list[Looked] = []
        """Reads that returned an iterator, and so may go on reading until the block is left."""
        self._forked = forked
        self._last_told: Reply | None = None

    def __repr__(self) -> str:
        return f"<branch {self.name} of run {self.run.id}>"

    @property
    def id(self) -> str:
        """For `ledger.branch(id)` in any process. Reading it waits until the branch is stored."""
        if self._forked:
            self._forked.block()
        return self.address

    async def aid(self) -> str:
        if self._forked:
            await self._forked.suspend()
        return self.address

    def __enter__(self) -> Self:
        context.enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        flows.run(self._leave())

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await flows.arun(self._leave())

    def step(self, name: object) -> Step:
        """A block that is safe to run again: the same calls in a step of this name get their recorded results."""
        return Step(self, name)

    def rollback(self) -> None:
        """Discard the branch. Raises `UncompensatedCommitmentError` if that would leave an effect in the world."""
        self.channel.ask(Rollback(self.run.id, self.address)).block()

    async def arollback(self) -> None:
        await self.channel.ask(Rollback(self.run.id, self.address)).suspend()

    def compensate(self) -> None:
        """Discard the branch, and have workers undo whatever only it holds. It returns before they have."""
        self.channel.ask(Prune(self.run.id, self.address)).block()

    async def acompensate(self) -> None:
        await self.channel.ask(Prune(self.run.id, self.address)).suspend()

    def tell(self, command: Command) -> None:
        """Send something that follows behind the caller, and is kept until it gets through."""
        self._last_told = self.channel.ask(command, kept=True)

    def end_streams(self) -> None:
        streams, self.streams = self.streams, []
        for read in streams:
            self.tell(replace(read, id=new_id(read.run)))

    def _leave(self) -> Flow[None]:
        context.leave(self)
        if context.current_branch() is not self:
            self.end_streams()
        if self._last_told and not self._last_told.settled:
            with suppress(SpeculativeEffectViolation):
                yield self._last_told
