"""Turns a raw frame into what the network reads, using that frame alone.

    input = asinh((image - background) / unit) / 2,   unit = max(4 · noise, peak / 100)

Offset, gain and bleaching cancel. An empty field stays noise at a fixed, low level instead of being
stretched, and the logarithm shows a faint nucleus as clearly as a neighbour a hundred times brighter.
"""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.model_format import STRIDE_PX, Light
from streamtrack.detection.pixel_operations import HOST, Plane, Planes, Size

BLOCK_PX = 8
BACKGROUND_BLOCKS = 13
"""The background is what remains once everything narrower than this (four cells) is taken away."""
LEAST_UNIT = 1e-37
NOISE_SAMPLE = 30_000


def network_input(
    ops: Planes, image: Plane, blank: Plane, *sizes: Size, shrinks: tuple[bool, ...], light: Light
) -> tuple[Plane]:
    """The step from a raw frame to the network's input."""
    return (normalise(_resized(ops, image, blank, sizes, shrinks), light, ops),)


def rescale(image: Array, scale: float) -> Array:
    """The image as float32 and at about `scale` times its size. Pixels that hold no data get the background."""
    pixels: Array = _resized(HOST, image, blank_level(image), *resizings(image.shape, scale))
    return pixels


def scaled_shape(shape: tuple[int, ...], scale: float) -> tuple[int, ...]:
    """The shape of a rescaled frame, which holds a whole number of map points."""
    return tuple(STRIDE_PX * max(1, round(side * scale / STRIDE_PX)) for side in shape)


def resizings(shape: tuple[int, ...], scale: float) -> tuple[tuple[Size, ...], tuple[bool, ...]]:
    """The sizes that a frame passes through, and whether each is reached by averaging or else by interpolating."""
    final = scaled_shape(shape, scale)
    sizes: list[Size] = []
    shrinks = []
    while shape[0] >= 2 * final[0] and shape[1] >= 2 * final[1]:  # halving is much quicker than any other averaging
        shape = (shape[0] // 2, shape[1] // 2)
        sizes.append(shape)
        shrinks.append(True)
    if shape != final:
        sizes.append(final)
        shrinks.append(scale < 0.7)
    return tuple(sizes), tuple(shrinks)


def blank_level(image: Array) -> float:
    """What to put in pixels with no data: NaN, infinity, or the zeros that stitching leaves far below the offset."""
    stride = max(1, int(np.sqrt(image.size / 10_000)))
    sample = HOST.floats(image[::stride, ::stride])
    known = np.sort(sample[sample != 0])
    if len(known) <= sample.size / 2:
        return 0.0
    darkest, low, middle = (float(known[len(known) * percent // 100]) for percent in (1, 10, 50))
    is_far_above_zero = darkest > middle / 2 and darkest > 3 * (low - darkest)
    return low if is_far_above_zero else 0.0


def normalise(pixels: Plane, light: Light = "fluorescence", ops: Planes = HOST) -> Plane:
    """Apply the formula above to pixels that come from `rescale`. They are overwritten."""
    find_background = _fluorescent_background if light == "fluorescence" else _transmitted_background
    background, least_unit = find_background(ops, pixels)
    pixels = ops.subtract_resized(pixels, background)
    rows = pixels[:: ops.maximum(pixels.size // NOISE_SAMPLE, 1)]
    # The lower quartile of the steps is 0.45 σ, and cells hardly touch it even in a full field.
    typical_step = ops.lower_quartile(abs(rows[:, 3:] - rows[:, :-3]))
    unit = ops.maximum(typical_step * (4 / 0.45), least_unit)
    if light == "transmitted":
        unit = ops.maximum(unit, abs(rows).mean())
    # A step may not branch on its data, so this is how a frame without any contrast becomes zeros.
    pixels *= (unit > 0) / ops.maximum(unit, LEAST_UNIT)
    pixels = ops.arcsinh(pixels)
    pixels *= 0.5
    return pixels


def eight_bit(image: Array, stretch: bool = False) -> Array:
    """The image as it would be shown: from black at its darkest to white at its brightest, bar outliers."""
    if image.dtype == np.uint8 and not stretch:
        return image
    blank = blank_level(image)
    # Counts without blank pixels need no copy as floats, which would take most of the time.
    is_plain_counts = image.dtype == np.uint16 and (not blank or image.min() > 0)
    pixels = image if is_plain_counts else HOST.floats(image, blank)
    rows = pixels[:: max(1, pixels.size // 100_000)]
    sample = np.sort(rows.astype(np.float32), axis=None)  # most processors sort 16-bit numbers ten times slower
    low = float(sample[len(sample) // 1000])
    high = float(sample[-1 - len(sample) // 1000])
    gain = 255 / (high - low) if high > low else 0
    if is_plain_counts:
        return cv2.addWeighted(pixels, gain, pixels, 0, -low * gain, dtype=cv2.CV_8U)  # scales and clips in one pass
    return np.asarray(cv2.convertScaleAbs(np.clip(pixels, low, high) - low, alpha=gain))


def _resized(ops: Planes, image: Plane, blank: Plane, sizes: tuple[Size, ...], shrinks: tuple[bool, ...]) -> Plane:
    if shrinks == (False,):
        return ops.resize(image, sizes[0], before=lambda rows: ops.floats(rows, blank))
    pixels = ops.floats(image, blank)
    for size, shrink in zip(sizes, shrinks, strict=True):
        pixels = ops.shrink(pixels, size, 2) if shrink else ops.resize(pixels, size)
    return pixels


def _transmitted_background(ops: Planes, pixels: Plane) -> tuple[Plane, Plane]:
    """The background in blocks, and the least unit. Cells are both darker and brighter, so it is a wide mean."""
    blocks = ops.shrink(pixels, [(side + (BLOCK_PX - 1)) // BLOCK_PX for side in pixels.shape], BLOCK_PX)
    return ops.blur(ops.blur(blocks, BACKGROUND_BLOCKS), 5), abs(blocks).max() * 1e-5


def _fluorescent_background(ops: Planes, pixels: Plane) -> tuple[Plane, Plane]:
    """The background in blocks, and the least unit. Cells are brighter, so it is a morphological opening."""
    block = BLOCK_PX // 2
    darkest = ops.erode(ops.blur(ops.halve(pixels), 2), block)[::block, ::block]
    floor = ops.dilate(ops.erode(darkest, BACKGROUND_BLOCKS), BACKGROUND_BLOCKS)
    least_unit = ops.maximum((darkest - floor).max() / 100, abs(floor).max() * 1e-6)
    return ops.blur(floor, 5), least_unit
