"""The entry to a ledger."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from effects.client import flows, racing, tracing
from effects.client.branch import Branch
from effects.client.channel import Channel
from effects.client.flows import Flow
from effects.client.results import Result
from effects.client.run import Run
from effects.client.transport import Http
from effects.core.commands import Open
from effects.core.errors import InvalidRequest, LedgerUnavailable, NotFound
from effects.core.values import keyed_run_id, new_run_id, run_of

if TYPE_CHECKING:
    from effects.client.tool import Tool

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"


class RunOptions(TypedDict, total=False):
    key: str | None
    """Names the request, which is carried out at most once. `docs/branches.md` has the rules."""
    scope: str
    """A tenant. Keys in different scopes never meet."""
    deadline: float | None
    max_effects: int
    max_branch_effects: int | None
    max_irreversible: int | None
    stage: bool
    labels: Mapping[str, str]


class Ledger:
    """Safe across threads, tasks and forks. Make one and share it: its calls then travel in batches.

    `patience` is how many seconds a call waits for a ledger that is out of reach before it is refused.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 10) -> None:
        url = (url or os.environ.get("QUIESCE_URL") or DEFAULT_URL).strip()
        token = (token or os.environ.get("QUIESCE_TOKEN", "")).strip()
        if not token:
            raise LedgerUnavailable("There is no token. Set QUIESCE_TOKEN to the one that `quiesce up` printed.")
        self.channel = Channel(Http(url, token, timeout=patience), patience)

    @property
    def url(self) -> str:
        return self.channel.transport.url

    def run(self, name: str, **options: Unpack[RunOptions]) -> Run:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise InvalidRequest(f"A run has no option {', '.join(sorted(unknown))}.")
        settings: dict[str, Any] = {option: value for option, value in options.items() if value is not None}
        if "labels" in settings:
            settings["labels"] = {label: str(text) for label, text in settings["labels"].items()}
        settings |= {option: str(settings[option]) for option in ("key", "scope") if option in settings}
        scope, key = settings.get("scope", ""), settings.get("key")
        run_id = new_run_id() if key is None else keyed_run_id(scope, key)
        entrant = None if key is None else new_run_id()
        return Run(self, run_id, scope, Open(run_id, name, trace=tracing.current(), entrant=entrant, **settings))

    def get(self, run_id: str) -> Run:
        """A stored run, from any process. Holding it does not keep it alive; entering it does."""
        return flows.run(Run(self, run_id).fetch())

    async def aget(self, run_id: str) -> Run:
        return await flows.arun(Run(self, run_id).fetch())

    def branch(self, branch_id: str) -> Branch:
        """A stored branch, from any process."""
        return flows.run(self._fetch_branch(branch_id))

    async def abranch(self, branch_id: str) -> Branch:
        return await flows.arun(self._fetch_branch(branch_id))

    @overload
    async def race(
        self,
        attempt: Callable[[Branch], Awaitable[T]],
        n: int = ...,
        *,
        name: str | None = ...,
        score: Callable[[T], Any] | None = ...,
        stagger: float = ...,
        timeout: float | None = ...,
        **options: Unpack[RunOptions],
    ) -> Result[T]: ...
    @overload
    async def race(
        self,
        attempt: Callable[[Branch], T],
        n: int = ...,
        *,
        name: str | None = ...,
        score: Callable[[T], Any] | None = ...,
        stagger: float = ...,
        timeout: float | None = ...,
        **options: Unpack[RunOptions],
    ) -> Result[T]: ...
    async def race(
        self,
        attempt: Callable[[Branch], Any],
        n: int = 3,
        *,
        name: str | None = None,
        score: Callable[[Any], Any] | None = None,
        stagger: float = 0,
        timeout: float | None = None,
        **options: Unpack[RunOptions],
    ) -> Result[Any]:
        """Call `attempt(branch)` in `n` branches, select the first to finish or the best by `score`, and wait.

        `stagger` delays each next branch. `timeout` bounds the wait for the ending, after the selection.
        """
        called = str(getattr(attempt, "__name__", ""))
        run = self.run(name or (called if called.isidentifier() else "race"), **options)
        return await racing.Race(run, attempt, n, score, stagger, options.get("deadline")).finish(timeout)

    @overload
    def race_sync(self, attempt: Callable[[Branch], Awaitable[T]], n: int = ..., **options: Any) -> Result[T]: ...
    @overload
    def race_sync(self, attempt: Callable[[Branch], T], n: int = ..., **options: Any) -> Result[T]: ...
    def race_sync(self, attempt: Callable[[Branch], Any], n: int = 3, **options: Any) -> Result[Any]:
        """`race`, for a program with no event loop."""
        return asyncio.run(self.race(attempt, n, **options))

    def note_tool(self, tool: "Tool[..., Any]") -> None:
        """Called before each use of a tool, for a ledger that has its own worker."""

    def _fetch_branch(self, branch_id: str) -> Flow[Branch]:
        run = yield from Run(self, run_of(branch_id)).fetch()
        for branch in run.branches.values():
            if branch.address == branch_id:
                return branch
        raise NotFound(f"Run {run.id} has no branch {branch_id}.")
