"""What the store asks of a database. Rows move as the core's structs, since the ORM would cost more than the rules."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from django.db import DatabaseError

from effects.core.batch import ScopedKey
from effects.core.machine import Needs
from effects.core.rows import Lease, Member, Run
from effects.store.tables import Rows

HAS_WORK = """
    EXISTS (SELECT 1 FROM effects_branch WHERE run_id = wanted.value AND status = 'open' AND deadline IS NOT NULL)
    OR EXISTS (SELECT 1 FROM effects_escalation WHERE run_id = wanted.value AND status = 'open')
    OR EXISTS (SELECT 1 FROM effects_effect WHERE run_id = wanted.value AND step IS NOT NULL)
"""
"""The condition of `with_work`, in SQL that both databases understand."""


class Conflict(DatabaseError):
    """Another transaction opened the same run first."""


class ClockRow(NamedTuple):
    listening_at: float
    downtime: float
    marked_at: float
    ahead: float


class Reading(NamedTuple):
    """The `Clock` row and some leases. `clock.time_of` gives the ledger's time from it."""

    asked_at: float
    database_time: float
    answered_at: float
    """The database read its clock between `asked_at` and this, which are on the monotonic clock."""
    clock: ClockRow | None
    leases: list[Lease]


class Database(Protocol):
    def transaction(self) -> AbstractContextManager[Any]: ...

    def batch(self) -> AbstractContextManager[Any]:
        """A cheaper transaction, in which the ORM must not be used."""

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """For a statement that both databases understand."""

    def read(self, keys: Collection[ScopedKey] = (), since: float = 0) -> Reading:
        """The leases are those on `keys` whose `matters_until` is at least `since`."""

    def swap_clock(self, old: ClockRow, new: ClockRow) -> bool:
        """False if the row is no longer `old`."""

    def leases_under(self, prefixes: Collection[ScopedKey], since: float) -> list[Lease]:
        """The same for every key that starts with one of the prefixes."""

    def due(self, tools: Sequence[tuple[str, int, str]], limit: int) -> list[str]:
        """The runs of the `limit` steps that have been due longest for these tools, from `Offer.listed`."""

    def runs(self, ids: Collection[str]) -> list[Run]: ...

    def lock(self, runs: Collection[str], if_free: Collection[str], needs: Needs) -> tuple[list[Run], Reading]:
        """Lock the runs, those of `if_free` that nobody else has, and then the keys. Each goes in sorted order."""

    def lock_with_all_keys(self, runs: Collection[str]) -> None:
        """For a transaction that will apply several batches, and cannot know their keys beforehand."""

    def with_work(self, runs: Collection[str]) -> list[str]:
        """Those that have a step, an open escalation, or an open branch with a deadline."""

    def sizes(self, since: Mapping[str, int]) -> list[tuple[str, int, int]]:
        """For each run, how many effects and reads `members` would give, and the size of their payloads."""

    def members(self, since: Mapping[str, int]) -> Iterable[Member]:
        """The rows of each run that were written after its given revision, effects in order of `seq`."""

    def save(self, rows: Rows) -> None: ...
