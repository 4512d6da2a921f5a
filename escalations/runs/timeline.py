"""A time axis on which milliseconds of work and hours of waiting can both be seen."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

_FOLDS = 3
_FOLD_WIDTH = 9.0
_LABEL_WIDTH = 13.0
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))


class Fold(NamedTuple):
    """A long pause, drawn short."""

    x: float
    width: float
    label: str

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


class Tick(NamedTuple):
    x: float
    label: str


def elapsed(seconds: float) -> str:
    unit, size = next((unit for unit in _UNITS if seconds >= unit[1]), _UNITS[-1])
    tenths = int(max(seconds / size, 0) * 10 + 1e-6)
    return f"{tenths / 10 if tenths < 100 else tenths // 10:g} {unit}"


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, ... (or 0.5, 0.2, ...) that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)


def round_span(least: float) -> float:
    """The same for seconds, so that the result is round in the unit that it is shown in."""
    size = next((size for _, size in _UNITS if least >= size), 1e-3)
    step = round_step(max(least / size, 1)) * size
    return min([step, *(larger for _, larger in _UNITS if larger >= least)])


class Timeline:
    """Maps a moment to a percentage of the width."""

    def __init__(self, moments: Iterable[float]) -> None:
        ordered = sorted(set(moments))
        gaps = sorted(pairwise(ordered), key=lambda gap: gap[0] - gap[1])[:_FOLDS]
        folded, busy, rest = [], ordered[-1] - ordered[0], ordered[-1] - ordered[0]
        for count, (start, end) in enumerate(gaps, 1):
            rest -= end - start
            if end - start > max(4 * rest, 1):
                folded, busy = sorted(gaps[:count]), rest
        self._rate = (100 - _FOLD_WIDTH * len(folded)) / max(busy, 1e-3)
        self._starts, self._xs = [ordered[0]], [0.0]
        self.folds: list[Fold] = []
        for start, end in folded:
            self.folds.append(Fold(self.x(start), _FOLD_WIDTH, elapsed(end - start)))
            self._xs.append(self.x(start) + _FOLD_WIDTH)
            self._starts.append(end)

    def x(self, moment: float) -> float:
        stretch = max(bisect_right(self._starts, moment) - 1, 0)
        return round(self._xs[stretch] + (moment - self._starts[stretch]) * self._rate, 2)

    def ticks(self) -> list[Tick]:
        """Time since the start, up to the first fold."""
        step = round_span(1.2 * _LABEL_WIDTH / self._rate)
        last = (self.folds[0].x if self.folds else 104) - _LABEL_WIDTH
        count = int(max(last, 0) / (step * self._rate))
        return [Tick(round(n * step * self._rate, 2), elapsed(n * step) if n else "0") for n in range(count + 1)]
