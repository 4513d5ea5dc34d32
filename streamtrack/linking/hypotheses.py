"""Proposes what may have happened at the loose ends of tracklets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Bools, Columns, Floats, Ints, ranks_within
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.weights import Weights

ENDS_PER_START = 6
STARTS_PER_MOTHER = 5
"""Together these keep the hypotheses in proportion to the cells, however far a cell may move."""
MAX_REGRET = 12.0
"""A link is not proposed if its end and its start both have better ones, by this much in sum."""


@dataclass(frozen=True, eq=False)
class Joins(Columns):
    """Links, with or without a gap, and divisions. `end`, `first` and `second` index the window's nodes."""

    end: Ints
    first: Ints
    second: Ints
    """The other daughter, never seen earlier than the first; NONE for a link."""
    weight: Floats
    event_id: Ints
    """Of a division that stands announced; else 0."""

    @classmethod
    def of(cls, end: Ints, first: Ints, second: Ints, weight: Floats) -> Self:
        return cls(end, first, second, weight, np.zeros(len(end), np.int64))

    @classmethod
    def none(cls) -> Self:
        index = np.zeros(0, np.int64)
        return cls.of(index, index, index, np.zeros(0))

    def shifted(self, by: int) -> Self:
        second = np.maximum(self.second - by, NONE)
        return type(self)(self.end - by, self.first - by, second, self.weight, self.event_id)


@dataclass(frozen=True)
class Proposer:
    """Makes the joins that reach the newest frame."""

    nodes: Nodes
    motion: Motion
    weights: Weights
    log_unseen: float
    """The running sum as it stood before the newest frame."""
    max_step_diameters: float

    def extend(self, joins: Joins, ends: Ints, starts: Ints) -> Joins:
        """`joins`, and the new ones from these loose ends to these starts."""
        if not len(ends) or not len(starts):
            return joins
        new = self._links(ends, starts)
        reached = np.zeros(len(self.nodes), bool)
        reached[new.end] = True
        links = Joins.concat([joins[reached[joins.end] & (joins.second == NONE)], new])
        return Joins.concat([joins, new[self._worthwhile(new, links)], self._divisions(links, int(starts[0]))])

    def _links(self, ends: Ints, starts: Ints) -> Joins:
        nodes, diameter = self.nodes, self.motion.diameter_px
        frames = nodes.frame[starts[0]] - nodes.frame[ends]
        # An older end is set back along one more axis, so that it cannot crowd out the recent ones.
        setback = (frames - 1)[:, None] * 0.6 * diameter
        tree = cKDTree(np.hstack([nodes.position_px.take(ends, axis=0), setback]), balanced_tree=False)
        position = np.hstack([nodes.position_px.take(starts, axis=0), np.zeros((len(starts), 1))])
        distance, near = tree.query(position, np.arange(min(ENDS_PER_START, len(ends))) + 1)
        reach = (self.max_step_diameters * diameter) ** 2 * frames + setback[:, 0] ** 2
        row, rank = np.nonzero(distance**2 <= reach[near])
        end, start = ends[near[row, rank]], starts[row]
        weight = self.weights.link(nodes, end, start, self.motion) + self._gap(end)
        return Joins.of(end, start, np.full(len(end), NONE), weight)

    def _worthwhile(self, new: Joins, links: Joins) -> Bools:
        best_from, best_to = np.full((2, len(self.nodes)), -np.inf)
        np.maximum.at(best_from, links.end, links.weight)
        np.maximum.at(best_to, new.first, new.weight)
        at_end, at_start = best_from[new.end] - new.weight, best_to[new.first] - new.weight
        return (at_end + at_start < MAX_REGRET) | (at_end == 0) | (at_start == 0)

    def _divisions(self, links: Joins, newest: int) -> Joins:
        """Pairs of links from one end, of which at least one reaches the node `newest` or a later one."""
        nodes = self.nodes
        links = links[np.lexsort((-links.weight, links.end))]
        rank = np.arange(len(links)) - links.end.searchsorted(links.end)
        rivals = np.where(rank < STARTS_PER_MOTHER, rank, 0)
        one = np.repeat(np.arange(len(links)), rivals)
        other = one - 1 - ranks_within(rivals)
        in_order = links.first[one] < links.first[other]
        one, other = np.where(in_order, one, other), np.where(in_order, other, one)
        first, second = links.first[one], links.first[other]
        fresh = (second >= newest) & (nodes.frame[second] - nodes.frame[first] <= 1)
        if not fresh.any():
            return Joins.none()
        one, other, first, second = one[fresh], other[fresh], first[fresh], second[fresh]
        end = links.end[one]
        weight = self.weights.division(nodes, end, first, second, self.motion) + self._gap(end)
        # Where one link and one new track would do better with the same nodes, no optimum holds the division.
        start = self.weights.start(nodes, links.first, self.motion)
        simpler = np.maximum(links.weight[one] + start[other], links.weight[other] + start[one])
        return Joins.of(end, first, second, weight)[weight > simpler]

    def _gap(self, end: Ints) -> Floats:
        return self.log_unseen - self.nodes.log_unseen[end]
