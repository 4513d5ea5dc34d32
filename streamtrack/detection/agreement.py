"""How closely two devices' detections of the same frames agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from streamtrack.detections import Detections

SAME_PX = 1.0


@dataclass(frozen=True)
class Agreement:
    cells: float
    """The share of all detections that have a counterpart within SAME_PX."""
    shift_px: float
    """The mean distance between counterparts."""
    overlap: float
    """Of all masks' pixels: intersection over union."""


def agreement(first: Sequence[Detections], second: Sequence[Detections]) -> Agreement:
    gaps, shared, covered = [np.zeros(0)], 0, 0
    for a, b in zip(first, second, strict=True):
        gaps += [np.asarray(KDTree(one.centre_px).query(other.centre_px)[0]) for one, other in ((a, b), (b, a))]
        assert a.masks is not None
        assert b.masks is not None
        both = len(np.intersect1d(a.masks.pixels(), b.masks.pixels(), assume_unique=True))
        shared, covered = shared + both, covered + int(a.area_px.sum() + b.area_px.sum()) - both
    distance = np.concatenate(gaps)
    near = distance[distance <= SAME_PX]
    if not len(distance):
        return Agreement(1.0, 0.0, 1.0)
    return Agreement(len(near) / len(distance), float(near.sum()) / max(len(near), 1), shared / covered)
