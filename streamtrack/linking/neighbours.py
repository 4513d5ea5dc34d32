"""Finds the nearest points."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from streamtrack.columns import Floats, Ints

FEW_PAIRS = 2500
"""So few are quicker to measure than a tree is to build."""
MOST_ON_A_SPOT = 1000
"""Searching and matching take quadratic time among points that coincide."""


def nearest(among: Floats, points: Floats, count: int) -> tuple[Floats, Ints]:
    """Distances and indices of each point's nearest neighbours among some others, at least one: (N, ≤ count)."""
    if len(among) * len(points) <= FEW_PAIRS:
        distance = cdist(points, among)
        index = distance.argsort()[:, :count]
        return distance[np.arange(len(points))[:, None], index], index
    tree = cKDTree(among, leafsize=24, balanced_tree=False, compact_nodes=False)
    found = tree.query(points, range(1, min(count, len(among)) + 1))
    return np.asarray(found[0]), np.asarray(found[1])


def piled(points: Floats) -> int | None:
    """One of more than MOST_ON_A_SPOT points that share a unit square, if there are any. They have up to 3 axes."""
    square = np.einsum("ij,j", np.floor(points), np.array([1, np.pi, np.e])[: points.shape[1]])
    ordered = np.sort(square)
    crowded = ordered[MOST_ON_A_SPOT:][ordered[MOST_ON_A_SPOT:] == ordered[:-MOST_ON_A_SPOT]]
    return int((square == crowded[0]).argmax()) if len(crowded) else None
