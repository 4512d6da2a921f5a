"""Telling a replayed call from a new one. The ledger takes the same call from the same origin for a replay."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import TYPE_CHECKING, Self

from effects.client import context
from effects.core.errors import InvalidRequest
from effects.core.values import fingerprint

if TYPE_CHECKING:
    from effects.client.branch import Branch


class Step:
    """One run of a block that may be run again, as a retried task is. It enters its branch."""

    def __init__(self, branch: "Branch", name: object) -> None:
        if name is None or name == "":
            raise InvalidRequest("A step needs a name that is the same each time it is run, such as its task's id.")
        self._branch, self._name = branch, str(name)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        outer = context.current_step()
        self._path: tuple[str, ...] = (*outer._path, self._name) if outer else (self._name,)
        self._made: defaultdict[str, dict[int, context.Origin]] = defaultdict(dict)  # By digest, then by number.
        context.enter(self._branch, self)
        return self

    def __exit__(self, *_: object) -> None:
        self._branch.__exit__()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await self._branch.__aexit__()

    @contextmanager
    def origin_of(self, digest: str, asking: context.Origin) -> Iterator[str]:
        """Equal calls are numbered, so that two in one step stay two. One that gave no result gives its number back."""
        with self._lock:
            taken = self._made[digest]
            for number in [number for number, asker in taken.items() if asker.abandoned]:
                del taken[number]
            replayed = (number for number, asker in taken.items() if asking.name and asker.name == asking.name)
            number = next(chain(replayed, (free for free in count() if free not in taken)))
            taken.setdefault(number, asking)
        try:
            yield fingerprint(self._path, number)
        except BaseException:
            with self._lock:
                if taken.get(number) is asking:
                    del taken[number]
            raise


@contextmanager
def origin_of(digest: str) -> Iterator[str | None]:
    """A step outranks a model's response, since a retried task asks its model again."""
    asking = context.origin.get() or context.Origin(None)
    if step := context.current_step():
        with step.origin_of(digest, asking) as origin:
            yield origin
    else:
        yield asking.name and fingerprint(asking.name)
