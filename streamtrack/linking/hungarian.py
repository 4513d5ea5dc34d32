"""The cheapest one-to-one matching among a few candidate pairs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streamtrack.columns import Bools, Floats, Ints, renumber, where
from streamtrack.linking.packing import settle_easy

MATCH_DISTANCE = 0.8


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
