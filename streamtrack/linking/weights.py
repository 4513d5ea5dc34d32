"""How likely each hypothesis is. `Weights` is the seam; `PlainWeights` fills it with a simple model.

Values are logarithms of probabilities, or of densities per cell-sized volume. Lengths are in diameters.
The ILP's gain for a join is its weight less those of the end and the starts that it explains.
"""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Protocol

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import determinant, mahalanobis_squared
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import Nodes


class Weights(Protocol):
    """`end`, `start`, `first` and `second` index `nodes`. The linker adds the chance of the frames missed."""

    @property
    def miss_rate(self) -> float:
        """P(the detector misses a cell) in an ordinary frame."""

    def link(self, nodes: Nodes, end: Ints, start: Ints, motion: Motion) -> Floats: ...

    def division(self, nodes: Nodes, end: Ints, first: Ints, second: Ints, motion: Motion) -> Floats: ...

    def end(self, nodes: Nodes, end: Ints, motion: Motion) -> Floats:
        """That the cell leaves, dies or is lost for good here."""

    def start(self, nodes: Nodes, start: Ints, motion: Motion) -> Floats:
        """That a cell comes into view here, in a frame after the first."""

    def false(self, nodes: Nodes, head: Ints, tail: Ints, motion: Motion) -> Floats:
        """That the tracklet from head to tail is no cell."""

    def doubt(self, nodes: Nodes, motion: Motion) -> Floats:
        """Each node's own evidence of being false. The linker sums it along tracklets, in `nodes.doubt`."""


