"""Proposes the links and divisions that reach the newest frame."""

from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Columns, Floats, Ints, ranks_within, stable_order, where
from streamtrack.linking import prior
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.window import Joins, Window, evidence_of

ENDS_PER_START = 6
STARTS_PER_MOTHER = 5
"""Together these keep the hypotheses in proportion to the cells, however far a cell may move."""
MAX_REGRET = 12.0
"""A link is not proposed if its end and its start both have better ones, by this much in sum."""
DIVISION_SLACK = 3.0
"""Nor is a division, if the prior prefers one link and one new track by more than this."""


@dataclass(frozen=True, eq=False)
class Links(Columns):
    end: Ints
    first: Ints
    weight: Floats


def near_pairs(nodes: Nodes, ends: Ints, starts: Ints, reach_px: Floats, diameter_px: float) -> tuple[Ints, Ints]:
    """The nearest loose ends of each start in the newest frame, each within its own `reach_px`."""
    # An older end is set back along one more axis, so that it cannot crowd out the recent ones.
    setback = (nodes.frame[starts[0]] - 1 - nodes.frame[ends]) * (0.6 * diameter_px)
    points = np.zeros((len(ends) + len(starts), nodes.position_px.shape[1] + 1))
    points[:, :-1], points[: len(ends), -1] = nodes.position_px.take(np.concatenate([ends, starts]), axis=0), setback
    distance, near = nearest(points[: len(ends)], points[len(ends) :], ENDS_PER_START)
    within = where((distance <= np.hypot(reach_px, setback)[near]).ravel())
    return ends[near.take(within)], starts[within // near.shape[1]]


def pairs_in_groups(group: Ints, merit: Floats, most: int) -> tuple[Ints, Ints]:
    """Every pair of entries of one group, among the `most` best of that group."""
    order = stable_order(-merit)
    order = order[stable_order(group[order])]
    ordered, place = group[order], np.arange(len(group))
    rank = place - ordered.searchsorted(ordered)
    rivals = rank * (rank < most)
    one = place.repeat(rivals)
    return order[one], order[one - 1 - ranks_within(rivals)]


def with_earlier_links(joins: Joins, end: Ints, start: Ints, weight: Floats, node_count: int) -> Links:
    """The earlier links from the ends of these new ones, and then the new ones."""
    reached = np.zeros(node_count, bool)
    reached[end] = True
    earlier = where(reached[joins.end] & (joins.second == NONE))
    return Links(
        np.concatenate([joins.end[earlier], end]),
        np.concatenate([joins.first[earlier], start]),
        np.concatenate([joins.weight[earlier], weight]),
    )


def sister_links(nodes: Nodes, links: Links, newest: int, most_frames_apart: int) -> tuple[Ints, Ints]:
    """Pairs of links from one end, the later of which reaches the node `newest` or a later one."""
    one, other = pairs_in_groups(links.end, links.weight, STARTS_PER_MOTHER)
    one, other = np.minimum(one, other), np.maximum(one, other)  # an end's links are in the order of their starts
    earliest = nodes.first_of(int(nodes.frame[newest]) - most_frames_apart)
    fresh = where((links.first[other] >= newest) & (links.first[one] >= earliest))
    return one[fresh], other[fresh]


def propose_joins(window: Window, end: Ints, start: Ints, newest: int) -> Joins:
    """The window's joins and the new ones, from candidate pairs. The clock's `log_unseen` is the last frame's."""
    nodes, motion, log_unseen = window.nodes, window.motion, window.clock.log_unseen
    weight, evidence = prior.link(nodes, end, start, motion, log_unseen - nodes.log_unseen[end])
    links = with_earlier_links(window.joins, end, start, weight, len(nodes))
    kept = _worthwhile(end, start - newest, weight, links, len(nodes))
    proposed = [
        window.joins,
        Joins.of(end[kept], start[kept], None, weight[kept], evidence_of(*evidence).take(kept, 0)),
    ]

    if np.count_nonzero(merged := nodes.two_until[links.end] >= nodes.frame[links.end]):
        links = links[~merged]
    one, other = sister_links(nodes, links, newest, most_frames_apart=1)
    if len(one):
        end, first, second = links.end[one], links.first[one], links.first[other]
        weight, evidence = prior.division(nodes, end, first, second, motion, log_unseen - nodes.log_unseen[end])
        appears = prior.start(nodes, links.first, motion)
        lead = weight - np.maximum(links.weight[one] + appears[other], links.weight[other] + appears[one])
        kept = where(lead > -DIVISION_SLACK)
        proposed.append(
            Joins.of(end[kept], first[kept], second[kept], weight[kept], evidence_of(*evidence, lead).take(kept, 0))
        )
    return Joins.concat(proposed)


def _worthwhile(end: Ints, start: Ints, weight: Floats, links: Links, node_count: int) -> Ints:
    """Which of the new links are. `start` rises, and may count from anywhere."""
    best_from, best_to = np.empty(node_count), np.empty(start[-1] + 1)
    best_from[end] = best_to[start] = weight
    np.maximum.at(best_from, links.end, links.weight)
    np.maximum.at(best_to, start, weight)
    at_end, at_start = best_from[end] - weight, best_to[start] - weight
    return where((at_end + at_start < MAX_REGRET) | (at_end * at_start == 0))
