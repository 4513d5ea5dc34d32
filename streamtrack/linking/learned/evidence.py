"""Measures how well a link or a division fits. Lengths are in diameters, and most measures are logarithms."""

from typing import NamedTuple

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import determinant, mahalanobis_squared, squared_length
from streamtrack.linking.features import Block
from streamtrack.linking.habits import DIVISION_HABITS, LINK_HABITS, Typical
from streamtrack.linking.learned.overlap import NodeOverlaps
from streamtrack.linking.nodes import OPEN_END, Nodes
from streamtrack.linking.window import Window

FLOOR = 0.002
"""Added to a squared length before its logarithm is taken, since nothing follows from smaller ones."""


class Change(NamedTuple):
    """How a cell differs from one detection to the next. The movie's link habits are of these measures."""

    miss: Floats
    """From where it was expected."""
    area: Floats
    mass: Floats
    """Both beyond the change that the frame's cells share."""
    shape: Floats


class LinkMeasures(NamedTuple):
    """The evidence that a link keeps from when it was proposed."""

    guess: Floats
    miss: Floats
    area: Floats
    mass: Floats
    shape: Floats
    miss_in_steps: Floats
    miss_in_outline: Floats
    miss_of_full_flow: Floats
    """From where it would be if it had repeated its whole last move, and followed its neighbours all the way."""
    move: Floats
    move_in_image: Floats
    turn: Floats
    """The cosine of the angle between this move and the last."""
    end_covered: Floats
    start_covered: Floats
    frames: Ints
    ticks: Floats
    log_unseen: Floats
    end_open: Floats
    """The chance that nothing else follows the end."""


class DivisionMeasures(NamedTuple):
    """The evidence that a division keeps from when it was proposed. The movie's habits are of those after `guess`."""

    guess: Floats
    apart: Floats
    """Between the daughters."""
    area_kept: Floats
    unequal_area: Floats
    mass_kept: Floats
    along_mother: Floats
    """The mother's extent along the line through her daughters, against her mean extent."""
    along_smaller: Floats
    touching: Floats
    """The daughters' distance against the sum of their extents towards each other."""
    mother_size: Floats
    mother_shrunken: Floats
    miss: Floats
    """Of the daughters' centre of mass, from where the mother was expected."""
    miss_in_steps: Floats
    miss_in_outline: Floats
    larger_miss: Floats
    smaller_miss: Floats
    smaller_in_outline: Floats
    apart_in_mothers: Floats
    apart_in_steps: Floats
    along_larger: Floats
    unequal_mass: Floats
    union_shape: Floats
    larger_shape: Floats
    sisters_shape: Floats
    mother_covered: Floats
    larger_covered: Floats
    smaller_covered: Floats
    frames: Ints
    frames_apart: Ints
    log_unseen: Floats
    end_open: Floats


def log_length(vectors_px: Floats, diameter_px: float) -> Floats:
    """Return the logarithm of each row's length in diameters."""
    return 0.5 * np.log(squared_length(vectors_px) / diameter_px**2 + FLOOR)


def shape_difference(a: Floats, b: Floats) -> Floats:
    """Say how unlike two covariances are in form and orientation, whatever their sizes: 0 if alike.

    √log |(Â + B̂) / 2|,  where Â and B̂ are A and B scaled to a determinant of 1
    """
    exponent = -1 / a.shape[-1]
    a_weight = 0.5 * determinant(a) ** exponent
    b_weight = 0.5 * determinant(b) ** exponent
    mean = a * a_weight[:, None, None] + b * b_weight[:, None, None]
    return np.sqrt(np.log(np.maximum(determinant(mean), 1 + 1e-6)))


def cosine(a_px: Floats, b_px: Floats, diameter_px: float) -> Floats:
    """Return the cosine of the angle between the rows of two arrays. It fades to 0 for very short ones."""
    lengths_px2 = np.sqrt(squared_length(a_px) * squared_length(b_px)) + FLOOR * diameter_px**2
    cosines: Floats = np.einsum("ij,ij->i", a_px, b_px) / lengths_px2
    return cosines


