"""Pairs the newest frame with the one before it, by Hungarian matching on Hellinger distance."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.ellipses import hellinger, squared_length
from streamtrack.linking.drift import find_drift
from streamtrack.linking.features import Block
from streamtrack.linking.hungarian import CANDIDATES, hungarian
from streamtrack.linking.learned import evidence
from streamtrack.linking.learned.flow import Neighbourhood
from streamtrack.linking.motion import median
from streamtrack.linking.nodes import OPEN_START, Nodes
from streamtrack.linking.window import Window

LEAST_COHERENCE = 0.25
"""Below this, the neighbours' moves shift the predictions too little to be worth a second matching."""
BAD_MATCH_DISTANCE = 0.45
FAR_DIAMETERS = 6.0
FEW_CELLS = 6
"""What so few cells share is as likely their own doing as the frame's."""


@dataclass(frozen=True, eq=False)
class Matching:
    """Matched nodes of the two frames, and the features that say how clear each match is."""

    old: Ints
    new: Ints
    evidence: Block


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Candidate pairs of an old and a new cell, which count from 0 in their frames, and those that were matched."""

    old: Ints
    new: Ints
    distance_px: Floats
    hellinger: Floats
    matched: Ints

    @classmethod
    def of(cls, old: Ints, new: Ints, outlines_px2: tuple[Floats, Floats], miss_px: Floats, reach_px: float) -> Self:
        distance_px = np.sqrt(squared_length(miss_px))
        cost = np.where(distance_px < reach_px, hellinger(miss_px, *outlines_px2), 1)
        return cls(old, new, distance_px, cost, where(hungarian(old, new, cost)))


def match(window: Window, old: Ints, new: Ints, neighbours: Neighbourhood, reach_px: float) -> Matching:
    """Pair the nodes of two frames. On the way, this finds the drift, the flow and the usual step."""
    nodes = window.nodes
    motion = window.motion
    ticks = float(nodes.tick[new[0]] - nodes.tick[old[0]])
    predicted_px = motion.predict(nodes, old, window.clock.tick)
    candidates = _take_out_drift(window, predicted_px, new)

    old_of_pair = candidates.ravel()
    new_of_pair = np.arange(len(new)).repeat(candidates.shape[1])
    blur_px2 = motion.blur_px2(ticks)
    outlines_px2 = nodes.covariances(old[old_of_pair]) + blur_px2, nodes.covariances(new[new_of_pair]) + blur_px2
    miss_px = nodes.positions(new[new_of_pair]) - predicted_px.take(old_of_pair, axis=0)
    pairs = _Pairs.of(old_of_pair, new_of_pair, outlines_px2, miss_px, reach_px)

    # Each cell is now also expected to follow its neighbours, by as much as their matches can be trusted.
    trust = _trust(nodes, old, new, pairs)
    surprise_px = np.zeros_like(predicted_px)
    surprise_px[old_of_pair[pairs.matched]] = miss_px.take(pairs.matched, axis=0)
    flow_px = neighbours.flow(trust[:, None] * surprise_px, trust)
    nodes.flow_px[old[0] : old[-1] + 1] = flow_px
    miss_px = miss_px - motion.coherence * flow_px.take(old_of_pair, axis=0)
    if motion.coherence > LEAST_COHERENCE:
        pairs = _Pairs.of(old_of_pair, new_of_pair, outlines_px2, miss_px, reach_px)

    closest_px = np.minimum.reduce(list(pairs.distance_px.reshape(candidates.shape).T))
    motion.learn_steps(closest_px[closest_px < reach_px], ticks)
    # Until a cell is linked, it is taken to move like the nearest one.
    nearest_move_px = nodes.velocity_px.take(old[candidates[:, 0]], axis=0) + flow_px.take(candidates[:, 0], axis=0)
    nodes.velocity_px[new[0] :] = nearest_move_px * max(motion.coherence, 0)

    matched_old = old_of_pair[pairs.matched]
    end = old[matched_old]
    start = new[new_of_pair[pairs.matched]]
    _record_shared_changes(nodes, old, end, start)
    miss_px = miss_px.take(pairs.matched, axis=0)
    features = Block.of(
        guess=9 - 12 * pairs.hellinger[pairs.matched],
        **evidence.change(nodes, end, start, miss_px, motion.diameter_px)._asdict(),
        miss_in_steps=motion.miss_in_steps(miss_px, ticks),
        ticks=np.full(len(end), math.log(ticks)),
        trust_nearby=neighbours.mean(trust)[matched_old],
        usual_trust=np.full(len(end), median(trust)),
        shrunken=nodes.usual_log_area[end] - nodes.log_area[end],
        had_no_past=nodes.beliefs[end, OPEN_START],
        **_rival_features(pairs, max(len(old), len(new)), motion.diameter_px),
    )
    return Matching(end, start, features)


def _take_out_drift(window: Window, predicted_px: Floats, new: Ints) -> Ints:
    """Move the new nodes back by what all cells have moved. Returns the nearest predictions of each."""
    seen_px = window.nodes.position_px[new[0] :]
    drift_px, candidates = find_drift(predicted_px, seen_px, CANDIDATES, window.motion, window.confirms_jump)
    window.drift_px = window.drift_px + drift_px
    window.motion.last_drift_px = drift_px
    seen_px -= drift_px
    return candidates


def _trust(nodes: Nodes, old: Ints, new: Ints, pairs: _Pairs) -> Floats:
    """For each old cell, from 0 to 1: how well its match fits in place and size."""
    matched_old = pairs.old[pairs.matched]
    matched_new = pairs.new[pairs.matched]
    growth = nodes.log_area[new[matched_new]] - nodes.log_area[old[matched_old]]
    trust = np.zeros(len(old))
    trust[matched_old] = (1 - pairs.hellinger[pairs.matched]) * np.exp(-4 * growth**2)
    return trust


def _record_shared_changes(nodes: Nodes, old: Ints, end: Ints, start: Ints) -> None:
    """Note with the old frame by how much its matched cells grow and brighten together."""
    weight = len(end) / (len(end) + FEW_CELLS)
    brightening = nodes.log_mass[start] - nodes.log_mass[end]
    nodes.shared_growth[old] = weight * median(nodes.log_area[start] - nodes.log_area[end])
    nodes.shared_brightening[old] = weight * median(brightening[np.isfinite(brightening)])


def _rival_features(pairs: _Pairs, most_cells: int, diameter_px: float) -> dict[str, Floats]:
    """For each match, how close the other cells come. Those that found no match are the most telling."""
    matched_old = pairs.old[pairs.matched]
    matched_new = pairs.new[pairs.matched]
    cost_of_old = np.ones(most_cells)
    cost_of_new = np.ones(most_cells)
    cost_of_old[matched_old] = cost_of_new[matched_new] = pairs.hellinger[pairs.matched]
    is_rival = np.ones(len(pairs.old), bool)
    is_rival[pairs.matched] = False
    distance = pairs.distance_px / diameter_px

    def least(cell_of_pair: Ints, values: Floats, counts: Bools, most: float) -> Floats:
        """For each cell, the least value among those of its pairs that count."""
        result = np.full(most_cells, float(most))
        counted = where(counts)
        np.minimum.at(result, cell_of_pair[counted], values[counted])
        return result

    def log_nearest(cell_of_pair: Ints, counts: Bools) -> Floats:
        return np.asarray(np.log(least(cell_of_pair, distance, counts, FAR_DIAMETERS) + 0.05))

    new_cost = cost_of_new[pairs.new]
    return {
        "other_new_gap": least(pairs.old, pairs.hellinger, is_rival, 1)[matched_old],
        "other_old_gap": least(pairs.new, pairs.hellinger, is_rival, 1)[matched_new],
        "other_new": log_nearest(pairs.old, is_rival)[matched_old],
        "other_old": log_nearest(pairs.new, is_rival)[matched_new],
        "badly_matched_new": log_nearest(pairs.old, is_rival & (new_cost > BAD_MATCH_DISTANCE))[matched_old],
        "unmatched_new": log_nearest(pairs.old, new_cost == 1)[matched_old],
        "unmatched_old": log_nearest(pairs.new, cost_of_old[pairs.old] == 1)[matched_new],
    }
