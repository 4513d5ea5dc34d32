"""Proposes the links and divisions that reach the newest frame."""

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, ranks_within
from streamtrack.linking import prior
from streamtrack.linking.nodes import NONE, Nodes, index_points, nearest
from streamtrack.linking.window import Joins, Window

ENDS_PER_START = 6
STARTS_PER_MOTHER = 5
"""Together these keep the hypotheses in proportion to the cells, however far a cell may move."""
MAX_REGRET = 12.0
"""A link is not proposed if its end and its start both have better ones, by this much in sum."""
DIVISION_SLACK = 3.0
"""Nor is a division, if the prior prefers one link and one new track by more than this."""


def near_pairs(nodes: Nodes, ends: Ints, starts: Ints, reach_px: Floats, diameter_px: float) -> tuple[Ints, Ints]:
    """The nearest loose ends of each start in the newest frame, each within its own `reach_px`."""
    # An older end is set back along one more axis, so that it cannot crowd out the recent ones.
    setback = (nodes.frame[starts[0]] - nodes.frame[ends] - 1) * 0.6 * diameter_px
    tree = index_points(np.column_stack([nodes.position_px.take(ends, axis=0), setback]))
    points = np.column_stack([nodes.position_px.take(starts, axis=0), np.zeros(len(starts))])
    distance, near = nearest(tree, points, ENDS_PER_START)
    row, rank = np.nonzero(distance <= np.hypot(reach_px, setback)[near])
    return ends[near[row, rank]], starts[row]


def pairs_in_groups(group: Ints, merit: Floats, most: int) -> tuple[Ints, Ints]:
    """Every pair of entries of one group, among the `most` best of that group."""
    order = np.lexsort((-merit, group))
    ordered = group[order]
    rank = np.arange(len(group)) - ordered.searchsorted(ordered)
    rivals = rank * (rank < most)
    one = np.arange(len(group)).repeat(rivals)
    return order[one], order[one - 1 - ranks_within(rivals)]


def with_earlier_links(joins: Joins, new: Joins, node_count: int) -> Joins:
    """The new links, and the earlier ones from the same ends."""
    reached = np.zeros(node_count, bool)
    reached[new.end] = True
    return Joins.concat([joins[reached[joins.end] & (joins.second == NONE)], new])


def sister_links(nodes: Nodes, links: Joins, newest: int, most_frames_apart: int) -> tuple[Ints, Ints]:
    """Pairs of links from one end, the later of which reaches the node `newest` or a later one."""
    one, other = pairs_in_groups(links.end, links.weight, STARTS_PER_MOTHER)
    in_order = links.first[one] < links.first[other]
    one, other = np.where(in_order, one, other), np.where(in_order, other, one)
    first, second = links.first[one], links.first[other]
    fresh = (second >= newest) & (nodes.frame[second] - nodes.frame[first] <= most_frames_apart)
    return one[fresh], other[fresh]


def propose_joins(window: Window, end: Ints, start: Ints, newest: int) -> Joins:
    """The window's joins and the new ones, from candidate pairs. The clock still stands at the frame before."""
    nodes, motion, log_unseen = window.nodes, window.motion, window.clock.log_unseen
    new = Joins.of(end, start, None, *prior.link(nodes, end, start, motion, log_unseen - nodes.log_unseen[end]))
    links = with_earlier_links(window.joins, new, len(nodes))
    proposed = [window.joins, new[_worthwhile(new, links, len(nodes))]]

    one, other = sister_links(nodes, links, newest, most_frames_apart=1)
    single = nodes.two_until[links.end[one]] < nodes.frame[links.end[one]]
    one, other = one[single], other[single]
    if len(one):
        end, first, second = links.end[one], links.first[one], links.first[other]
        weight, evidence = prior.division(nodes, end, first, second, motion, log_unseen - nodes.log_unseen[end])
        appears = prior.start(nodes, links.first, motion)
        simpler = np.maximum(links.weight[one] + appears[other], links.weight[other] + appears[one])
        evidence[:, -1] = weight - simpler
        proposed.append(Joins.of(end, first, second, weight, evidence)[weight > simpler - DIVISION_SLACK])
    return Joins.concat(proposed)


def _worthwhile(new: Joins, links: Joins, node_count: int) -> Bools:
    best_from, best_to = np.full((2, node_count), -np.inf)
    np.maximum.at(best_from, links.end, links.weight)
    np.maximum.at(best_to, new.first, new.weight)
    at_end, at_start = best_from[new.end] - new.weight, best_to[new.first] - new.weight
    worthwhile: Bools = (at_end + at_start < MAX_REGRET) | (at_end == 0) | (at_start == 0)
    return worthwhile
