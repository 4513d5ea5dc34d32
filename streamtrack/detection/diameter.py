"""Tries a model on a sample of a picture, to measure its cells and to see how clearly the model finds them."""

from dataclasses import dataclass

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detection.decode import Peaks, find_peaks, suppress
from streamtrack.detection.model import Model
from streamtrack.detection.model_format import FOREGROUND, STRIDE_PX
from streamtrack.detection.normalise import normalise, rescale
from streamtrack.detection.outlines import paint_ellipses
from streamtrack.detection.pyramid import Pyramid, busiest
from streamtrack.ellipses import ellipse_area, equivalent_diameter

SMALLEST_PX = 5.0
SPECK_PX = 7.0
"""One or two objects smaller than this are taken for dust, and not for the cells."""
SAMPLE_DIAMETERS = 16
"""A trial looks at the busiest square of this side, so its cost does not grow with the frame."""
NOISE_SAMPLE_PX = 128
CONFIDENT = 0.5


@dataclass(frozen=True)
class Trial:
    """What a model finds when it expects cells of a certain width."""

    measured_px: float
    """The median width of the cells that it is confident of."""
    cells: int
    score: float
    """The mean of those cells."""
    evidence: float
    """How much of the frame's signal lies in cells that were seen clearly, at about the size tried.

    A count would favour speckle and nucleoli, and an area would favour one patch of haze. This lies between.
    """


def try_diameter(model: Model, pyramid: Pyramid, diameter_px: float) -> Trial | None:
    """Run the model on a sample of the picture as if its cells had this width. Returns None if it finds no cell."""
    finer_levels = pyramid[: max(int(np.log2(diameter_px / SMALLEST_PX)), 0) + 1]
    if all(map(_is_noise, reversed(finer_levels))):
        return None
    level = int(np.clip(np.log2(diameter_px / model.card.diameter_px), 0, len(pyramid) - 1))
    shrink = 2**level
    sample, share = busiest(pyramid[level], round(SAMPLE_DIAMETERS * diameter_px / shrink))
    scale = model.card.diameter_px / diameter_px
    pixels = rescale(sample, scale * shrink)
    contrast = cv2.blur(np.abs(pixels - np.median(pixels[::4, ::4])), (11, 11))[::STRIDE_PX, ::STRIDE_PX]
    maps = model.maps(normalise(pixels, model.card.light))
    peaks = suppress(find_peaks(maps, CONFIDENT), 0.6)
    widths = equivalent_diameter(ellipse_area(peaks.covariance), 2) * STRIDE_PX / scale
    if not len(peaks) or (len(peaks) < 3 and np.median(widths) < SPECK_PX):
        return None
    fit: Floats = np.exp(-0.5 * (np.log(widths / diameter_px) / 0.4) ** 2)
    rows, columns = np.clip(peaks.centre, 0, np.array(contrast.shape) - 1).astype(int).T
    signal = contrast[rows, columns] * widths**1.5
    evidence = ((peaks.score - CONFIDENT) * fit * signal).sum() / share * len(peaks) / (len(peaks) + 1)
    if model.card.compares_objects:  # among such cells there is much debris, which is small and gets low scores
        typical_px = np.quantile(widths, 0.5, weights=(peaks.score - CONFIDENT) ** 2, method="inverted_cdf")
        typical_px *= np.sqrt(_filled_share(maps, peaks))
    else:
        typical_px = np.median(widths)
    return Trial(max(float(typical_px), SMALLEST_PX), len(peaks), float(peaks.score.mean()), float(evidence))


def _filled_share(maps: Array, peaks: Peaks) -> float:
    """How much of their ellipses the cells cover. For spindles and for cells with arms, it is well below 1."""
    is_in_ellipse = paint_ellipses(peaks, maps.shape[1:], size=1.2) > 0
    covered = np.count_nonzero(is_in_ellipse & (maps[FOREGROUND] > 0))
    return float(np.clip(covered / ellipse_area(peaks.covariance).sum(), 0.5, 1))


def _is_noise(pixels: Array) -> bool:
    """Whether pixels are unrelated to their neighbours, even in the busiest part of the picture."""
    sample = busiest(pixels, NOISE_SAMPLE_PX)[0].astype(float)
    sample -= sample.mean()
    power = (sample**2).sum()
    adjacent = (sample[1:] * sample[:-1]).sum()
    two_apart = (sample[2:] * sample[:-2]).sum()
    # Shrinking relates adjacent pixels a little. Between others, chance gives a correlation of 1 / sqrt(size).
    return bool(adjacent <= 0.3 * power and abs(two_apart) <= 4 * power / np.sqrt(sample.size))
