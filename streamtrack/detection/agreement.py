"""How closely two devices' detections of the same frames agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Floats
from streamtrack.detections import Detections
from streamtrack.masks import overlaps

SAME_PX = 1.0
"""Two detections are the same cell if their centres lie no further apart than this."""


@dataclass(frozen=True)
class Agreement:
    """The likeness of two sets of detections in the same frames."""

    cells: float
    """The share of all detections that have a counterpart within SAME_PX."""
    shift_px: float
    """The mean distance between counterparts."""
    overlap: float
    """The intersection over union of all the masks' pixels."""


def agreement(first: Sequence[Detections], second: Sequence[Detections]) -> Agreement:
    """Compare two series of detections with masks, frame by frame."""
    distances_px: list[float] = []
    intersection = 0
    union = 0
    for left, right in zip(first, second, strict=True):
        distances_px.extend(_to_nearest(left, right))
        distances_px.extend(_to_nearest(right, left))
        assert left.masks is not None
        assert right.masks is not None
        shared = int(overlaps(left.masks, right.masks).pixels.sum())
        intersection += shared
        union += int(left.area_px.sum() + right.area_px.sum()) - shared
    if not distances_px:
        return Agreement(cells=1.0, shift_px=0.0, overlap=1.0)
    matched_px = [distance for distance in distances_px if distance <= SAME_PX]
    shift_px = float(np.mean(matched_px)) if matched_px else 0.0
    return Agreement(len(matched_px) / len(distances_px), shift_px, intersection / union)


def _to_nearest(cells: Detections, candidates: Detections) -> Floats:
    """The distance from each cell to the nearest candidate."""
    return np.asarray(KDTree(candidates.centre_px).query(cells.centre_px)[0])
