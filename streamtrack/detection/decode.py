"""From the network's maps to Gaussians with scores, and on to a label image."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Array, Columns, Floats
from streamtrack.detection.contract import FOREGROUND, HEAT, OFFSET, OFFSET_UNIT_PX, SHAPE, STRIDE_PX
from streamtrack.ellipses import axes_from_covariance, hellinger

NEIGHBOURS = np.ones((3, 3), np.uint8)
OUTLINE_LOG_ODDS = -0.7
"""Below even odds, because the network is unsure of every pixel of a faint cell, and would leave it in tatters."""
CORE_LOG_ODDS = 2.5
"""For the same reason, the middle of a peak counts as foreground, by its heat raised this much."""


@dataclass(frozen=True, eq=False)
class Peaks(Columns):
    """Candidate cells, best first. Lengths are in map points, or in pixels for a model without maps."""

    centre: Floats
    covariance: Floats
    score: Floats


def find_peaks(maps: Array, min_score: float) -> Peaks:
    heat = maps[HEAT]
    floor = np.log(min_score / (1 - min_score))
    y, x = np.divmod(np.flatnonzero((heat >= cv2.dilate(heat, NEIGHBOURS)) & (heat > floor)), heat.shape[1])
    at_peak = maps[:, y, x].astype(float)
    unit = OFFSET_UNIT_PX / STRIDE_PX
    log_l11, l21, log_l22 = np.clip(at_peak[SHAPE], -4, 4)
    factor = unit * np.array([[np.exp(log_l11), np.zeros_like(l21)], [l21, np.exp(log_l22)]])
    peaks = Peaks(
        centre=np.stack([y, x], axis=1) + unit * at_peak[OFFSET].T,
        covariance=np.einsum("ikn,jkn->nij", factor, factor),
        score=1 / (1 + np.exp(-at_peak[HEAT])),
    )
    return peaks[np.argsort(-peaks.score, kind="stable")]


def suppress(peaks: Peaks, distance: float) -> Peaks:
    """Drop each peak that lies within this Hellinger distance of a better one that is kept."""
    if len(peaks) < 2:
        return peaks
    reach = 2 * np.median(axes_from_covariance(peaks.covariance)[0])
    pairs = KDTree(peaks.centre).query_pairs(reach, output_type="ndarray")
    better, worse = pairs.T
    gaps = hellinger(peaks.centre[better] - peaks.centre[worse], peaks.covariance[better], peaks.covariance[worse])
    kept = np.ones(len(peaks), bool)
    for winner, loser in sorted(pairs[gaps < distance].tolist()):
        kept[loser] &= not kept[winner]
    return peaks[kept]


def draw_labels(maps: Array, peaks: Peaks, shape: tuple[int, ...]) -> Array:
    """A label image of the frame's own shape, holding each peak's row number plus 1.

    Each foreground point joins the peak nearest to where its offset leads, if that is inside the peak's cell.
    """
    if not len(peaks):
        return np.zeros(shape, np.uint16)
    foreground = np.maximum(maps[FOREGROUND], maps[HEAT] + CORE_LOG_ODDS)
    last = np.array(foreground.shape) - 1
    seeds = tuple(np.clip(np.rint(peaks.centre), 0, last).astype(int).T)
    not_seed = np.ones(foreground.shape, np.uint8)
    not_seed[seeds] = 0
    distance, nearest = cv2.distanceTransformWithLabels(not_seed, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    peak_of_seed = np.zeros(len(peaks) + 1, np.int32)
    peak_of_seed[nearest[seeds][::-1]] = np.arange(len(peaks))[::-1]

    points = np.divmod(np.flatnonzero(foreground > OUTLINE_LOG_ODDS - 2), foreground.shape[1])
    votes = tuple(
        np.clip(np.rint(along + offset[points] * (OFFSET_UNIT_PX / STRIDE_PX)), 0, end).astype(int)
        for along, offset, end in zip(points, maps[OFFSET], last, strict=True)
    )
    owner = peak_of_seed[nearest[votes]]
    radius = axes_from_covariance(peaks.covariance)[0] / 2
    coarse = np.zeros(foreground.shape, np.uint16 if len(peaks) < 2**16 else np.float32)
    coarse[points] = (owner + 1) * (distance[votes] <= 0.8 * radius[owner] + 1)
    coarse = np.where(coarse, coarse, cv2.dilate(coarse, NEIGHBOURS))

    labels: Array = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    labels *= cv2.resize(np.clip(foreground, -5, 4), shape[::-1]) > OUTLINE_LOG_ODDS
    return labels