def change(nodes: Nodes, end: Ints, start: Ints, miss_px: Floats, diameter_px: float) -> Change:
    """Measure how each start differs from its end. `miss_px` is its offset from where the cell was expected."""
    return Change(
        miss=log_length(miss_px, diameter_px),
        area=nodes.log_area[start] - nodes.log_area[end] - nodes.shared_growth[end],
        mass=nodes.log_mass[start] - nodes.log_mass[end] - nodes.shared_brightening[end],
        shape=shape_difference(nodes.covariances(end), nodes.covariances(start)),
    )


def measure_links(window: Window, end: Ints, start: Ints, overlaps: NodeOverlaps) -> Block:
    """Measure the evidence for links to the newest frame."""
    nodes = window.nodes
    motion = window.motion
    diameter_px = motion.diameter_px
    ticks = window.clock.tick - nodes.tick[end]
    frames = window.clock.newest - nodes.frame[end]
    arrival_px = nodes.positions(start)
    move_px = arrival_px - nodes.positions(end)
    miss_px = arrival_px - motion.predict(nodes, end, window.clock.tick)
    full_flow_px = frames[:, None] * nodes.velocity_px.take(end, axis=0) + nodes.flow_px.take(end, axis=0)
    changed = change(nodes, end, start, miss_px, diameter_px)
    miss_in_steps = motion.miss_in_steps(miss_px, ticks)
    shared_px = overlaps.between(end, start)
    measures = LinkMeasures(
        guess=9 - 1.5 * miss_in_steps - 3 * np.abs(changed.area) - 2 * frames,
        **changed._asdict(),
        miss_in_steps=miss_in_steps,
        miss_in_outline=np.log1p(mahalanobis_squared(miss_px, nodes.covariances(end))),
        miss_of_full_flow=log_length(move_px - full_flow_px, diameter_px),
        move=log_length(move_px, diameter_px),
        move_in_image=log_length(nodes.centres(start) - nodes.centres(end), diameter_px),
        turn=cosine(move_px, nodes.move_px.take(end, axis=0), diameter_px),
        end_covered=shared_px * np.exp(-nodes.log_area[end]),
        start_covered=shared_px * np.exp(-nodes.log_area[start]),
        frames=frames,
        ticks=np.log(ticks),
        log_unseen=window.clock.log_unseen - nodes.log_unseen[end],
        end_open=nodes.beliefs[end, OPEN_END],
    )
    return Block.of(**measures._asdict())


