"""Finds the nearest points."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from streamtrack.columns import Floats, Ints

FEW_PAIRS = 2500
"""So few are quicker to measure than a tree is to build."""


def nearest(among: Floats, points: Floats, count: int) -> tuple[Floats, Ints]:
    """Distances and indices of each point's nearest neighbours among some others, at least one: (N, ≤ count)."""
    if len(among) * len(points) <= FEW_PAIRS:
        distance = cdist(points, among)
        index = distance.argsort()[:, :count]
        return distance[np.arange(len(points))[:, None], index], index
    tree = cKDTree(among, leafsize=24, balanced_tree=False, compact_nodes=False)
    found = tree.query(points, range(1, min(count, len(among)) + 1))
    return np.asarray(found[0]), np.asarray(found[1])
