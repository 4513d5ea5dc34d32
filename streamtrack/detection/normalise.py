"""Turns a raw frame into what the network reads, using that frame alone.

    input = asinh((image - background) / unit) / 2,   unit = max(4 · noise, peak / 100)

Offset, gain and bleaching cancel. An empty field stays noise at a fixed, low level instead of being
stretched, and the logarithm shows a faint nucleus as clearly as a neighbour a hundred times brighter.
"""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.contract import STRIDE_PX, Light

BLOCK_PX = 8
BACKGROUND_BLOCKS = 13
"""The background is what remains once everything narrower than this (four cells) is taken away."""


def rescale(image: Array, scale: float) -> Array:
    """As float32, about `scale` times the size, with pixels that hold no data set to the background."""
    pixels = _fill_blanks(image)
    size = [STRIDE_PX * max(1, round(side * scale / STRIDE_PX)) for side in image.shape]
    if size == list(image.shape):
        return pixels
    while pixels.shape[0] >= 2 * size[0] and pixels.shape[1] >= 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR)


def normalise(pixels: Array, light: Light = "fluorescence") -> Array:
    """`pixels` come from `rescale`, and are overwritten."""
    unit = _level_fluorescence(pixels) if light == "fluorescence" else _level_transmitted(pixels)
    pixels *= 1 / unit if unit > 0 else 0
    np.arcsinh(pixels, out=pixels)
    pixels *= 0.5
    return pixels


def eight_bit(image: Array, stretch: bool = False) -> Array:
    """As it would be shown: from black at its darkest to white at its brightest, bar outliers."""
    if image.dtype == np.uint8 and not stretch:
        return image
    pixels = _fill_blanks(image)
    low, high = np.percentile(pixels[:: max(1, pixels.size // 100_000)], [0.1, 99.9])
    pixels -= low
    pixels *= 255 / (high - low) if high > low else 0
    return np.asarray(np.clip(pixels, 0, 255, out=pixels), np.uint8)


def _level_transmitted(pixels: Array) -> float:
    """Cells are both darker and brighter than the background, which is therefore a wide mean. Returns the unit."""
    blocks = cv2.resize(pixels, [-(-side // BLOCK_PX) for side in pixels.shape[::-1]], interpolation=cv2.INTER_AREA)
    pixels -= cv2.resize(cv2.blur(cv2.blur(blocks, (BACKGROUND_BLOCKS,) * 2), (5, 5)), pixels.shape[::-1])
    typical = float(np.abs(pixels[:: max(1, pixels.size // 30_000)]).mean())
    return max(4 * _noise(pixels), typical, 1e-5 * float(np.abs(blocks).max()))


def _noise(pixels: Array) -> float:
    rows = pixels[:: max(1, pixels.size // 30_000)]
    steps = np.abs(rows[:, 3:] - rows[:, :-3]).ravel()
    # The lower quartile of the steps is 0.45 σ, and cells hardly touch it even in a full field.
    return float(np.partition(steps, len(steps) // 4)[len(steps) // 4]) / 0.45 if len(steps) else 0.0


def _level_fluorescence(pixels: Array) -> float:
    """Take the background away, and return the unit."""
    height, width = pixels.shape
    smooth = cv2.blur(np.ascontiguousarray(cv2.blur(pixels, (2, 2))[::2, ::2]), (2, 2))
    block = BLOCK_PX // 2
    darkest = np.ascontiguousarray(cv2.erode(smooth, np.ones((block, block), np.uint8))[::block, ::block])
    floor = cv2.morphologyEx(darkest, cv2.MORPH_OPEN, np.ones((BACKGROUND_BLOCKS,) * 2, np.uint8))
    pixels -= cv2.resize(cv2.blur(floor, (5, 5)), (width, height))
    peak = float((darkest - floor).max())
    return max(4 * _noise(pixels), peak / 100, 1e-6 * float(np.abs(floor).max()))


def _fill_blanks(image: Array) -> Array:
    """No data is NaN, infinity, or the zeros that registration and stitching leave far below the offset."""
    pixels = image.astype(np.float32)
    if image.dtype.kind == "f":
        np.nan_to_num(pixels, copy=False, nan=0, posinf=0, neginf=0)
    stride = max(1, int(np.sqrt(pixels.size / 10_000)))
    sample = pixels[::stride, ::stride]
    sample = sample[sample != 0]
    if len(sample) > pixels[::stride, ::stride].size / 2:
        darkest, low, middle = np.percentile(sample, [1, 10, 50])
        if darkest > middle / 2 and darkest > 3 * (low - darkest):
            pixels[pixels == 0] = low
    return pixels
