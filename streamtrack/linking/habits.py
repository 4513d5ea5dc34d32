"""What is usual in this movie, learned as frames arrive."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats

RATE_MEMORY = 1500.0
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
        """Before any example."""
        return cls(np.zeros(measures), np.full(measures, spread), 0.0, memory)

    def learn(self, values: Floats) -> None:
        """From new examples, one in each column."""
        if not (count := values.shape[1]):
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
        """How far values lie from the mean, in spreads, and compressed beyond a few. It is 0 before any example."""
        if not self.count:
            return np.zeros_like(values)
        scale = (1 / (self.spread + LEAST_SPREAD)).astype(np.float32)
        return np.arcsinh((values - self.mean.astype(np.float32)[:, None]) * scale[:, None])


@dataclass
class Rates:
    """How often a cell divides, is missed, is false and so on, for each of the nodes' beliefs."""

    chance: Floats
    cells_seen: float = 10.0

    def learn(self, chance: Floats, cells: int) -> None:
        """From what is believed of so many more cells."""
        self.chance = self.chance + (chance - self.chance) * cells / (cells + self.cells_seen)
        self.cells_seen = min(RATE_MEMORY, self.cells_seen + cells)
