"""How large the cells are and how they move, learned as frames arrive."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import squared_length
from streamtrack.linking.nodes import Nodes

MEMORY = 100
"""Estimates weigh what they knew as this many cells at most, against the cells of a new frame."""
USUAL_MISS_RATE = 0.02
MEDIAN_LENGTH = {2: 1.177, 3: 1.538}
"""Of a vector of standard normal numbers, by dimension."""
IDENTITY = {2: np.eye(2), 3: np.eye(3)}


@dataclass
class Motion:
    """A cell is expected at its last place + persistence · its last move + coherence · its neighbours' surprise."""

    scatter: Floats
    """The covariance of the directions in which cells miss their predictions, scaled to a mean variance of 1."""
    inverse_scatter: Floats
    last_drift_px: Floats
    diameter_px: float = 0.0
    size_spread: float = 0.0
    """The median distance of a cell's log area from the median one."""
    log_density: float = 0.0
    """Of a typical cell's brightness for each pixel."""
    spacing: float = 2.0
    """From a typical cell to its nearest neighbours, in diameters."""
    step: float = 0.15
    """Standard deviation of a cell's distance from its prediction after one frame, per axis, in diameters."""
    persistence: float = 0.0
    """The share of its last move that a cell repeats. Noise in the positions makes it negative."""
    coherence: float = 0.5
    """The share of its neighbours' unexpected move that a cell makes too."""
    population: float = 0.0
    cells_seen: float = 3.0

    @classmethod
    def unknown(cls, ndim: int) -> Self:
        """Before any frame."""
        return cls(IDENTITY[ndim], IDENTITY[ndim], np.zeros(ndim))

    def learn_sizes(self, diameters_px: Floats, log_densities: Floats, given_px: float | None) -> None:
        """From the cells of a new frame. A diameter that is given is kept."""
        count = len(diameters_px)
        share = count / (count + min(MEMORY, 4 * self.population))
        middle_px = median(diameters_px)
        self.diameter_px = given_px or self.diameter_px + share * (middle_px - self.diameter_px)
        spread = len(self.scatter) * median(np.abs(np.log(diameters_px / middle_px)))
        self.size_spread += share * (spread - self.size_spread)
        self.log_density = median(log_densities[np.isfinite(log_densities)])
        self.population = (count + (self.population or count)) / 2

    def learn_steps(self, distances_px: Floats, ticks: float) -> None:
        """From each cell's distance to the nearest prediction, which no choice of links can bias."""
        if count := len(distances_px):
            measured = median(distances_px) / math.sqrt(ticks) / MEDIAN_LENGTH[len(self.scatter)] / self.diameter_px
            self.step = self._blend(self.step, max(measured, 0.03), count)
            self.cells_seen = min(MEMORY, self.cells_seen + count)

    def learn_moves(self, last_px: Floats, now_px: Floats, flow_px: Floats) -> None:
        """From linked cells: their last move, this one, and the unexpected part of their neighbours' moves."""
        if not (count := len(last_px)):
            return
        tiny_px2 = (0.01 * self.diameter_px) ** 2 * count
        lengths = float(np.sqrt(squared_length(last_px) * squared_length(now_px)).sum())
        repeated = float((last_px * now_px).sum()) / (lengths + tiny_px2)
        unexpected_px = now_px - self.persistence * last_px
        shared = float((unexpected_px * flow_px).sum()) / (float((flow_px * flow_px).sum()) + tiny_px2)
        miss_px = unexpected_px - self.coherence * flow_px
        # Each miss counts by its direction alone, so that no wrong link can outweigh the rest.
        heading = miss_px / np.sqrt(squared_length(miss_px) + tiny_px2 / count)[:, None]
        scatter = np.einsum("ni,nj->ij", heading, heading) + 0.02 * count * IDENTITY[len(self.scatter)]
        self.persistence = self._blend(self.persistence, min(max(repeated, -0.4), 0.97), count / 2)
        self.coherence = self._blend(self.coherence, min(max(shared, 0), 1), count / 2)
        share = count / (count + 2 * self.cells_seen + 10)
        self.scatter = self.scatter + share * (scatter * len(scatter) / scatter.trace() - self.scatter)
        self.inverse_scatter = np.linalg.inv(self.scatter)

    def predict(self, nodes: Nodes, index: Ints, tick: Floats | float) -> Floats:
        """Where these nodes' cells are expected at a later tick."""
        remembered_ticks = max(1.0, 1 / (1 - self.persistence))
        repeats = self.persistence * np.minimum(tick - nodes.tick[index], remembered_ticks)
        repeated_px = repeats[:, None] * nodes.velocity_px.take(index, axis=0)
        shared_px = self.coherence * nodes.flow_px.take(index, axis=0)
        places_px: Floats = nodes.position_px.take(index, axis=0) + repeated_px + shared_px
        return places_px

    def miss_squared(self, miss_px: Floats, ticks: Floats | float) -> Floats:
        """The squared length of each miss of a prediction, in usual misses of that direction."""
        whitened = miss_px @ self.inverse_scatter
        squared: Floats = np.einsum("ij,ij->i", whitened, miss_px) / ((self.step * self.diameter_px) ** 2 * ticks)
        return squared

    def blur_px2(self, ticks: float) -> Floats:
        """Widens a covariance. Without it, the Hellinger distance would reach 1 once a cell moves its own width."""
        return (self.step * self.diameter_px) ** 2 * ticks * self.scatter

    def log_missed(self, count: int) -> float:
        """log P(a cell is missed) in a frame with this many detections. A blank frame misses them all."""
        return math.log(max(USUAL_MISS_RATE, 1 - count / self.population if self.population else 1))

    def _blend(self, old: float, new: float, count: float) -> float:
        return old + (new - old) * count / (count + self.cells_seen)


def median(values: Floats) -> float:
    """The upper median, or 0 of nothing; ten times quicker than numpy's on a frame's worth of values."""
    if not len(values):
        return 0.0
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])
