"""Measures how well a link or a division fits. Lengths are in diameters, and most measures are logarithms."""

from typing import NamedTuple

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import determinant, mahalanobis_squared, squared_length
from streamtrack.linking.features import Block
from streamtrack.linking.habits import Typical
from streamtrack.linking.nodes import OPEN_END, Nodes
from streamtrack.linking.overlap import Overlaps
from streamtrack.linking.window import DIVISION_HABITS, LINK_HABITS, Window

FLOOR = 0.002
"""Added to a squared length before its logarithm is taken, since nothing follows from smaller ones."""


class Change(NamedTuple):
    """How a cell differs from one sighting to the next. The movie's link habits are of these measures."""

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
    """Of each row, in diameters."""
    return 0.5 * np.log(squared_length(vectors_px) / diameter_px**2 + FLOOR)


def shape_difference(a: Floats, b: Floats) -> Floats:
    """How unlike two covariances are in form and orientation, whatever their sizes: 0 if alike."""
    root = -1 / a.shape[-1]
    mean = a * (0.5 * determinant(a) ** root)[:, None, None] + b * (0.5 * determinant(b) ** root)[:, None, None]
    return np.sqrt(np.log(np.maximum(determinant(mean), 1 + 1e-6)))


def cosine(a_px: Floats, b_px: Floats, diameter_px: float) -> Floats:
    """Of the angle between the rows of two arrays. It fades to 0 for very short ones."""
    lengths = np.sqrt(squared_length(a_px) * squared_length(b_px)) + FLOOR * diameter_px**2
    cosines: Floats = np.einsum("ij,ij->i", a_px, b_px) / lengths
    return cosines


def change(nodes: Nodes, end: Ints, start: Ints, miss_px: Floats, diameter_px: float) -> Change:
    """From each end to its start."""
    return Change(
        miss=log_length(miss_px, diameter_px),
        area=nodes.log_area[start] - nodes.log_area[end] - nodes.shared_growth[end],
        mass=nodes.log_mass[start] - nodes.log_mass[end] - nodes.shared_brightening[end],
        shape=shape_difference(nodes.covariance_px2.take(end, axis=0), nodes.covariance_px2.take(start, axis=0)),
    )


def measure_links(window: Window, end: Ints, start: Ints, overlaps: Overlaps) -> Block:
    """The evidence for links to the newest frame."""
    nodes, motion, diameter_px = window.nodes, window.motion, window.motion.diameter_px
    ticks = window.clock.tick - nodes.tick[end]
    frames = window.clock.newest - nodes.frame[end]
    place_px = nodes.position_px.take(start, axis=0)
    move_px = place_px - nodes.position_px.take(end, axis=0)
    miss_px = place_px - motion.predict(nodes, end, window.clock.tick)
    full_flow_px = frames[:, None] * nodes.velocity_px.take(end, axis=0) + nodes.flow_px.take(end, axis=0)
    changed = change(nodes, end, start, miss_px, diameter_px)
    miss_in_steps = np.log1p(motion.miss_squared(miss_px, ticks))
    shared = overlaps.between(end, start) * window.voxel_depth
    measures = LinkMeasures(
        guess=9 - 1.5 * miss_in_steps - 3 * np.abs(changed.area) - 2 * frames,
        **changed._asdict(),
        miss_in_steps=miss_in_steps,
        miss_in_outline=np.log1p(mahalanobis_squared(miss_px, nodes.covariance_px2.take(end, axis=0))),
        miss_of_full_flow=log_length(move_px - full_flow_px, diameter_px),
        move=log_length(move_px, diameter_px),
        move_in_image=log_length(nodes.centre_px.take(start, axis=0) - nodes.centre_px.take(end, axis=0), diameter_px),
        turn=cosine(move_px, nodes.move_px.take(end, axis=0), diameter_px),
        end_covered=shared * np.exp(-nodes.log_area[end]),
        start_covered=shared * np.exp(-nodes.log_area[start]),
        frames=frames,
        ticks=np.log(ticks),
        log_unseen=window.clock.log_unseen - nodes.log_unseen[end],
        end_open=nodes.beliefs[end, OPEN_END],
    )
    return Block.of(**measures._asdict())


