"""Kirsten and Jung's measures of ellipses: how well they can outline cells, and detection by Hellinger distance."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Floats
from streamtrack.detection.decode import Peaks
from streamtrack.detections import Detections
from streamtrack.ellipses import BOX_SPREAD, covariance_from_axes, hellinger
from streamtrack.evaluation.matching import Marked

MATCH_DISTANCE = 0.5
MIN_SCORE = 0.5


def box_ellipses(outlines: Marked) -> Peaks:
    """The ellipse inscribed in each outline's smallest rectangle, as the paper makes its truth."""
    masks = outlines.masks[np.argsort(outlines.masks.owner, kind="stable")]
    y, x = np.unravel_index(masks.start, outlines.shape)
    ends = np.stack([x, y, x + masks.length - 1, y], axis=1).astype(np.int32)
    pieces = np.split(ends, np.bincount(masks.owner).cumsum())[:-1]
    boxes = [(*centre, *size, angle) for centre, size, angle in (cv2.minAreaRect(p.reshape(-1, 2)) for p in pieces)]
    x, y, width, height, angle = np.array(boxes).reshape(-1, 5).T
    return Peaks(
        np.column_stack([y, x]), covariance_from_axes(width + 1, height + 1, np.radians(angle)), np.ones(len(x))
    )


@dataclass
class DetectionTally:
    """Precision and recall of the raw detections, before any linking."""

    scores: list[Floats] = field(default_factory=list)
    hits: list[Bools] = field(default_factory=list)
    true: int = 0

    def add(self, found: Detections, truth: Peaks, excused: Bools) -> None:
        """An `excused` detection is no mistake if unmatched: it is in the margin, or on a cell with no outline."""
        hit = np.zeros(len(found), bool)
        if len(found) and len(truth):
            near = np.asarray(KDTree(truth.centre).query(found.centre_px)[1])
            offset, own, other = found.centre_px - truth.centre[near], found.covariance_px2, truth.covariance[near]
            close = np.flatnonzero(hellinger(offset, own * BOX_SPREAD, other * BOX_SPREAD) < MATCH_DISTANCE)
            close = close[np.argsort(-found.score[close], kind="stable")]
            hit[close[np.unique(near[close], return_index=True)[1]]] = True
        self.scores.append(found.score[hit | ~excused])
        self.hits.append(hit[hit | ~excused])
        self.true += len(truth)

    def measures(self) -> dict[str, float | None]:
        """AP50 is the area under the whole precision-recall curve, with precision made never to rise."""
        if not self.true:
            return dict.fromkeys(("AP50", "P50", "R50"))
        scores, hits = np.concatenate(self.scores), np.concatenate(self.hits)
        # Detections with equal scores enter together, so their order cannot matter.
        level = np.unique(-scores, return_inverse=True)[1]
        found, right = np.bincount(level), np.bincount(level, hits)
        precision = np.maximum.accumulate((right.cumsum() / found.cumsum())[::-1])[::-1]
        kept = hits[scores >= MIN_SCORE]
        return {
            "AP50": float(precision @ right / self.true),
            "P50": float(kept.sum() / max(len(kept), 1)),
            "R50": float(kept.sum() / self.true),
        }
