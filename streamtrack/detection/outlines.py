"""Masks for detectors that give only ellipses. Both label images hold each peak's row number plus 1."""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.decode import Peaks
from streamtrack.detection.normalise import eight_bit
from streamtrack.ellipses import axes_from_covariance

SEED = 0.75
REACH = 1.45
"""The watershed looks for the outline between these multiples of the ellipse."""
SUBPIXEL_BITS = 4


def paint_ellipses(peaks: Peaks, shape: tuple[int, ...], size: float = 1.0) -> Array:
    """A label image of the peaks' ellipses, at `size` times their size. Where two overlap, the better lies on top."""
    labels = np.zeros(shape, np.int32)
    major, minor, angle = axes_from_covariance(peaks.covariance)
    # OpenCV's fill reaches half a pixel beyond the outline that it is given.
    radii = np.maximum(np.column_stack([major, minor]) * size / 2 - 0.5, 0)
    axes = _in_subpixels(radii)
    centres = _in_subpixels(peaks.centre[:, ::-1])
    for row in reversed(range(len(peaks))):
        cv2.ellipse(labels, centres[row], axes[row], np.degrees(angle[row]), 0, 360, row + 1, -1, shift=SUBPIXEL_BITS)
    return labels


def _in_subpixels(lengths_px: Array) -> list[list[int]]:
    subpixels: list[list[int]] = np.rint(lengths_px * 2**SUBPIXEL_BITS).astype(int).tolist()
    return subpixels


def watershed(peaks: Peaks, image: Array) -> Array:
    """Grow each ellipse's core over the image until it meets a neighbour or the background."""
    background = len(peaks) + 1
    markers = paint_ellipses(peaks, image.shape, SEED)
    markers[paint_ellipses(peaks, image.shape, REACH) == 0] = background
    # The square root lets the edge of a faint cell count. OpenCV gives up the outermost pixels, hence the padding.
    grey = cv2.GaussianBlur(np.sqrt(eight_bit(image, stretch=True) * np.float32(255)), (0, 0), 0.8).astype(np.uint8)
    padded = cv2.cvtColor(np.pad(grey, 1, "edge"), cv2.COLOR_GRAY2BGR)
    flooded = cv2.watershed(padded, np.pad(markers, 1))[1:-1, 1:-1]
    labels = np.where(flooded == background, 0, np.maximum(flooded, 0)).astype(np.float32)
    # The dividing lines, marked -1, go to a cell beside them.
    return np.where(flooded < 0, cv2.dilate(labels, np.ones((3, 3), np.uint8)), labels).astype(np.int32)
