"""How large the cells are and how they move, learned as frames arrive."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import squared_length
from streamtrack.linking.nodes import Nodes

MEMORY_CELLS = 100
"""Estimates weigh what they knew as this many cells at most, against the cells of a new frame."""
RECENT_FRAMES = 5
SIZE_TOLERANCE = 0.05
"""The diameter is a running mean, but it never strays by more than this share from the median of the recent frames."""
USUAL_MISS_RATE = 0.02
LEAST_STEP = 0.03
"""In diameters."""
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
    recent_diameters_px: Floats
    """The median diameter in each of the last frames that had cells."""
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
        """Make the estimates as they are before any frame."""
        return cls(IDENTITY[ndim], IDENTITY[ndim], np.zeros(ndim), np.zeros(0))

    @property
    def step_px(self) -> float:
        """The usual step in pixels."""
        return self.step * self.diameter_px

    def learn_sizes(self, diameters_px: Floats, log_densities: Floats, given_px: float | None) -> None:
        """Update the sizes and the population from the cells of a new frame. A diameter that is given is kept."""
        count = len(diameters_px)
        ndim = len(self.scatter)
        share = count / (count + min(MEMORY_CELLS, 4 * self.population))
        median_px = median(diameters_px)
        self.recent_diameters_px = np.append(self.recent_diameters_px, median_px)[-RECENT_FRAMES:]
        self.diameter_px = given_px or self._outvoted(self.diameter_px + share * (median_px - self.diameter_px))
        spread = ndim * median(np.abs(np.log(diameters_px / median_px)))
        self.size_spread += share * (spread - self.size_spread)
        self.log_density = median(log_densities[np.isfinite(log_densities)])
        self.population = (count + (self.population or count)) / 2

    def learn_steps(self, distances_px: Floats, ticks: float) -> None:
        """Update the step from each cell's distance to the nearest prediction, which no choice of links can bias."""
        count = len(distances_px)
        if not count:
            return
        deviation_px = median(distances_px) / math.sqrt(ticks) / MEDIAN_LENGTH[len(self.scatter)]
        self.step = self._blend(self.step, max(deviation_px / self.diameter_px, LEAST_STEP), count)
        self.cells_seen = min(MEMORY_CELLS, self.cells_seen + count)

    def learn_moves(self, last_px: Floats, now_px: Floats, flow_px: Floats) -> None:
        """Update the persistence, coherence and scatter from linked cells' last move, this move, and their flow."""
        count = len(last_px)
        if not count:
            return
        ndim = len(self.scatter)
        tiny_px2 = (0.01 * self.diameter_px) ** 2
        lengths_px2 = float(np.sqrt(squared_length(last_px) * squared_length(now_px)).sum())
        repeated_share = float((last_px * now_px).sum()) / (lengths_px2 + count * tiny_px2)
        unexpected_px = now_px - self.persistence * last_px
        flow_px2 = float((flow_px * flow_px).sum())
        shared_share = float((unexpected_px * flow_px).sum()) / (flow_px2 + count * tiny_px2)
        miss_px = unexpected_px - self.coherence * flow_px
        # Each miss counts by its direction alone, so that no wrong link can outweigh the rest.
        heading = miss_px / np.sqrt(squared_length(miss_px) + tiny_px2)[:, None]
        scatter = np.einsum("ni,nj->ij", heading, heading) + 0.02 * count * IDENTITY[ndim]
        scatter *= ndim / scatter.trace()

        self.persistence = self._blend(self.persistence, min(max(repeated_share, -0.4), 0.97), count / 2)
        self.coherence = self._blend(self.coherence, min(max(shared_share, 0), 1), count / 2)
        share = count / (count + 2 * self.cells_seen + 10)
        self.scatter = self.scatter + share * (scatter - self.scatter)
        self.inverse_scatter = np.linalg.inv(self.scatter)

    def predict(self, nodes: Nodes, index: Ints, tick: Floats | float) -> Floats:
        """Say where these nodes' cells are expected at a later tick."""
        remembered_ticks = max(1.0, 1 / (1 - self.persistence))
        repeats = self.persistence * np.minimum(tick - nodes.tick[index], remembered_ticks)
        repeated_px = repeats[:, None] * nodes.velocity_px.take(index, axis=0)
        shared_px = self.coherence * nodes.flow_px.take(index, axis=0)
        places_px: Floats = nodes.positions(index) + repeated_px + shared_px
        return places_px

    def miss_in_steps(self, miss_px: Floats, ticks: Floats | float) -> Floats:
        """Measure each miss of a prediction as log(1 + its squared length, in usual misses of that direction)."""
        squared_px2 = np.einsum("ij,ij->i", miss_px @ self.inverse_scatter, miss_px)
        return np.asarray(np.log1p(squared_px2 / (self.step_px**2 * ticks)))

    def blur_px2(self, ticks: float) -> Floats:
        """Say by how much to widen a covariance, lest the Hellinger distance be 1 once a cell moves its own width."""
        return self.step_px**2 * ticks * self.scatter

    def log_missed(self, count: int) -> float:
        """Estimate log P(a cell is missed) in a frame with this many detections. A blank frame misses them all."""
        missing_share = 1 - count / self.population if self.population else 1
        return math.log(max(USUAL_MISS_RATE, missing_share))

    def _outvoted(self, diameter_px: float) -> float:
        """The diameter, unless most recent frames contradict it. So a blurred frame or a bubble leaves no trace."""
        if len(self.recent_diameters_px) < 3:
            return diameter_px
        majority_px = median(self.recent_diameters_px)
        return majority_px if abs(diameter_px / majority_px - 1) > SIZE_TOLERANCE else diameter_px

    def _blend(self, old: float, new: float, count: float) -> float:
        return old + (new - old) * count / (count + self.cells_seen)


def median(values: Floats) -> float:
    """Return the upper median, or 0 of nothing. On a frame's worth of values it is ten times as quick as numpy's."""
    if not len(values):
        return 0.0
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])
