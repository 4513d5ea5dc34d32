"""Grows tracklets by the links that are beyond doubt, so that the ILP sees only the rest."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streamtrack.columns import Bools, Floats, Ints, renumber, where
from streamtrack.ellipses import hellinger, squared_length
from streamtrack.linking.jumps import JumpCheck
from streamtrack.linking.motion import Motion, median, shared_move, stage_jump
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.packing import settle_easy
from streamtrack.updates import LEAST_JUMP_DIAMETERS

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


def match(old: Nodes, new: Nodes, motion: Motion, reach_px: float, confirms_jump: JumpCheck | None) -> Matching:
    """Pair two frames, neither empty, by Hungarian matching on Hellinger distance, and learn the motion."""
    ticks, ndim = float(new.tick[0] - old.tick[0]), new.centre_px.shape[1]
    predicted = old.position_px + motion.persistence * old.velocity_px
    position = new.position_px
    distance, index = nearest(predicted, position, CANDIDATES)
    drift: Floats = np.zeros(ndim)
    if median(distance[:, 0]) > 0.3 * motion.diameter_px:
        jump = stage_jump(predicted, position, distance[:, 0], motion.diameter_px)
        if jump is not None and _is_credible(jump, motion, confirms_jump):
            drift = jump
            position -= jump
            distance, index = nearest(predicted, position, CANDIDATES)
    closest = distance[:, 0]
    offset = position - predicted.take(index[:, 0], axis=0)
    if (move := shared_move(offset)) is not None and _is_credible(drift + move, motion, confirms_jump):
        drift, closest = drift + move, np.sqrt(squared_length(offset - move))
        position -= move

    motion.learn_steps(closest[closest < reach_px], ticks, ndim)
    near = where(distance.ravel() < min(reach_px, (2 + 4 * motion.step * math.sqrt(ticks)) * motion.diameter_px))
    i, j, blur = index.take(near), near // index.shape[1], motion.blur_px2(ticks, ndim)
    gap = hellinger(
        position.take(j, axis=0) - predicted.take(i, axis=0),
        (old.covariance_px2 + blur).take(i, axis=0),
        (new.covariance_px2 + blur).take(j, axis=0),
    )
    matched = hungarian(i, j, gap)
    pairs, others = where(matched), where(~matched & (gap < SAFE_DISTANCE + SAFE_LEAD))
    rivals = i[others], j[others], gap[others]
    i, j, gap = i[pairs], j[pairs], gap[pairs]
    lead = _lead((i, j, gap), rivals, len(old), len(new))

    area_change, mass_change = np.abs(new.log_area[j] - old.log_area[i]), np.abs(new.log_mass[j] - old.log_mass[i])
    safe = (gap < SAFE_DISTANCE) & (lead > SAFE_LEAD) & (np.fmax(area_change, mass_change) < SAFE_CHANGE)
    newcomer = closest < SISTER_DIAMETERS * motion.diameter_px
    newcomer[j] = False
    approached = np.zeros(len(old), bool)
    approached[index[:, 0][newcomer]] = True
    safe &= ~approached[i]

    velocity = (position.take(j, axis=0) - old.position_px.take(i, axis=0)) / ticks
    motion.learn_matches(old.velocity_px.take(i, axis=0), velocity, area_change, mass_change, len(old))
    for axis in range(ndim):  # whole rows are several times slower to scatter
        new.velocity_px[:, axis][j] = velocity[:, axis]
    return Matching(i, j, safe, drift)


def _is_credible(move_px: Floats, motion: Motion, confirms_jump: JumpCheck | None) -> bool:
    """A few cells can suggest a long move of the field by chance. So images, if there are any, have to show it."""
    is_short = move_px.dot(move_px) <= (LEAST_JUMP_DIAMETERS * motion.diameter_px) ** 2
    return is_short or confirms_jump is None or confirms_jump(move_px)


def grow(nodes: Nodes, matching: Matching, first_old: int, first_new: int) -> None:
    """Extend the chains by every match and the tracklets by the safe ones."""
    old, young = matching.old + first_old, matching.new + first_new
    nodes.matched[young] = old
    nodes.usual_log_area[young] = 0.75 * nodes.usual_log_area[old] + 0.25 * nodes.log_area[young]
    nodes.fused[young] = 0.97 * nodes.fused[old]
    nodes.two_until[young] = nodes.two_until[old]
    nodes.latest[old] = young
    nodes.latest[:first_old] = nodes.latest[nodes.latest[:first_old]]
    # Across a blank frame nothing is safe: the old ends may have been judged false by now.
    if nodes.frame[first_old] + 1 == nodes.frame[first_new]:
        safe = where(matching.safe & ~nodes.dropped[old])
        old, young = old[safe], young[safe]
        nodes.continued[old] = True
        nodes.before[young], nodes.head[young] = old, nodes.head[old]
        nodes.doubt[young] += nodes.doubt[old]
        nodes.parent_id[young], nodes.track_start[young] = nodes.parent_id[old], nodes.track_start[old]


def hungarian(i: Ints, j: Ints, cost: Floats, limit: float = MATCH_DISTANCE) -> Bools:
    """Which pairs, sorted by j, make the cheapest matching. Leaving a new node out costs `limit`."""
    pair = where(cost < limit)
    slot = np.concatenate([2 * i[pair] + 1, 2 * j[pair]])
    matched, user, _ = settle_easy(limit - cost, np.concatenate([pair, pair]), slot)
    if len(user):
        contested = renumber(user)[0]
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


def _lead(matches: tuple[Ints, Ints, Floats], rivals: tuple[Ints, Ints, Floats], olds: int, news: int) -> Floats:
    """By how much each match beats its best rival. A rival with a good match of its own counts for less."""
    (i, j, gap), (ri, rj, rival) = matches, rivals
    if not len(rival):
        return 1 - gap
    own_i, own_j = np.ones(olds), np.ones(news)
    best_i, best_j = own_i.copy(), own_j.copy()
    own_i[i] = own_j[j] = gap
    twice = rival + rival
    np.minimum.at(best_i, ri, np.maximum(twice - own_j[rj], rival))
    np.minimum.at(best_j, rj, np.maximum(twice - own_i[ri], rival))
    lead: Floats = np.minimum(best_i[i], best_j[j]) - gap
    return lead
