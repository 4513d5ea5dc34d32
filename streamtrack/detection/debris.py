"""Tells debris from cells by comparing each object with the other objects of its frame.

The network sees only a few cells around each place. In an empty part of a field it cannot know how large and how
sharp the cells elsewhere are, so it may take a crumb, or dust that is out of focus, for a cell.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy import special

from streamtrack.columns import Array, Floats
from streamtrack.detection.pixel_operations import HOST
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter

SMALL_SHARE = 0.3
SMOOTH_SHARE = 0.6
"""An object's odds fall once it has less than these shares of the clear cells' area, or of their fine detail."""
WORKING_DIAMETER_PX = 24
DETAIL_SIGMA_PX = 1.5
"""Fine detail is what a blur of this width removes, once cells have been shrunk to about the width above."""
GLOWING = 2.5
"""Cells whose brightness is this many times their detail are fluorescent, and some may be far dimmer than others."""


def without_small_objects(detections: Detections, min_area_share: float) -> Detections:
    """The detections less those with under this share of the median area."""
    if not len(detections) or not min_area_share:
        return detections
    return _only(detections, detections.area_px >= min_area_share * np.median(detections.area_px))


def compared_with_clear_cells(detections: Detections, image: Array, min_score: float) -> Detections:
    """Lower the score of what is far smaller or smoother than the clear cells, and drop it if that is now too low.

    odds = odds from the network · min(1, area / small area) · min(1, detail / smooth detail)²
    """
    if len(detections) < 2:
        return detections
    is_clear = detections.score >= np.median(detections.score)
    typical_area_px = np.median(detections.area_px[is_clear])
    factor = np.minimum(detections.area_px / (SMALL_SHARE * typical_area_px), 1)

    detail = _fine_detail(detections, image, float(equivalent_diameter(np.array(typical_area_px), 2)))
    typical_detail = np.median(detail[is_clear])
    brightness = (detections.intensity_sum - detections.background_sum) / detections.area_px
    is_fluorescent = np.median(np.nan_to_num(brightness[is_clear])) > GLOWING * typical_detail
    if typical_detail > 0 and not is_fluorescent:
        factor *= np.clip(detail / (SMOOTH_SHARE * typical_detail), 1e-3, 1) ** 2

    score = special.expit(special.logit(detections.score) + np.log(factor))
    return _only(replace(detections, score=score), score > min_score)


def _fine_detail(detections: Detections, image: Array, diameter_px: float) -> Floats:
    """For each detection, the mean size of the difference between its pixels and a blurred copy of them."""
    assert detections.masks is not None
    shrink = max(1, min(round(diameter_px / WORKING_DIAMETER_PX), *image.shape))
    height, width = (side // shrink for side in image.shape)
    pixels = HOST.shrink(HOST.floats(image[: height * shrink, : width * shrink]), (height, width), shrink)
    sigma_px = DETAIL_SIGMA_PX * diameter_px / WORKING_DIAMETER_PX / shrink
    detail = cv2.absdiff(pixels, cv2.GaussianBlur(pixels, (0, 0), max(sigma_px, 0.7)))

    # Every few rows and columns are sample enough.
    step = max(1, round(diameter_px / 12))
    sampled = detections.masks[detections.masks.start // image.shape[1] % step == 0]
    rows, columns = np.divmod(sampled.pixels()[::step], image.shape[1])
    owner = sampled.owner.repeat(sampled.length)[::step]
    values = detail[np.minimum(rows // shrink, height - 1), np.minimum(columns // shrink, width - 1)]
    samples = np.bincount(owner, minlength=len(detections))
    return np.asarray(np.bincount(owner, values, len(detections)) / np.maximum(samples, 1))


def _only(detections: Detections, is_kept: Array) -> Detections:
    return detections if is_kept.all() else detections.subset(np.flatnonzero(is_kept))
