"""How the cells and the stage move, learned as frames arrive."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Floats, stable_order
from streamtrack.ellipses import squared_length
from streamtrack.linking.neighbours import nearest

MEMORY = 100
"""Estimates weigh what they knew as this many cells at most, against the cells of a new frame."""
DRIFT_CELLS = 5
"""With fewer, a shared move could as well be the cells' own."""
JUMP_DIAMETERS = 12
MEDIAN_LENGTH = {2: 1.177, 3: 1.538}
"""Of a vector of standard normal numbers, by dimension."""
IDENTITY = {2: np.eye(2), 3: np.eye(3)}


@dataclass
class Motion:
    diameter_px: float = 0.0
    step: float = 0.15
    """Standard deviation of a cell's distance from its prediction after one frame, per axis, in diameters."""
    area_change: float = 0.1
    mass_change: float = 0.1
    """Both are typical changes of a logarithm from frame to frame."""
    persistence: float = 0.0
    """The share of its last move that a cell repeats."""
    unmatched: float = 0.03
    """The share of cells that find no match in the next frame, which shows how fallible the detector is."""
    population: float = 0.0
    cells_seen: float = 3.0

    def learn_sizes(self, diameters_px: Floats, given_px: float | None) -> None:
        count = len(diameters_px)
        share = count / (count + min(MEMORY, 4 * self.population))
        self.diameter_px = given_px or self.diameter_px + share * (median(diameters_px) - self.diameter_px)
        self.population = (count + (self.population or count)) / 2

    def learn_steps(self, distances_px: Floats, ticks: float, ndim: int) -> None:
        """From each cell's distance to the nearest prediction, which no choice of links can bias."""
        if count := len(distances_px):
            measured = median(distances_px) / math.sqrt(ticks) / MEDIAN_LENGTH[ndim] / self.diameter_px
            self.step = self._blend(self.step, max(measured, 0.04), count)
            self.cells_seen = min(MEMORY, self.cells_seen + count)

    def learn_matches(
        self, last_px: Floats, now_px: Floats, area_changes: Floats, mass_changes: Floats, olds: int
    ) -> None:
        """From the matched ones of `olds` cells: their last move and this one, and the size of their changes."""
        if not (count := len(last_px)):
            return
        mass_changes = mass_changes[mass_changes >= 0]  # not NaN
        lengths = float(np.sqrt(squared_length(last_px) * squared_length(now_px)).sum())
        repeated = min(max(float((last_px * now_px).sum()) / (lengths + 1e-12 * self.diameter_px**2), 0), 0.9)
        self.unmatched = self._blend(self.unmatched, 1 - count / olds, olds / 4)
        self.persistence = self._blend(self.persistence, repeated, count / 4)
        self.area_change = self._blend(self.area_change, 1.3 * median(area_changes), count)
        self.mass_change = self._blend(self.mass_change, 1.3 * median(mass_changes), len(mass_changes))

    def blur_px2(self, ticks: float, ndim: int) -> Floats:
        """Widens a covariance. Without it, the Hellinger distance would reach 1 once a cell moves its own width."""
        return (self.step * self.diameter_px) ** 2 * ticks * IDENTITY[ndim]

    def log_missed(self, count: int, usual_rate: float) -> float:
        """log P(a cell is missed) in a frame with this many detections. A blank frame misses them all."""
        return math.log(max(usual_rate, 1 - count / self.population if self.population else 1))

    def _blend(self, old: float, new: float, count: float) -> float:
        return old + (new - old) * count / (count + self.cells_seen)


def median(values: Floats) -> float:
    """The upper median, or 0 of nothing; ten times quicker than numpy's on a frame's worth of values."""
    if not len(values):
        return 0.0
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])


def shared_move(offsets_px: Floats) -> Floats | None:
    """The median offset, unless the cells' own scatter could explain it."""
    if len(offsets_px) < DRIFT_CELLS:
        return None
    # An upper median would lean towards larger coordinates.
    ordered, count = offsets_px.T.copy(), len(offsets_px)
    ordered.sort()
    move: Floats = (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) * 0.5
    scatter = median(squared_length(offsets_px - move))
    return move if move.dot(move) * count > 8 * scatter else None


def stage_jump(before_px: Floats, now_px: Floats, nearest_px: Floats, diameter_px: float) -> Floats | None:
    """An offset that brings most cells onto an earlier one, if standing still leaves them `nearest_px` off."""
    if min(len(before_px), len(now_px)) < DRIFT_CELLS:
        return None
    # Sampled by distance and not by place, so that it does not matter which way the axes point.
    sample, tolerance = now_px[stable_order(nearest_px)[:: len(now_px) // 60 + 1]], 0.3 * diameter_px
    distance, index = nearest(before_px, sample, 48)
    row, rank = np.nonzero(distance < JUMP_DIAMETERS * diameter_px)
    if not len(row):
        return None
    offsets = sample[row] - before_px[index[row, rank]]
    support = np.asarray(cKDTree(offsets).query_ball_point(offsets, tolerance, return_length=True), float)
    staying = np.count_nonzero(distance[:, 0] < tolerance)
    chance = median(support)
    if support.max() < max(DRIFT_CELLS, 0.4 * len(sample), 2 * staying, 3 * chance):
        return None
    jump: Floats = offsets[support.argmax()]
    return jump
