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
    """Find each point's nearest neighbours among some others. Returns their distances and indices, (N, ≤ count)."""
    if len(among) * len(points) <= FEW_PAIRS:
        distance = cdist(points, among)
        index = distance.argsort()[:, :count]
        return distance[np.arange(len(points))[:, None], index], index
    tree = cKDTree(among, leafsize=24, balanced_tree=False, compact_nodes=False)
    ranks = range(1, min(count, len(among)) + 1)
    distances, indices = tree.query(points, ranks)
    return np.asarray(distances), np.asarray(indices)


def piled(points: Floats) -> int | None:
    """Find one of more than MOST_ON_A_SPOT points that share a unit square or cube, if there are any."""
    axis_weights = np.array([1, np.pi, np.e])[: points.shape[1]]  # no two squares get the same sum
    square = np.einsum("ij,j", np.floor(points), axis_weights)
    in_order = np.sort(square)
    is_crowded = in_order[MOST_ON_A_SPOT:] == in_order[:-MOST_ON_A_SPOT]
    if not is_crowded.any():
        return None
    crowded_square = in_order[is_crowded.argmax()]
    return int((square == crowded_square).argmax())
