"""A first, plain opinion of each hypothesis, and the measurements behind it. The learned weights refine it.

Weights are logarithms of probabilities, or of densities per cell-sized volume; lengths are in diameters.
Place, size and mass count as independent and heavy-tailed, so that no one odd value decides.
"""

from math import lgamma, log, pi

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import determinant, mahalanobis_squared
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.window import evidence_of

# Per cell and frame.
MISS_RATE, DIVISION_RATE, LOSS_RATE, EXIT_RATE, MERGE_RATE, SPLIT_RATE = 0.02, 0.005, 0.003, 0.3, 0.02, 0.005
# Per frame and cell-sized volume.
APPEARANCE_DENSITY, ENTRY_DENSITY, FALSE_DENSITY = 1e-4, 0.02, 1e-3
ERROR_PERSISTENCE = 0.3
"""P(a false detection is there again in the next frame)."""
AREA_DENSITY, MASS_DENSITY = 0.5, 0.4
"""Of the log area and the log mass of an unrelated cell, against which likeness is judged."""
TAILS = 3.0
"""The degrees of freedom of every Student's t."""


def link(nodes: Nodes, end: Ints, start: Ints, motion: Motion, log_gap: Floats) -> tuple[Floats, Floats]:
    """Weight and evidence. `log_gap` is the log chance of the misses in between."""
    frames, ticks = nodes.frame[start] - nodes.frame[end], nodes.tick[start] - nodes.tick[end]
    area_change = nodes.log_area[start] - nodes.log_area[end]
    mass_change = nodes.log_mass[start] - nodes.log_mass[end]
    # A nucleus that shrinks is rounding up for mitosis, and moves further.
    shrunken = nodes.usual_log_area[end] - nodes.log_area[end] - np.minimum(area_change, 0)
    variance = motion.step**2 * ticks + np.minimum(np.maximum(shrunken, 0), 1) ** 2 / 4
    # Some cells are restless, and a cell's last move says how much.
    velocity = nodes.velocity_px.take(end, axis=0)
    variance += 0.25 * np.einsum("ij,ij->i", velocity, velocity) * frames * ticks / motion.diameter_px**2
    squared = _squared_offset(nodes, end, nodes.position_px.take(start, axis=0), motion)
    # The frame's edge cuts a different share off a cell each time.
    cut = np.minimum(nodes.edge_px[end], nodes.edge_px[start]) < 0.5 * motion.diameter_px
    slack = 0.05 * np.sqrt(ticks) + 0.4 * cut
    area = _likeness(area_change, motion.area_change + slack, AREA_DENSITY)
    mass = _likeness(mass_change, motion.mass_change + slack, MASS_DENSITY)
    weight = _student(squared, variance, nodes.centre_px.shape[1]) + area + mass + log_gap
    lengths = np.sqrt(squared * frames / ticks), np.log1p(squared / variance)
    changes = area_change, mass_change, area_change - mass_change, area, mass
    return weight, evidence_of(weight, log_gap, frames, *lengths, *changes, nodes.matched[start] == end)