def by_size(nodes: Nodes, mother: Ints, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Return the larger of each pair of daughters, and the smaller. Of equals, the one nearer the mother is larger."""
    lead = nodes.log_area[first] - nodes.log_area[second]
    first_is_larger = lead > 0
    are_equal = np.abs(lead) <= 1e-6
    if are_equal.any():
        mother_px = nodes.positions(mother)
        first_distance_px2 = squared_length(nodes.positions(first) - mother_px)
        second_distance_px2 = squared_length(nodes.positions(second) - mother_px)
        first_is_larger = np.where(are_equal, first_distance_px2 < second_distance_px2, first_is_larger)
    return np.where(first_is_larger, first, second), np.where(first_is_larger, second, first)


def measure_divisions(window: Window, mother: Ints, larger: Ints, smaller: Ints, overlaps: NodeOverlaps) -> Block:
    """Measure the evidence for divisions of which at least one daughter is in the newest frame."""
    nodes = window.nodes
    motion = window.motion
    diameter_px = motion.diameter_px
    first = np.minimum(larger, smaller)  # the daughter that was seen first
    family = np.array([mother, larger, smaller])
    log_areas = nodes.log_area[family]
    outlines_px2 = nodes.covariances(family)
    mother_area, larger_area, smaller_area = log_areas
    mother_mass, larger_mass, smaller_mass = nodes.log_mass[family]
    mother_px2, larger_px2, smaller_px2 = outlines_px2

    expected_px = motion.predict(nodes, mother, nodes.tick[first])
    larger_miss_px = nodes.positions(larger) - expected_px
    smaller_miss_px = nodes.positions(smaller) - expected_px
    miss_px = nodes.centre_of_mass(larger, smaller) - expected_px
    miss_in_steps = motion.miss_in_steps(miss_px, window.clock.tick - nodes.tick[mother])

    # Each cell's extent along the line through the daughters
    apart_px = smaller_miss_px - larger_miss_px
    apart = log_length(apart_px, diameter_px)
    axis = apart_px / (np.exp(apart) * diameter_px)[:, None]
    variances_px2 = np.einsum("kni,ni->kn", np.einsum("knij,nj->kni", outlines_px2, axis), axis)
    variances_px2 += 1e-3 * diameter_px**2
    along_mother, along_larger, along_smaller = np.log(variances_px2) - 2 / window.ndim * log_areas
    daughters_extent_px = np.sqrt(variances_px2[1]) + np.sqrt(variances_px2[2])

    area_kept = np.logaddexp(larger_area, smaller_area) - mother_area - nodes.shared_growth[mother]
    mass_share = np.exp(larger_mass - mother_mass) + np.exp(smaller_mass - mother_mass)
    mother_size = mother_area - window.ndim * np.log(diameter_px)
    larger_shared_px = overlaps.between(mother, larger)
    smaller_shared_px = overlaps.between(mother, smaller)
    measures = DivisionMeasures(
        guess=8 - 1.5 * miss_in_steps - 3 * np.abs(area_kept) - 2 * np.abs(apart),
        apart=apart,
        area_kept=area_kept,
        unequal_area=larger_area - smaller_area,
        mass_kept=np.log(mass_share) - nodes.shared_brightening[mother],
        along_mother=along_mother,
        along_smaller=along_smaller,
        touching=apart - np.log(daughters_extent_px / diameter_px),
        mother_size=mother_size,
        mother_shrunken=nodes.usual_log_area[mother] - mother_area,
        miss=log_length(miss_px, diameter_px),
        miss_in_steps=miss_in_steps,
        miss_in_outline=np.log1p(mahalanobis_squared(miss_px, mother_px2)),
        larger_miss=log_length(larger_miss_px, diameter_px),
        smaller_miss=log_length(smaller_miss_px, diameter_px),
        smaller_in_outline=np.log1p(mahalanobis_squared(smaller_miss_px, mother_px2)),
        apart_in_mothers=apart - mother_size / window.ndim,
        apart_in_steps=motion.miss_in_steps(apart_px, 1.0),
        along_larger=along_larger,
        unequal_mass=larger_mass - smaller_mass,
        union_shape=shape_difference(mother_px2, nodes.union(larger, smaller)[1]),
        larger_shape=shape_difference(mother_px2, larger_px2),
        sisters_shape=shape_difference(larger_px2, smaller_px2),
        mother_covered=(larger_shared_px + smaller_shared_px) * np.exp(-mother_area),
        larger_covered=larger_shared_px * np.exp(-larger_area),
        smaller_covered=smaller_shared_px * np.exp(-smaller_area),
        frames=nodes.frame[first] - nodes.frame[mother],
        frames_apart=window.clock.newest - nodes.frame[first],
        log_unseen=window.clock.log_unseen - nodes.log_unseen[mother],
        end_open=nodes.beliefs[mother, OPEN_END],
    )
    return Block.of(**measures._asdict())


def link_surprise(window: Window, evidence: Block) -> Block:
    """Say how unusual these links are for this movie."""
    return _surprise(window.link_habits, evidence, LINK_HABITS)


def division_surprise(window: Window, evidence: Block) -> Block:
    """Say how unusual these divisions are for this movie."""
    return _surprise(window.division_habits, evidence, DIVISION_HABITS)


def _surprise(habits: Typical, evidence: Block, count: int) -> Block:
    compared = slice(1, 1 + count)
    return Block(evidence.names[compared], habits.surprise(evidence.values[compared]))
