"""A first, plain opinion of each hypothesis, and the measurements behind it. The learned weights refine it.

Weights are logarithms of probabilities, or of densities per cell-sized volume; lengths are in diameters.
Place, size and mass count as independent and heavy-tailed, so that no one odd value decides.
"""

from math import lgamma, log, pi

import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.ellipses import determinant, mahalanobis_squared, squared_length
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import Nodes

# Per cell and frame.
MISS_RATE, DIVISION_RATE, LOSS_RATE, EXIT_RATE, MERGE_RATE, SPLIT_RATE = 0.02, 0.005, 0.003, 0.3, 0.02, 0.005
# Per frame and cell-sized volume.
APPEARANCE_DENSITY, ENTRY_DENSITY, FALSE_DENSITY = 1e-4, 0.02, 1e-3
ERROR_PERSISTENCE = 0.3
"""P(a false detection is there again in the next frame)."""
LOG_DENSITIES = np.log([[0.5], [0.4]])
"""Of the log area and the log mass of an unrelated cell, against which likeness is judged."""
TAILS = 3.0
"""The degrees of freedom of every Student's t."""
_STUDENT_CONSTANT = {n: lgamma((TAILS + n) / 2) - lgamma(TAILS / 2) - n / 2 * log(pi) for n in (1, 2, 3)}


def link(nodes: Nodes, end: Ints, start: Ints, motion: Motion, log_gap: Floats) -> tuple[Floats, list[Array]]:
    """Weight and evidence. `log_gap` is the log chance of the misses in between."""
    frames, ticks = nodes.frame[start] - nodes.frame[end], nodes.tick[start] - nodes.tick[end]
    log_area = nodes.log_area[end]
    area_change, mass_change = nodes.log_area[start] - log_area, nodes.log_mass[start] - nodes.log_mass[end]
    # A nucleus that shrinks is rounding up for mitosis, and moves further.
    shrunken = np.minimum(np.maximum(nodes.usual_log_area[end] - log_area - np.minimum(area_change, 0.0), 0.0), 1.0)
    # Some cells are restless, and a cell's last move says how much.
    velocity, per_px2 = nodes.velocity_px.take(end, axis=0), motion.diameter_px**-2
    restless = squared_length(velocity) * frames * (0.25 * per_px2)
    variance = (motion.step**2 + restless) * ticks + 0.25 * shrunken * shrunken
    predicted = nodes.position_px.take(end, axis=0) + motion.persistence * velocity
    squared = squared_length(nodes.position_px.take(start, axis=0) - predicted) * per_px2
    # The frame's edge cuts a different share off a cell each time.
    cut = np.minimum(nodes.edge_px[end], nodes.edge_px[start]) < 0.5 * motion.diameter_px
    spread = 0.05 * np.sqrt(ticks) + 0.4 * cut + np.array([[motion.area_change], [motion.mass_change]])
    alike = _likeness(np.array([area_change, mass_change]), spread)
    area, mass = alike[0], alike[1]
    weight = _student(squared, variance, velocity.shape[1]) + area + mass + log_gap
    lengths = np.sqrt(squared * frames / ticks), np.log1p(squared / variance)
    changes = area_change, mass_change, area_change - mass_change, area, mass
    return weight, [weight, log_gap, frames, *lengths, *changes, nodes.matched[start] == end]


def division(
    nodes: Nodes, end: Ints, first: Ints, second: Ints, motion: Motion, log_gap: Floats
) -> tuple[Floats, list[Array]]:
    family = np.array([end, first, second])
    frame, place = nodes.frame[family], nodes.position_px.take(family, axis=0)
    predicted = place[0] + motion.persistence * nodes.velocity_px.take(end, axis=0)
    moves, ndim = (place[1:] - predicted) / motion.diameter_px, place.shape[2]
    squared = 0.25 * squared_length(moves[0] + moves[1])
    wander = motion.step**2 * (nodes.tick[second] - nodes.tick[end])
    weight = _student(squared, wander + 0.25**2, ndim)

    # The daughters lie about 1.2 diameters apart. That is a density of log length, spread over all directions.
    apart = moves[0] - moves[1] + 1e-6
    length = np.sqrt(squared_length(apart))
    weight += _student(np.log(length / np.sqrt(1.2**2 + 2 * wander)) ** 2, 0.45**2, 1)
    weight -= ndim * np.log(np.maximum(length, 0.2))
    # They tend to part across the mother's long axis.
    shape = nodes.covariance_px2.take(end, axis=0)
    across = np.maximum(mahalanobis_squared(apart, shape) / length**2 * determinant(shape) ** (1 / ndim), 0.01)
    capped = np.minimum(across, 2.0)
    weight += np.log(0.3 + 0.7 * capped * np.sqrt(capped))

    # Together they keep the mother's area and mass, and they share both equally.
    sizes = np.array([nodes.log_area[family], nodes.log_mass[family]])
    one, other = sizes[:, 1] - sizes[:, 0], sizes[:, 2] - sizes[:, 0]
    kept, unequal = np.log(np.exp(one) + np.exp(other)), np.abs(one - other)
    spread = np.array([0.3, 0.15, 0.15 + motion.area_change, 0.12 + motion.mass_change]).reshape(2, 2, 1)
    weight += _likeness(np.array([kept, unequal]), spread).sum(axis=(0, 1))
    shrunken = np.minimum(np.maximum(nodes.usual_log_area[end] - sizes[0, 0], 0.0), 0.6)
    # What was lately two cells is likelier to part than to divide.
    weight += log(DIVISION_RATE / ((ndim - 1) * pi)) + 3 * shrunken - 10 * nodes.fused[end] + log_gap

    nearer = np.sqrt(np.minimum(squared_length(moves[0]), squared_length(moves[1])))
    places = np.sqrt(squared), nearer, nearer / length, length, np.log(across)
    measures = kept[0], unequal[0], kept[1], unequal[1]
    return weight, [weight, log_gap, frame[2] - frame[0], frame[2] - frame[1], *places, *measures]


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
    # The limit keeps exp from underflowing, which is slow.
    return np.exp(np.maximum(edge_px * edge_px / -((motion.diameter_px * (0.4 + 2 * motion.step)) ** 2), -80.0))


def _likeness(changes: Floats, spread: Floats) -> Floats:
    """Log odds that two values belong together; 0 where one is unknown. The last axis but one is area and mass."""
    squared = changes * changes
    odds: Floats = (_student(np.fmax(squared, 0.0), spread * spread, 1) - LOG_DENSITIES) * (squared == squared)
    return odds


def _student(squared: Floats, variance: Floats | float, ndim: int) -> Floats:
    """log t(x) = log Γ((ν+n)/2) - log Γ(ν/2) - n/2 · log(νπσ²) - (ν+n)/2 · log(1 + |x|² / νσ²)"""
    scale, constant = TAILS * variance, _STUDENT_CONSTANT[ndim]
    density: Floats = constant - ndim / 2 * np.log(scale) - (TAILS + ndim) / 2 * np.log1p(squared / scale)
    return density
