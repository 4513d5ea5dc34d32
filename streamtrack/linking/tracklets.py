"""Grows tracklets by the links that are beyond doubt, so that the ILP sees only the rest."""

import math
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.ellipses import hellinger, squared_length
from streamtrack.linking import evidence
from streamtrack.linking.drift import find_drift
from streamtrack.linking.features import Block
from streamtrack.linking.flow import Neighbourhood
from streamtrack.linking.hungarian import hungarian
from streamtrack.linking.motion import median
from streamtrack.linking.nodes import OPEN_END, OPEN_START, Nodes
from streamtrack.linking.window import Window

CANDIDATES = 3
LEAST_COHERENCE = 0.25
"""Below this, the neighbours' moves shift the predictions too little to be worth a second matching."""
FAR_DIAMETERS = 6.0
FEW_CELLS = 6
"""What so few cells share is as likely their own doing as the frame's."""


@dataclass(frozen=True, eq=False)
class Matching:
    """A Hungarian matching of the newest frame with the one before it, as nodes, and how clear each match is."""

    old: Ints
    new: Ints
    evidence: Block


def match(window: Window, olds: Ints, news: Ints, neighbours: Neighbourhood, reach_px: float) -> Matching:
    """Pair two frames by Hungarian matching on Hellinger distance. This also finds the drift, the flow and the step."""
    nodes, motion = window.nodes, window.motion
    old, new = nodes[olds[0] : olds[-1] + 1], nodes[news[0] :]
    ticks = float(new.tick[0] - old.tick[0])
    unaided_px = motion.predict(nodes, olds, window.clock.tick)
    drift_px, index = find_drift(unaided_px, new.position_px, CANDIDATES, motion, window.confirms_jump)
    window.drift_px = window.drift_px + drift_px
    motion.last_drift_px = drift_px
    new.position_px[:] -= drift_px

    i, j = index.ravel(), np.arange(len(new)).repeat(index.shape[1])
    seen_px = new.position_px.take(j, axis=0)
    blur = motion.blur_px2(ticks)
    outlines = (old.covariance_px2 + blur).take(i, axis=0), (new.covariance_px2 + blur).take(j, axis=0)

    def match_with(miss_px: Floats) -> tuple[Floats, Floats, Ints]:
        distance_px = np.sqrt(squared_length(miss_px))
        gap = np.where(distance_px < reach_px, hellinger(miss_px, *outlines), 1)
        return distance_px, gap, where(hungarian(i, j, gap))

    miss_px = seen_px - unaided_px.take(i, axis=0)
    distance_px, gap, pairs = match_with(miss_px)
    trust = np.zeros(len(old))
    trust[i[pairs]] = (1 - gap[pairs]) * np.exp(-4 * (new.log_area[j[pairs]] - old.log_area[i[pairs]]) ** 2)
    surprise_px = np.zeros_like(unaided_px)
    surprise_px[i[pairs]] = miss_px.take(pairs, axis=0)
    old.flow_px[:] = neighbours.flow(trust[:, None] * surprise_px, trust)
    miss_px -= motion.coherence * old.flow_px.take(i, axis=0)
    if motion.coherence > LEAST_COHERENCE:
        distance_px, gap, pairs = match_with(miss_px)

    closest_px = distance_px.reshape(index.shape).min(axis=1)
    motion.learn_steps(closest_px[closest_px < reach_px], ticks)
    # Until a cell is linked, it is taken to move like the nearest one.
    new.velocity_px[:] = (old.velocity_px + old.flow_px).take(index[:, 0], axis=0) * max(motion.coherence, 0)

    end, start = olds[i[pairs]], news[j[pairs]]
    sureness = len(pairs) / (len(pairs) + FEW_CELLS)
    old.shared_growth[:] = sureness * median(nodes.log_area[start] - nodes.log_area[end])
    brightening = nodes.log_mass[start] - nodes.log_mass[end]
    old.shared_brightening[:] = sureness * median(brightening[np.isfinite(brightening)])
    miss_px = miss_px.take(pairs, axis=0)
    candidates = _Candidates(i, j, gap, distance_px / motion.diameter_px, pairs, len(old), len(new))
    described = Block.of(
        guess=9 - 12 * gap[pairs],
        **evidence.change(nodes, end, start, miss_px, motion.diameter_px)._asdict(),
        miss_in_steps=np.log1p(motion.miss_squared(miss_px, ticks)),
        ticks=np.full(len(pairs), math.log(ticks)),
        trust_nearby=neighbours.mean(trust)[i[pairs]],
        usual_trust=np.full(len(pairs), median(trust)),
        shrunken=nodes.usual_log_area[end] - nodes.log_area[end],
        had_no_past=nodes.beliefs[end, OPEN_START],
        **candidates.rivals(),
    )
    return Matching(end, start, described)


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The pairs (i, j) of an old and a new cell that the matching chose from, and which of them it chose."""

    i: Ints
    j: Ints
    gap: Floats
    distance: Floats
    chosen: Ints
    olds: int
    news: int

    def rivals(self) -> dict[str, Floats]:
        """For each match, how close the other cells come. Those that found no match are the most telling."""
        i, j = self.i[self.chosen], self.j[self.chosen]
        old_gap, new_gap = np.ones(self.olds), np.ones(self.news)
        old_gap[i] = new_gap[j] = self.gap[self.chosen]
        others = np.ones(len(self.i), bool)
        others[self.chosen] = False
        return {
            "other_new_gap": self._least(self.i, self.gap, others, 1)[i],
            "other_old_gap": self._least(self.j, self.gap, others, 1)[j],
            "other_new": self._nearest(self.i, others)[i],
            "other_old": self._nearest(self.j, others)[j],
            "badly_matched_new": self._nearest(self.i, others & (new_gap[self.j] > 0.45))[i],
            "unmatched_new": self._nearest(self.i, new_gap[self.j] == 1)[i],
            "unmatched_old": self._nearest(self.j, old_gap[self.i] == 1)[j],
        }

    def _nearest(self, cell: Ints, among: Bools) -> Floats:
        return np.asarray(np.log(self._least(cell, self.distance, among, FAR_DIAMETERS) + 0.05))

    def _least(self, cell: Ints, values: Floats, among: Bools, most: float) -> Floats:
        least = np.full(max(self.olds, self.news), float(most))
        pairs = where(among)
        np.minimum.at(least, cell[pairs], values[pairs])
        return least


def grow(nodes: Nodes, old: Ints, new: Ints) -> Bools:
    """Make these links part of tracklets, where they may be. Returns which were."""
    # Across a blank frame nothing is safe: the old ends may have been judged false by now.
    allowed: Bools = (nodes.frame[old] + 1 == nodes.frame[new]) & ~nodes.dropped[old]
    old, new = old[allowed], new[allowed]
    nodes.continued[old] = True
    nodes.before[new] = old
    nodes.head[new] = nodes.head[old]
    nodes.parent_id[new] = nodes.parent_id[old]
    nodes.track_start[new] = nodes.track_start[old]
    nodes.beliefs[old, OPEN_END] = 0
    nodes.beliefs[new, OPEN_START] = 0
    return allowed
