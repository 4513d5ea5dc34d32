"""Finds how wide the cells are, by asking the network at which magnification it sees them best."""

from dataclasses import dataclass

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detection.contract import STRIDE_PX
from streamtrack.detection.decode import find_peaks, suppress
from streamtrack.detection.model import Model
from streamtrack.detection.normalise import normalise, rescale, resizings
from streamtrack.detection.planes import HOST
from streamtrack.ellipses import ellipse_area, equivalent_diameter

CANDIDATES_PX = 7 * 1.6 ** np.arange(8)
SMALLEST_PX = 5.0
SPECK_PX = 7.0
"""One or two objects smaller than this are taken for dust, and not for the cells."""
SAMPLE_DIAMETERS = 16
"""Each try looks at the busiest square of this side, so its cost does not grow with the frame."""
CONFIDENT = 0.5


@dataclass(frozen=True)
class _Try:
    measured_px: float
    evidence: float
    """How much of the frame's signal lies in cells that were seen clearly, at about the size tried.

    A count would favour speckle and nucleoli, and an area would favour one patch of haze. This lies between.
    """


def estimate_diameter(model: Model, image: Array, current_px: float | None = None) -> float | None:
    """None if the frame shows no cell. `current_px` is kept unless it is clearly wrong."""
    pyramid = [rescale(image, 1.0)]
    while min(pyramid[-1].shape) >= 64:
        pyramid.append(pyramid[-1])
        for size in resizings(pyramid[-1].shape, 0.5)[0]:  # as `rescale` does, without its copy
            pyramid[-1] = HOST.shrink(pyramid[-1], size, 2)
    tries = [_try(model, pyramid, diameter) for diameter in CANDIDATES_PX if diameter < min(image.shape)]
    best = max(tries, key=lambda one: one.evidence, default=None)
    if best is None or not best.evidence:
        return current_px
    best = _try(model, pyramid, max(best.measured_px, SMALLEST_PX))
    if current_px is not None:
        held = _try(model, pyramid, current_px)
        # Nuclei that fade leave only their brightest patches, and those look like many small cells.
        lead = 10 if best.measured_px < current_px else 2
        if abs(np.log(best.measured_px / current_px)) < 0.25 or lead * held.evidence > best.evidence:
            return current_px
    return round(max(best.measured_px, SMALLEST_PX), 1)


def _try(model: Model, pyramid: list[Array], diameter_px: float) -> _Try:
    level = int(np.clip(np.log2(diameter_px / model.card.diameter_px), 0, len(pyramid) - 1))
    image, shrink = pyramid[level], 2**level
    sample, share = _busiest(image, round(SAMPLE_DIAMETERS * diameter_px / shrink))
    scale = model.card.diameter_px / diameter_px
    pixels = rescale(sample, scale * shrink)
    contrast = cv2.blur(np.abs(pixels - np.median(pixels[::4, ::4])), (11, 11))[::STRIDE_PX, ::STRIDE_PX]
    peaks = suppress(find_peaks(model.maps(normalise(pixels, model.card.light)), CONFIDENT), 0.6)
    widths = equivalent_diameter(ellipse_area(peaks.covariance), 2) * STRIDE_PX / scale
    if not len(peaks) or (len(peaks) < 3 and np.median(widths) < SPECK_PX):
        return _Try(diameter_px, 0.0)
    fit: Floats = np.exp(-0.5 * (np.log(widths / diameter_px) / 0.4) ** 2)
    signal = contrast[tuple(np.clip(peaks.centre, 0, np.array(contrast.shape) - 1).astype(int).T)] * widths**1.5
    evidence = ((peaks.score - CONFIDENT) * fit * signal).sum() / share * len(peaks) / (len(peaks) + 1)
    return _Try(float(np.median(widths)), float(evidence))


def _busiest(image: Array, side: int) -> tuple[Array, float]:
    """The square that holds the most cell-sized detail, and its share of the frame's."""
    if max(image.shape) <= side:
        return image, 1.0
    block = max(1, side // (2 * SAMPLE_DIAMETERS))
    coarse = cv2.resize(image, [max(1, n // block) for n in image.shape[::-1]], interpolation=cv2.INTER_AREA)
    detail = np.abs(coarse - cv2.blur(coarse, (7, 7)))
    detail = np.sqrt(np.maximum(detail - 2 * np.median(detail), 0))
    window = (side // block,) * 2
    within = cv2.boxFilter(detail, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT)
    middle = np.array(np.unravel_index(within.argmax(), within.shape)) * block
    top, left = np.clip(middle - side // 2, 0, np.maximum(np.array(image.shape) - side, 0))
    return image[top : top + side, left : left + side], float(within.max() + 1e-9) / float(detail.sum() + 1e-9)