def by_size(nodes: Nodes, mother: Ints, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The larger of each pair of daughters, and the smaller. Of equals, the one nearer the mother is the larger."""
    place_px = nodes.position_px.take(mother, axis=0)
    distance = [squared_length(nodes.position_px.take(daughter, axis=0) - place_px) for daughter in (first, second)]
    lead = nodes.log_area[first] - nodes.log_area[second]
    first_is_larger = np.where(np.abs(lead) > 1e-6, lead > 0, distance[0] < distance[1])
    larger = np.where(first_is_larger, first, second)
    return larger, first + second - larger


def measure_divisions(window: Window, mother: Ints, first: Ints, second: Ints, overlaps: Overlaps) -> Block:
    """The evidence for divisions whose `second` daughter is in the newest frame."""
    nodes, motion, diameter_px = window.nodes, window.motion, window.motion.diameter_px
    ndim = len(window.drift_px)
    larger, smaller = by_size(nodes, mother, first, second)
    family = np.array([mother, larger, smaller])
    area, mass, outline = nodes.log_area[family], nodes.log_mass[family], nodes.covariance_px2.take(family, axis=0)
    expected_px = motion.predict(nodes, mother, nodes.tick[first])
    larger_px = nodes.position_px.take(larger, axis=0) - expected_px
    smaller_px = nodes.position_px.take(smaller, axis=0) - expected_px
    apart_px = smaller_px - larger_px
    smaller_share = 1 / (1 + np.exp(area[1] - area[2]))
    miss_px = larger_px + smaller_share[:, None] * apart_px
    miss_in_steps = np.log1p(motion.miss_squared(miss_px, window.clock.tick - nodes.tick[mother]))

    apart = log_length(apart_px, diameter_px)
    axis = apart_px / (np.exp(apart) * diameter_px)[:, None]
    extent_px2 = np.einsum("kni,ni->kn", np.einsum("knij,nj->kni", outline, axis), axis) + 1e-3 * diameter_px**2
    along = np.log(extent_px2) - 2 / ndim * area
    area_kept = np.logaddexp(area[1], area[2]) - area[0] - nodes.shared_growth[mother]
    mother_size = area[0] - ndim * np.log(diameter_px)
    larger_shared = overlaps.between(mother, larger) * window.voxel_depth
    smaller_shared = overlaps.between(mother, smaller) * window.voxel_depth
    measures = DivisionMeasures(
        guess=8 - 1.5 * miss_in_steps - 3 * np.abs(area_kept) - 2 * np.abs(apart),
        apart=apart,
        area_kept=area_kept,
        unequal_area=area[1] - area[2],
        mass_kept=np.log(np.exp(mass[1] - mass[0]) + np.exp(mass[2] - mass[0])) - nodes.shared_brightening[mother],
        along_mother=along[0],
        along_smaller=along[2],
        touching=apart - np.log((np.sqrt(extent_px2[1]) + np.sqrt(extent_px2[2])) / diameter_px),
        mother_size=mother_size,
        mother_shrunken=nodes.usual_log_area[mother] - area[0],
        miss=log_length(miss_px, diameter_px),
        miss_in_steps=miss_in_steps,
        miss_in_outline=np.log1p(mahalanobis_squared(miss_px, outline[0])),
        larger_miss=log_length(larger_px, diameter_px),
        smaller_miss=log_length(smaller_px, diameter_px),
        smaller_in_outline=np.log1p(mahalanobis_squared(smaller_px, outline[0])),
        apart_in_mothers=apart - mother_size / ndim,
        apart_in_steps=np.log1p(motion.miss_squared(apart_px, 1.0)),
        along_larger=along[1],
        unequal_mass=mass[1] - mass[2],
        union_shape=shape_difference(outline[0], nodes.union(larger, smaller)[1]),
        larger_shape=shape_difference(outline[0], outline[1]),
        sisters_shape=shape_difference(outline[1], outline[2]),
        mother_covered=(larger_shared + smaller_shared) * np.exp(-area[0]),
        larger_covered=larger_shared * np.exp(-area[1]),
        smaller_covered=smaller_shared * np.exp(-area[2]),
        frames=nodes.frame[first] - nodes.frame[mother],
        frames_apart=nodes.frame[second] - nodes.frame[first],
        log_unseen=window.clock.log_unseen - nodes.log_unseen[mother],
        end_open=nodes.beliefs[mother, OPEN_END],
    )
    return Block.of(**measures._asdict())


def link_surprise(window: Window, evidence: Block) -> Block:
    """How unusual these links are for this movie."""
    return _surprise(window.link_habits, evidence, LINK_HABITS)


def division_surprise(window: Window, evidence: Block) -> Block:
    """How unusual these divisions are for this movie."""
    return _surprise(window.division_habits, evidence, DIVISION_HABITS)


def _surprise(habits: Typical, evidence: Block, count: int) -> Block:
    compared = slice(1, 1 + count)
    return Block(evidence.names[compared], habits.surprise(evidence.values[compared]))
