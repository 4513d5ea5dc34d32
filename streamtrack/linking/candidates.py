"""Which links and divisions to the newest frame are worth a look. Their number stays in proportion to the cells."""

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, ranks_within, stable_order, where
from streamtrack.ellipses import mahalanobis_squared, squared_length
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.nodes import NONE
from streamtrack.linking.overlap import Overlaps, key_pairs, pair_keys
from streamtrack.linking.window import Window

SEARCHED_STARTS = 12
STARTS_PER_END = 6
"""Of the nearest starts, an end gets those that best fit its outline. A rod's own are seldom the very nearest."""
STARTS_PER_GAP = 3
ENDS_PER_START = 2
"""Each start gets its nearest ends too, so that none is left without an offer."""
DAUGHTERS_PER_MOTHER = 6
MOTHERS_PER_LATECOMER = 3
LEAST_COVER = 0.2
"""A start that an end's mask covers by this share is always offered."""


def link_candidates(
    window: Window, ends: Ints, starts: Ints, reach_px: Floats, is_top_speed: bool, overlaps: Overlaps
) -> tuple[Ints, Ints, Floats]:
    """Pairs of an end and a start, and for each a rough measure of how well they fit.

    The reach counts from where a cell was or from where it is expected. A top speed counts only from where it was.
    """
    nodes, motion = window.nodes, window.motion
    expected_px = motion.predict(nodes, ends, window.clock.tick)
    seen_px = nodes.position_px.take(starts, axis=0)
    outline_px2 = nodes.covariance_px2.take(ends, axis=0) + 2 * motion.blur_px2(1)

    def misfit(end: Ints, start: Ints) -> Floats:
        """These count within `ends` and `starts`."""
        miss_px = seen_px.take(start, axis=0) - expected_px.take(end, axis=0)
        return mahalanobis_squared(miss_px, outline_px2.take(end, axis=0))

    near = nearest(seen_px, expected_px, SEARCHED_STARTS)[1]
    order = misfit(np.arange(len(ends)).repeat(near.shape[1]), near.ravel()).reshape(near.shape).argsort(kind="stable")
    most = np.where(nodes.frame[ends] >= window.clock.reference, STARTS_PER_END, STARTS_PER_GAP)
    asking, rank = (np.arange(near.shape[1]) < most[:, None]).nonzero()
    by_ends = pair_keys(asking, near[asking, order[asking, rank]])

    near = nearest(expected_px, seen_px, ENDS_PER_START)[1]
    by_starts = pair_keys(near.ravel(), np.arange(len(starts)).repeat(near.shape[1]))
    covering, covered = key_pairs(overlaps.keys)
    well_covered = overlaps.pixels * window.voxel_depth > LEAST_COVER * np.exp(nodes.log_area[covered])
    by_masks = pair_keys(ends.searchsorted(covering), starts.searchsorted(covered))[well_covered]

    end, start = key_pairs(np.unique(np.concatenate([by_ends, by_starts, by_masks])))
    origins = [nodes.position_px.take(ends, axis=0)] if is_top_speed else [nodes.position_px[ends], expected_px]
    squared_px2 = np.min([squared_length(seen_px.take(start, 0) - origin.take(end, 0)) for origin in origins], axis=0)
    within = where(squared_px2 <= reach_px[end] ** 2)
    end, start = end[within], start[within]
    cover = overlaps.between(ends[end], starts[start]) * window.voxel_depth * np.exp(-nodes.log_area[starts[start]])
    return ends[end], starts[start], 3 * cover - np.log1p(misfit(end, start))


def division_candidates(end: Ints, start: Ints, fit: Floats) -> tuple[Ints, Ints, Ints]:
    """Mothers and their two daughters, from candidate links."""
    one, other = pairs_in_groups(end, fit, DAUGHTERS_PER_MOTHER)
    return end[one], np.minimum(start[one], start[other]), np.maximum(start[one], start[other])


def late_division_candidates(window: Window, latecomers: Ints, may_divide: Bools, reach_px: float) -> tuple[Ints, ...]:
    """Divisions of which one daughter was seen in the frame before, where she looked like her mother's sequel."""
    nodes, joins = window.nodes, window.joins
    is_link = (joins.second == NONE) & (joins.belief > 0.1)
    links = where(is_link & (nodes.frame[joins.first] == window.clock.newest - 1) & may_divide)
    if not len(links) or not len(latecomers):
        return (latecomers[:0],) * 3
    order, rank = ranks_in_groups(joins.end[links], joins.belief[links])
    links = links[order[rank == 0]]  # each mother's likeliest
    mothers_px = nodes.position_px.take(joins.end[links], axis=0)
    distance_px, near = nearest(mothers_px, nodes.position_px.take(latecomers, axis=0), MOTHERS_PER_LATECOMER)
    latecomer, rank = (distance_px < reach_px).nonzero()
    link = links[near[latecomer, rank]]
    return joins.end[link], joins.first[link], latecomers[latecomer]


def ranks_in_groups(group: Ints, merit: Floats) -> tuple[Ints, Ints]:
    """The entries in the order of their groups, the best of each first, and their ranks within the groups from 0."""
    order = stable_order(-merit)
    order = order[stable_order(group[order])]
    ordered = group[order]
    return order, np.arange(len(group)) - ordered.searchsorted(ordered)


def pairs_in_groups(group: Ints, merit: Floats, most: int) -> tuple[Ints, Ints]:
    """Every pair of entries of one group, among the `most` best of that group."""
    order, rank = ranks_in_groups(group, merit)
    betters = np.where(rank < most, rank, 0)
    one = np.arange(len(group)).repeat(betters)
    return order[one], order[one - 1 - ranks_within(betters)]
