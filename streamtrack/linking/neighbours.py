"""Finds the nearest points."""

import cv2
import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.linking.motion import median

EXACT_KD_TREE: dict[str, bool | int | float | str] = {"algorithm": 4}
"""FLANN's single k-d tree. It is two to four times as quick as SciPy's."""
MOST_ON_A_SPOT = 1000
"""Searching and matching take quadratic time among points that coincide."""


def nearest(among: Floats, points: Floats, count: int) -> tuple[Floats, Ints]:
    """Find each point's nearest neighbours among some others. Returns their distances and indices, (N, ≤ count)."""
    count = min(count, len(among))
    if not count or not len(points):
        return np.zeros((len(points), count)), np.zeros((len(points), count), np.int64)
    origin = np.array([median(axis) for axis in among.T])  # the tree holds float32, which is coarse far from zero
    tree_points = (among - origin).astype(np.float32)
    tree = cv2.flann.Index(tree_points, EXACT_KD_TREE)
    index, squared_distance = tree.knnSearch((points - origin).astype(np.float32), count)
    return np.sqrt(squared_distance, dtype=float), index.astype(np.int64)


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
