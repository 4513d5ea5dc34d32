"""Ranks and pairs the entries of arrays within their groups."""

import numpy as np

from streamtrack.columns import Floats, Ints, ranks_within, stable_order


def ranks_in_groups(group: Ints, merit: Floats) -> tuple[Ints, Ints]:
    """Return the entries in the order of their groups, the best of each first, and their ranks there from 0."""
    order = stable_order(-merit)
    order = order[stable_order(group[order])]
    sorted_group = group[order]
    return order, np.arange(len(group)) - sorted_group.searchsorted(sorted_group)


def pairs_in_groups(group: Ints, merit: Floats, most: int) -> tuple[Ints, Ints]:
    """Return every pair of entries of one group, among the `most` best of that group."""
    order, rank = ranks_in_groups(group, merit)
    better_count = np.where(rank < most, rank, 0)
    worse = np.arange(len(group)).repeat(better_count)
    better = worse - 1 - ranks_within(better_count)
    return order[worse], order[better]
