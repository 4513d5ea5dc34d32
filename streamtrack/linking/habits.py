"""What is usual in this movie, learned as frames arrive."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats

LINK_HABITS = 4
DIVISION_HABITS = 9
"""So many of the first measures of a link, and of a division, are compared with what is usual in the movie."""
RATE_MEMORY_CELLS = 1500.0
LEAST_SPREAD = 0.015
OUTLIER_SPREADS = 4.0
"""A value further from the mean than this counts as if it lay here."""


@dataclass
class Typical:
    """Running means of a few measures, and their mean absolute deviations. Outliers hardly move them."""

    mean: Floats
    spread: Floats
    count: float
    """How many examples the estimates count for, against new ones."""
    memory: float
    """The most that `count` can reach, so that the estimates follow a movie that changes."""

    @classmethod
    def unknown(cls, measures: int, spread: float, memory: float) -> Self:
        """Make the estimates as they are before any example."""
        return cls(np.zeros(measures), np.full(measures, spread), 0.0, memory)

    def learn(self, values: Floats) -> None:
        """Update the estimates from new examples, one in each column."""
        count = values.shape[1]
        if not count:
            return
        limit = OUTLIER_SPREADS * (self.spread[:, None] + LEAST_SPREAD) if self.count else math.inf
        offsets = np.minimum(np.maximum(values - self.mean[:, None], -limit), limit)
        shift = offsets.sum(axis=1) / (count + self.count)
        self.mean = self.mean + shift
        # The first guess at the spread counts for two examples, since a single one has none.
        deviations = np.abs(offsets - shift[:, None]).sum(axis=1)
        self.spread = self.spread + (deviations - count * self.spread) / (count + self.count + 2)
        self.count = min(self.memory, self.count + count)

    def surprise(self, values: Floats) -> Floats:
        """Say how far values lie from the mean, in spreads, compressed beyond a few. It is 0 before any example."""
        if not self.count:
            return np.zeros_like(values)
        scale = (1 / (self.spread + LEAST_SPREAD)).astype(np.float32)
        offsets = values - self.mean.astype(np.float32)[:, None]
        return np.arcsinh(offsets * scale[:, None])


@dataclass
class Rates:
    """How often a cell divides, is missed, is false and so on, for each of the nodes' beliefs."""

    chance: Floats
    cells_seen: float = 10.0

    def learn(self, chance: Floats, cells: int) -> None:
        """Update the rates from what is believed of so many more cells."""
        self.chance = self.chance + (chance - self.chance) * cells / (cells + self.cells_seen)
        self.cells_seen = min(RATE_MEMORY_CELLS, self.cells_seen + cells)
