"""The cheapest one-to-one matching among a few candidate pairs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streamtrack.columns import Bools, Floats, Ints, renumber, where
from streamtrack.linking.ilp.presolve import presolve

CANDIDATES = 3
"""Each new cell may be matched with so many of the nearest old ones."""
MATCH_DISTANCE = 0.8


def hungarian(old: Ints, new: Ints, cost: Floats, limit: float = MATCH_DISTANCE) -> Bools:
    """Return which pairs of an old and a new cell make the cheapest matching.

    The pairs are sorted by `new`. Leaving a new cell unmatched costs `limit`.
    """
    pairs = where(cost < limit)
    constraint = np.concatenate([2 * old[pairs] + 1, 2 * new[pairs]])
    is_matched, contested, _ = presolve(limit - cost, np.concatenate([pairs, pairs]), constraint)
    if len(contested):
        pairs = renumber(contested)[0]
        is_matched[pairs] = _match_contested(old[pairs], new[pairs], cost[pairs], limit)
    return is_matched


def _match_contested(old: Ints, new: Ints, cost: Floats, limit: float) -> Bools:
    """Solve by scipy's sparse Hungarian method, with a row for each new cell and a column for each old one."""
    new_cells, row = renumber(new)
    old_cells, column = renumber(old)
    # Each row ends with a column of its own that means "unmatched". Adding 1 keeps a cost of 0 an edge.
    row_bounds = np.zeros(len(new_cells) + 1, np.int32)
    row_bounds[1:] = (np.bincount(row) + 1).cumsum()
    entry_of_pair = np.arange(len(row)) + row
    weights = np.full(row_bounds[-1], limit + 1)
    weights[entry_of_pair] = cost + 1
    columns = np.zeros(row_bounds[-1], np.int32)
    columns[entry_of_pair] = column
    columns[row_bounds[1:] - 1] = len(old_cells) + np.arange(len(new_cells))
    graph = csr_array((weights, columns, row_bounds), (len(new_cells), len(old_cells) + len(new_cells)))
    column_of_row = min_weight_full_bipartite_matching(graph)[1]
    return np.asarray(column_of_row[row] == column)