@dataclass(frozen=True)
class PlainWeights:
    """Independent heavy-tailed terms for place, size and mass, so that no one odd value decides."""

    miss_rate: float = 0.02
    division_rate: float = 0.005
    loss_rate: float = 0.003
    appearance_density: float = 1e-4
    entry_density: float = 0.02
    false_density: float = 1e-3
    false_persistence: float = 0.3
    """P(a false detection is there again in the next frame)."""
    tails: float = 3.0
    """Degrees of freedom of every Student's t."""
    least_change: float = 0.05
    shrunken_step: float = 0.5
    """A nucleus that shrinks is rounding up, and moves this much further per unit of log area lost."""
    shrunken_odds: float = 3.0
    """It is also likelier to divide: log odds per unit of log area lost."""
    midpoint_step: float = 0.25
    separation: float = 1.2
    separation_spread: float = 0.35
    area_kept_spread: float = 0.3
    mass_kept_spread: float = 0.15
    area_asymmetry: float = 0.15
    mass_asymmetry: float = 0.12
    axis_pull: float = 1.5
    """Daughters part across the mother's long axis, the more surely the longer it is."""
    area_density: float = 0.5
    mass_density: float = 0.4
    """Of the log area and the log mass of an unrelated cell, against which likeness is judged."""

    def link(self, nodes: Nodes, end: Ints, start: Ints, motion: Motion) -> Floats:
        frames = nodes.frame[start] - nodes.frame[end]
        area_change = nodes.log_area[start] - nodes.log_area[end]
        shrunken = np.maximum(nodes.usual_log_area[end] - np.minimum(nodes.log_area[end], nodes.log_area[start]), 0)
        variance = motion.step**2 * frames + (self.shrunken_step * np.minimum(shrunken, 1)) ** 2
        place = self._place(_offset(nodes, end, nodes.position_px.take(start, axis=0), motion), variance)
        # The frame's edge cuts a different share off a cell each time.
        cut = 0.4 * (np.minimum(nodes.edge_px[end], nodes.edge_px[start]) < 0.5 * motion.diameter_px)
        slack = self.least_change * np.sqrt(frames) + cut
        area = self._likeness(area_change, motion.area_change + slack, self.area_density)
        mass_change = nodes.log_mass[start] - nodes.log_mass[end]
        return place + area + self._likeness(mass_change, motion.mass_change + slack, self.mass_density)

    def division(self, nodes: Nodes, end: Ints, first: Ints, second: Ints, motion: Motion) -> Floats:
        a, b = nodes.position_px.take(first, axis=0), nodes.position_px.take(second, axis=0)
        frames, ndim = nodes.frame[second] - nodes.frame[end], a.shape[1]
        weight = self._place(_offset(nodes, end, (a + b) / 2, motion), motion.step**2 * frames + self.midpoint_step**2)

        apart = (a - b) / motion.diameter_px + 1e-6
        length = np.sqrt((apart**2).sum(axis=1))
        usual = np.sqrt(self.separation**2 + 2 * motion.step**2 * frames)
        # A density of log length, spread over all directions. The daughters are unordered, which doubles it.
        weight += self._student(np.log(length / usual) ** 2, self.separation_spread**2, 1)
        weight -= np.log((ndim - 1) * pi * np.maximum(length, 0.5) ** ndim)
        shape = nodes.covariance_px2.take(end, axis=0)
        across = mahalanobis_squared(apart, shape) / length**2 * determinant(shape) ** (1 / ndim)
        weight += np.log(0.3 + 0.7 * np.minimum(across, 2) ** self.axis_pull)

        for values, kept_spread, asymmetry, density in (
            (nodes.log_area, self.area_kept_spread, self.area_asymmetry + motion.area_change, self.area_density),
            (nodes.log_mass, self.mass_kept_spread, self.mass_asymmetry + motion.mass_change, self.mass_density),
        ):
            one, other = values[first] - values[end], values[second] - values[end]
            weight += self._likeness(np.log(np.exp(one) + np.exp(other)), kept_spread, density)
            weight += self._likeness(one - other, asymmetry, density)
        shrunken = np.clip(nodes.usual_log_area[end] - nodes.log_area[end], 0, 0.6)
        return weight + log(self.division_rate) + self.shrunken_odds * shrunken

    def end(self, nodes: Nodes, end: Ints, motion: Motion) -> Floats:
        return np.log(self.loss_rate + 0.3 * _at_edge(nodes, end, motion))

    def start(self, nodes: Nodes, start: Ints, motion: Motion) -> Floats:
        return np.log(self.appearance_density + self.entry_density * _at_edge(nodes, start, motion))

    def false(self, nodes: Nodes, head: Ints, tail: Ints, motion: Motion) -> Floats:
        repeats = nodes.frame[tail] - nodes.frame[head]
        return log(self.false_density) + repeats * log(self.false_persistence) + nodes.doubt[tail]

    def doubt(self, nodes: Nodes, motion: Motion) -> Floats:
        ndim = nodes.centre_px.shape[1]
        tiny = np.maximum(ndim * log(0.35 * motion.diameter_px) - nodes.log_area, 0)
        return tiny + 4 * np.maximum(0.6 - nodes.score, 0)

    def _place(self, offset: Floats, variance: Floats) -> Floats:
        return self._student((offset**2).sum(axis=1), variance, offset.shape[1])

    def _likeness(self, change: Floats, spread: Floats | float, unrelated_density: float) -> Floats:
        """Log odds that two values belong together; 0 where one is unknown."""
        odds = self._student(change**2, spread**2, 1) - log(unrelated_density)
        return np.where(np.isnan(odds), 0, odds)

    def _student(self, squared: Floats, variance: Floats | float, ndim: int) -> Floats:
        """log t(x) = log Γ((ν+n)/2) - log Γ(ν/2) - n/2 · log(νπσ²) - (ν+n)/2 · log(1 + |x|² / νσ²)"""
        nu = self.tails
        scale = nu * variance
        constant = lgamma((nu + ndim) / 2) - lgamma(nu / 2) - ndim / 2 * log(pi)
        density: Floats = constant - ndim / 2 * np.log(scale) - (nu + ndim) / 2 * np.log1p(squared / scale)
        return density


def _offset(nodes: Nodes, end: Ints, to_px: Floats, motion: Motion) -> Floats:
    predicted = nodes.position_px.take(end, axis=0) + motion.persistence * nodes.velocity_px.take(end, axis=0)
    return (to_px - predicted) / motion.diameter_px


def _at_edge(nodes: Nodes, index: Ints, motion: Motion) -> Floats:
    """1 at the frame's edge, fading over the width that a cell can cross unseen."""
    return np.exp(-((nodes.edge_px[index] / (motion.diameter_px * (0.4 + 2 * motion.step))) ** 2))
