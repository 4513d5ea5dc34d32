"""Small copies of two frames, which show whether the whole field has moved between them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamtrack.columns import Array, Floats

LONGEST_SIDE_PX = 192
GREY_LEVELS_PER_SD = 12
BACKGROUND_SD_PX = 8
"""Of the blur that is taken for uneven illumination, in a thumbnail's pixels."""
LEAST_CORRELATION = 0.3
LEAST_OVERLAP = 0.1


def thumbnail(image: Array) -> Array:
    """A small 8-bit copy of a plane, or of a stack's maximum projection."""
    shrink = _shrink(image.shape)
    stride = max(1, shrink // 2)  # averaging every pixel of a large frame would take too long
    sample = image[..., ::stride, ::stride].astype(np.float32)
    if sample.ndim == 3:
        sample = sample.max(axis=0)
    height, width = (max(1, side // shrink) for side in image.shape[-2:])
    small = cv2.resize(sample, (width, height), interpolation=cv2.INTER_AREA)
    small[~np.isfinite(small)] = 0
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(small))
    levels = (small - mean) * (GREY_LEVELS_PER_SD / (spread or 1))
    return np.asarray(np.clip(levels, -127, 127), np.int8)


@dataclass(frozen=True, eq=False)
class ThumbnailPair:
    """The thumbnails of an earlier frame and of the newest. Both frames have this `shape`."""

    before: Array
    now: Array
    shape: tuple[int, ...]

    def show_move(self, move_px: Floats) -> bool:
        """Whether the earlier picture, moved by so many of the frame's pixels, accounts for the new one.

        This is their partial correlation, given the earlier picture where it was. So whatever stays in place,
        such as dirt on the camera, counts neither for the move nor against it.
        """
        down, right = move_px[-2:] * np.divide(self.now.shape, self.shape[-2:])
        if math.hypot(down, right) < 0.5:
            return True  # too short for thumbnails to refute
        before = _detail(self.before)
        translation = np.array([[1, 0, right], [0, 1, down]])
        moved = np.asarray(cv2.warpAffine(before, translation, before.shape[::-1], borderValue=math.nan), np.float32)
        overlap = np.isfinite(moved)
        if overlap.mean() < LEAST_OVERLAP:
            return False
        observed = _unexplained(_detail(self.now)[overlap], before[overlap])
        predicted = _unexplained(moved[overlap], before[overlap])
        return bool(observed @ predicted > LEAST_CORRELATION * np.linalg.norm(observed) * np.linalg.norm(predicted))


def _shrink(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape[-2:]) / LONGEST_SIDE_PX)


def _detail(small: Array) -> Floats:
    pixels = small.astype(np.float32)
    return np.asarray(pixels - cv2.GaussianBlur(pixels, (0, 0), BACKGROUND_SD_PX))


def _unexplained(values: Floats, by: Floats) -> Floats:
    """What is left of `values` once the best multiple of `by` is taken away."""
    return np.asarray(values - by * float(values @ by) / max(float(by @ by), 1e-9))
