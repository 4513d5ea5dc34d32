"""Grows tracklets by the links that are beyond doubt, so that the ILP sees only the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streamtrack.columns import Bools, Floats, Ints, renumber
from streamtrack.ellipses import hellinger
from streamtrack.linking.motion import Motion, median, shared_move, stage_jump
from streamtrack.linking.nodes import Nodes, index_points, nearest

CANDIDATES = 3
MATCH_DISTANCE = 0.8
SAFE_DISTANCE = 0.6
SAFE_LEAD = 0.3
SAFE_CHANGE = 0.25
"""Of log area and of log mass. A mother differs by more from either daughter."""
SISTER_DIAMETERS = 1.2
"""A newcomer this near to a cell may be its second daughter, so that cell's link is left to the ILP."""


@dataclass(frozen=True, eq=False)
class Matching:
    old: Ints
    new: Ints
    safe: Bools
    drift_px: Floats
    """The field's move since the old frame. It has been taken out of the new nodes' positions."""
    motion: Motion


def match(old: Nodes, new: Nodes, motion: Motion, reach_px: float) -> Matching:
    """Pair the nodes of two frames, both not empty, by Hungarian matching on Hellinger distance."""
    ticks, ndim = float(new.tick[0] - old.tick[0]), new.centre_px.shape[1]
    predicted = old.position_px + motion.persistence * old.velocity_px
    tree = index_points(predicted)
    position = new.position_px
    distance, index = nearest(tree, position, CANDIDATES)
    drift: Floats = np.zeros(ndim)
    if median(distance[:, 0]) > 0.3 * motion.diameter_px:
        jump = stage_jump(tree, position, motion.diameter_px)
        if jump is not None:
            drift = jump
            distance, index = nearest(tree, position - jump, CANDIDATES)
    drift = drift + shared_move(position - drift - predicted.take(index[:, 0], axis=0))
    position -= drift

    closest = np.sqrt(((position - predicted.take(index[:, 0], axis=0)) ** 2).sum(axis=1))
    motion = motion.with_steps(closest[closest < reach_px] / np.sqrt(ticks), ndim)
    j, rank = np.nonzero(distance < min(reach_px, (2 + 4 * motion.step * np.sqrt(ticks)) * motion.diameter_px))
    i = index[j, rank]
    # Without widening, the distance would reach 1 as soon as a cell moves its own width.
    blur = (motion.step * motion.diameter_px) ** 2 * ticks * np.eye(ndim)
    gap = hellinger(
        position.take(j, axis=0) - predicted.take(i, axis=0),
        old.covariance_px2.take(i, axis=0) + blur,
        new.covariance_px2.take(j, axis=0) + blur,
    )
    matched = hungarian(i, j, gap, len(old), len(new))
    lead = _lead(i, j, gap, matched, len(old), len(new))
    i, j, gap = i[matched], j[matched], gap[matched]

    area_change, mass_change = new.log_area[j] - old.log_area[i], new.log_mass[j] - old.log_mass[i]
    safe = (gap < SAFE_DISTANCE) & (lead > SAFE_LEAD) & (np.abs(area_change) < SAFE_CHANGE)
    safe &= ~(np.abs(mass_change) > SAFE_CHANGE)
    newcomer = closest < SISTER_DIAMETERS * motion.diameter_px
    newcomer[j] = False
    approached = np.zeros(len(old), bool)
    approached[index[newcomer, 0]] = True
    safe &= ~approached[i]

    velocity = (position.take(j, axis=0) - old.position_px.take(i, axis=0)) / ticks
    motion = motion.with_matches(old.velocity_px.take(i, axis=0), velocity, area_change, mass_change, len(old))
    new.velocity_px[j] = velocity
    return Matching(i, j, safe, drift, motion)


def grow(nodes: Nodes, new: Nodes, matching: Matching, offset: int) -> None:
    """Extend the chains by every match and the tracklets by the safe ones. `matching.old` counts from `offset`."""
    old, young = matching.old + offset, matching.new
    new.matched[young] = old
    new.usual_log_area[young] = 0.75 * nodes.usual_log_area[old] + 0.25 * new.log_area[young]
    new.fused[young] = 0.97 * nodes.fused[old]
    new.two_until[young] = nodes.two_until[old]
    successor = np.arange(len(nodes))
    successor[old] = young + len(nodes)
    nodes.latest[:] = successor[nodes.latest]
    # Across a blank frame nothing is safe: the old ends may have been judged false by now.
    safe = matching.safe & (nodes.frame[-1] + 1 == new.frame[0]) & ~nodes.dropped[old]
    old, young = old[safe], young[safe]
    nodes.continued[old] = True
    new.before[young], new.head[young] = old, nodes.head[old]
    new.doubt[young] += nodes.doubt[old]
    new.parent_id[young], new.track_start[young] = nodes.parent_id[old], nodes.track_start[old]


def hungarian(i: Ints, j: Ints, cost: Floats, olds: int, news: int, limit: float = MATCH_DISTANCE) -> Bools:
    """Which pairs, sorted by j, make the cheapest matching. Leaving a new node out costs `limit`."""
    matched = cost < limit
    rivals = np.bincount(i[matched], minlength=olds)[i] + np.bincount(j[matched], minlength=news)[j]
    contested = np.flatnonzero(matched & (rivals > 2))
    if len(contested):
        (rows, row), (columns, column) = renumber(j[contested]), renumber(i[contested])
        # Each row ends with a column of its own that means "unmatched". Adding 1 keeps a cost of 0 an edge.
        starts = np.zeros(len(rows) + 1, np.int32)
        starts[1:] = (np.bincount(row) + 1).cumsum()
        costs, targets = np.full(starts[-1], limit + 1), np.zeros(starts[-1], np.int32)
        place = np.arange(len(row)) + row
        costs[place], targets[place] = cost[contested] + 1, column
        targets[starts[1:] - 1] = np.arange(len(rows)) + len(columns)
        graph = csr_array((costs, targets, starts), (len(rows), len(rows) + len(columns)))
        matched[contested] = min_weight_full_bipartite_matching(graph)[1][row] == column
    return matched


def _lead(i: Ints, j: Ints, gap: Floats, matched: Bools, olds: int, news: int) -> Floats:
    """By how much each match beats its best rival. A rival with a good match of its own counts for less."""
    own_i, own_j = np.ones(olds), np.ones(news)
    own_i[i[matched]] = own_j[j[matched]] = gap[matched]
    ri, rj, rival = i[~matched], j[~matched], gap[~matched]
    best_i, best_j = np.ones(olds), np.ones(news)
    np.minimum.at(best_i, ri, rival + np.maximum(rival - own_j[rj], 0))
    np.minimum.at(best_j, rj, rival + np.maximum(rival - own_i[ri], 0))
    return np.minimum(best_i[i[matched]], best_j[j[matched]]) - gap[matched]
