"""A picture at a series of magnifications, and the part of it that is most worth looking at."""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.normalise import rescale

Pyramid = list[Array]
"""A picture as float32, and then copies that are each half as wide as the one before."""
LEAST_SIDE_PX = 32
"""No copy in a pyramid has a shorter side than this."""


def pyramid_of(image: Array) -> Pyramid:
    """The pyramid of a raw picture. Pixels that hold no data are set to the background."""
    pyramid = [rescale(image, 1.0)]
    while min(pyramid[-1].shape) >= 2 * LEAST_SIDE_PX:
        height, width = pyramid[-1].shape
        pyramid.append(cv2.resize(pyramid[-1], (width // 2, height // 2), interpolation=cv2.INTER_AREA))
    return pyramid


def busiest(image: Array, side_px: int) -> tuple[Array, float]:
    """The square of this side that holds the most detail, and its share of the picture's detail."""
    if max(image.shape) <= side_px:
        return image, 1.0
    block = max(1, side_px // 32)
    coarse = cv2.resize(image, [max(1, side // block) for side in image.shape[::-1]], interpolation=cv2.INTER_AREA)
    detail = np.abs(coarse - cv2.blur(coarse, (7, 7)))
    detail = np.sqrt(np.maximum(detail - 2 * np.median(detail), 0))
    window = (side_px // block,) * 2
    within = cv2.boxFilter(detail, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT)
    middle = np.array(np.unravel_index(within.argmax(), within.shape)) * block
    top, left = np.clip(middle - side_px // 2, 0, np.maximum(np.array(image.shape) - side_px, 0))
    share = float(within.max() + 1e-9) / float(detail.sum() + 1e-9)
    return image[top : top + side_px, left : left + side_px], share
