"""Pushes round cells apart."""

import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Floats


def pushed_apart(centre: Floats, radius: Floats, rounds: int) -> Floats:
    """The centres of discs or balls after some rounds of pushing. Of two that overlap, the smaller gives way more."""
    centre = centre.copy()
    pairs = cKDTree(centre).query_pairs(2.4 * radius.max(initial=0), output_type="ndarray")
    cell, neighbour = np.concatenate([pairs, pairs[:, ::-1]]).T
    contact = radius[cell] + radius[neighbour]
    for _ in range(rounds):
        apart = centre[cell] - centre[neighbour]
        distance = np.linalg.norm(apart, axis=1) + 1e-9
        push = 0.6 * np.maximum(contact - distance, 0) / distance * radius[neighbour] / contact
        centre += np.column_stack([np.bincount(cell, push * axis, len(centre)) for axis in apart.T])
    return centre
