"""Measures how much of a picture looks like the cells that were found, and yet lies outside all of them.

A detector that misses the same cells in every frame leaves no trace in the lineage. Only the picture shows it.
"""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter

WORKING_DIAMETER_PX = 8
"""The picture is shrunk until a typical cell is about this wide."""
MOST_POINTS = 256
"""The longest side of the shrunken picture. Of a larger one, only the middle is looked at."""
DIMMEST = 0.03
"""Contrast is linear up to the background's spread, or up to this share of the cells' contrast."""
CELL_LIKE = 0.45
"""A place looks like a cell if its detail is this far on the way from the background's to that of the cells."""


def overlooked_share(image: Array, detections: Detections) -> float | None:
    """Of the area that looks like cells, the share that no detection covers. None if that cannot be told."""
    if image.ndim != 2 or detections.masks is None or detections.shape != image.shape or not len(detections):
        return None
    diameter_px = float(np.median(equivalent_diameter(detections.area_px, 2)))
    shrink = max(1, round(diameter_px / WORKING_DIAMETER_PX))
    pixels = _shrunk(image, shrink)
    is_cell = _shrunk(detections.masks.paint(np.ones(len(detections), np.uint8), image.shape), shrink) > 0.5
    if not is_cell.any() or is_cell.all():
        return None
    pixels = _compressed(pixels, is_cell)
    slope = cv2.magnitude(cv2.Sobel(pixels, -1, 1, 0), cv2.Sobel(pixels, -1, 0, 1))
    detail = cv2.GaussianBlur(slope, (0, 0), WORKING_DIAMETER_PX / 4)
    of_background = np.percentile(detail, 10)
    of_cells = np.median(detail[is_cell])
    is_cell_like = detail > of_background + CELL_LIKE * (of_cells - of_background)
    is_near_cell = cv2.dilate(is_cell.astype(np.uint8), np.ones((WORKING_DIAMETER_PX - 1,) * 2, np.uint8)) > 0
    overlooked = np.count_nonzero(is_cell_like & ~is_near_cell)
    return overlooked / (overlooked + np.count_nonzero(is_cell_like & is_near_cell) + 1)


def _compressed(pixels: Array, is_cell: Array) -> Array:
    """On a logarithmic scale around the background's level, so that dim cells count nearly as much as bright ones."""
    contrast = pixels - np.median(pixels[~is_cell])
    unit = max(np.median(np.abs(contrast[~is_cell])), DIMMEST * np.median(np.abs(contrast[is_cell])))
    return np.asarray(np.arcsinh(contrast / (unit or 1)), np.float32)


def _shrunk(image: Array, shrink: int) -> Array:
    """The middle of the image, with each square of `shrink` pixels a side averaged to one."""
    height, width = (max(1, min(MOST_POINTS, side // shrink)) for side in image.shape)
    top = max(0, image.shape[0] - height * shrink) // 2
    left = max(0, image.shape[1] - width * shrink) // 2
    middle = image[top : top + height * shrink, left : left + width * shrink].astype(np.float32)
    return np.nan_to_num(cv2.resize(middle, (width, height), interpolation=cv2.INTER_AREA), posinf=0, neginf=0)