def division(
    nodes: Nodes, end: Ints, first: Ints, second: Ints, motion: Motion, log_gap: Floats
) -> tuple[Floats, Floats]:
    a, b = nodes.position_px.take(first, axis=0), nodes.position_px.take(second, axis=0)
    frames, ndim = nodes.frame[second] - nodes.frame[end], a.shape[1]
    squared = _squared_offset(nodes, end, (a + b) / 2, motion)
    wander = motion.step**2 * (nodes.tick[second] - nodes.tick[end])
    weight = _student(squared, wander + 0.25**2, ndim)

    # The daughters lie about 1.2 diameters apart. That is a density of log length, spread over all directions.
    apart = (a - b) / motion.diameter_px + 1e-6
    length = np.sqrt((apart**2).sum(axis=1))
    weight += _student(np.log(length / np.sqrt(1.2**2 + 2 * wander)) ** 2, 0.45**2, 1)
    weight -= np.log((ndim - 1) * pi * np.maximum(length, 0.2) ** ndim)
    # They tend to part across the mother's long axis.
    shape = nodes.covariance_px2.take(end, axis=0)
    across = np.maximum(mahalanobis_squared(apart, shape) / length**2 * determinant(shape) ** (1 / ndim), 0.01)
    weight += np.log(0.3 + 0.7 * np.minimum(across, 2) ** 1.5)

    # Together they keep the mother's area and mass, and they share both equally.
    measures = []
    for values, kept_spread, share_spread, density in (
        (nodes.log_area, 0.3, 0.15 + motion.area_change, AREA_DENSITY),
        (nodes.log_mass, 0.15, 0.12 + motion.mass_change, MASS_DENSITY),
    ):
        one, other = values[first] - values[end], values[second] - values[end]
        kept, unequal = np.log(np.exp(one) + np.exp(other)), np.abs(one - other)
        weight += _likeness(kept, kept_spread, density) + _likeness(unequal, share_spread, density)
        measures += [kept, unequal]
    shrunken = np.minimum(np.maximum(nodes.usual_log_area[end] - nodes.log_area[end], 0), 0.6)
    # What was lately two cells is likelier to part than to divide.
    weight += log(DIVISION_RATE) + 3 * shrunken - 10 * nodes.fused[end] + log_gap

    nearer = np.sqrt(np.minimum(_squared_offset(nodes, end, a, motion), _squared_offset(nodes, end, b, motion)))
    staggered = nodes.frame[second] - nodes.frame[first]
    places = np.sqrt(squared), nearer, nearer / length, length, np.log(across)
    return weight, evidence_of(weight, log_gap, frames, staggered, *places, *measures)


def end(nodes: Nodes, index: Ints, motion: Motion) -> Floats:
    """That the cell leaves, dies or is lost for good here."""
    return np.log(LOSS_RATE + EXIT_RATE * at_edge(nodes.edge_px[index], motion))


def start(nodes: Nodes, index: Ints, motion: Motion) -> Floats:
    """That a cell comes into view here, in a frame after the first."""
    return np.log(APPEARANCE_DENSITY + ENTRY_DENSITY * at_edge(nodes.edge_px[index], motion))


def false(nodes: Nodes, head: Ints, tail: Ints) -> Floats:
    """That the tracklet from head to tail is no cell."""
    return log(FALSE_DENSITY) + (nodes.frame[tail] - nodes.frame[head]) * log(ERROR_PERSISTENCE) + nodes.doubt[tail]


def doubt(nodes: Nodes, motion: Motion) -> Floats:
    """Each node's own evidence of being false: it is tiny, or its score is low."""
    tiny = nodes.centre_px.shape[1] * log(0.35 * motion.diameter_px) - nodes.log_area
    evidence: Floats = np.maximum(tiny, 0) + 4 * np.maximum(0.6 - nodes.score, 0)
    return evidence


def at_edge(edge_px: Floats, motion: Motion) -> Floats:
    """1 at the frame's edge, fading over the width that a cell can cross unseen."""
    return np.exp(-((edge_px / (motion.diameter_px * (0.4 + 2 * motion.step))) ** 2))


def _likeness(change: Floats, spread: Floats | float, unrelated_density: float) -> Floats:
    """Log odds that two values belong together; 0 where one is unknown."""
    odds = _student(change**2, spread**2, 1) - log(unrelated_density)
    odds[np.isnan(odds)] = 0
    return odds


def _student(squared: Floats, variance: Floats | float, ndim: int) -> Floats:
    """log t(x) = log Γ((ν+n)/2) - log Γ(ν/2) - n/2 · log(νπσ²) - (ν+n)/2 · log(1 + |x|² / νσ²)"""
    scale = TAILS * variance
    constant = lgamma((TAILS + ndim) / 2) - lgamma(TAILS / 2) - ndim / 2 * log(pi)
    density: Floats = constant - ndim / 2 * np.log(scale) - (TAILS + ndim) / 2 * np.log1p(squared / scale)
    return density


def _squared_offset(nodes: Nodes, end: Ints, to_px: Floats, motion: Motion) -> Floats:
    offset = to_px - nodes.position_px.take(end, axis=0) - motion.persistence * nodes.velocity_px.take(end, axis=0)
    squared: Floats = np.einsum("ij,ij->i", offset, offset) / motion.diameter_px**2
    return squared
