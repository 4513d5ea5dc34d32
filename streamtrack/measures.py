"""What the raw pixels say about each object of a frame, in every channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Columns, Floats, Ints
from streamtrack.ellipses import equivalent_diameter
from streamtrack.masks import Masks
from streamtrack.rings import rings_around

SPIRAL_RADII = np.linspace(0.9, 1.8, 48)
SPIRAL_ANGLES = 2.4 * np.arange(48)
SPIRAL = SPIRAL_RADII * [np.zeros(48), np.sin(SPIRAL_ANGLES), np.cos(SPIRAL_ANGLES)]
"""Where the background is sampled: z, y and x from a cell's centre, in diameters."""
SPIRALS = 512
"""So many are sampled at once, which fits in a processor's cache."""
BAND_PIXELS = 2**18
"""About so many are summed at once, which fits in a processor's cache too."""


@dataclass(frozen=True, eq=False)
class Measures(Columns):
    """One row per object and, but for `border`, one column per channel. Sums are over finite pixels, and add up."""

    border: Bools
    """The object touches the edge of the frame."""
    total: Floats
    pixels: Ints
    """0 in a channel that has no image."""
    ring_total: Floats
    ring_pixels: Ints
    background: Floats
    """The level of a pixel."""
    saturated: Bools
    invalid: Bools
    """Some of its pixels are NaN or infinite."""

    @classmethod
    def none(cls, count: int, channels: int) -> Self:
        """The measures of objects that were not measured."""
        shape = count, channels
        return cls(
            border=np.zeros(count, bool),
            total=np.zeros(shape),
            pixels=np.zeros(shape, np.int32),
            ring_total=np.zeros(shape),
            ring_pixels=np.zeros(shape, np.int32),
            background=np.full(shape, np.nan),
            saturated=np.zeros(shape, bool),
            invalid=np.zeros(shape, bool),
        )

    @classmethod
    def of(
        cls, masks: Masks, centre: Floats, area: Floats, shape: tuple[int, ...], images: Sequence[Array | None]
    ) -> Self:
        """Measure objects in one image for each channel. A channel whose image is None is left unmeasured."""
        count = len(area)
        measures = cls.none(count, len(images))
        measures.border[masks.owner[_touch_border(masks, shape)]] = True
        if not len(masks) or all(image is None for image in images):
            return measures
        rings, occupied = rings_around(masks, area, shape)
        mask_pixels = masks.total(masks.length, count)
        ring_pixels = rings.total(rings.length, count)
        for channel, image in enumerate(images):
            if image is None:
                continue
            image = np.ascontiguousarray(image)
            measures.background[:, channel] = background_level(image, occupied, centre, area)
            measures.saturated[:, channel] = _are_saturated(masks, image, count)
            measures.pixels[:, channel] = mask_pixels
            measures.ring_pixels[:, channel] = ring_pixels
            if image.dtype.kind == "f" and not np.isfinite(image).all():
                is_finite = np.isfinite(image)
                measures.pixels[:, channel], measures.ring_pixels[:, channel] = _sums([masks, rings], is_finite, count)
                measures.invalid[:, channel] = measures.pixels[:, channel] < mask_pixels
                image = np.where(is_finite, image, 0)
            measures.total[:, channel], measures.ring_total[:, channel] = _sums([masks, rings], image, count)
        return measures


def background_level(image: Array, occupied: Array, centre: Floats, area: Floats) -> Floats:
    """For each cell, the median of those of 48 pixels on a spiral around it that are not `occupied`. NaN if all are."""
    diameter = equivalent_diameter(area, image.ndim)
    diameter = np.maximum(diameter, np.median(diameter))
    level = np.empty(len(area))
    for first in range(0, len(area), SPIRALS):
        cells = slice(first, first + SPIRALS)
        pixels = _spiral_pixels(centre[cells], diameter[cells], image.shape)
        samples = image.take(pixels)
        is_free = (occupied.take(pixels) == 0) & np.isfinite(samples)
        samples = np.sort(np.where(is_free, samples, np.float32("nan")), axis=1)  # NaN goes last
        level[cells] = samples[np.arange(len(samples)), np.count_nonzero(is_free, axis=1) // 2]
    return level


def _spiral_pixels(centre: Floats, diameter: Floats, shape: tuple[int, ...]) -> Ints:
    """Flat indices, with a row for each cell. A spiral is pressed against the frame's edge."""
    pixels = np.zeros((len(centre), len(SPIRAL_RADII)))
    for middle, side, offsets in zip(centre.T, shape, SPIRAL[-len(shape) :], strict=True):
        pixels *= side
        pixels += np.rint(middle[:, None] + diameter[:, None] * offsets).clip(0, side - 1)
    return pixels.astype(np.intp)


def _touch_border(masks: Masks, shape: tuple[int, ...]) -> Bools:
    """For each run, whether it touches the edge of its plane."""
    height, width = shape[-2:]
    row = masks.start // width
    y = row - row // height * height
    x = masks.start - row * width
    at_top_or_bottom = (y == 0) | (y == height - 1)
    at_a_side = (x == 0) | (x + masks.length == width)
    return np.asarray(at_top_or_bottom | at_a_side)


def _sums(regions: Sequence[Masks], image: Array, count: int) -> list[Floats]:
    """For each set of masks, the sum of the image over each of its `count` objects.

    A camera's pixels are summed once along the image, and a run's sum is the difference between its two ends. That is
    quicker than visiting each run's pixels, and it is exact. With floating-point pixels it would not be.
    """
    width = image.shape[-1]
    if image.dtype.kind not in "bu" or image.itemsize > 2 or width > 2**16:
        return [masks.sums(image, count) for masks in regions]
    flat = image.reshape(-1)
    band_size = width * max(1, BAND_PIXELS // width)
    band_starts = np.arange(0, len(flat) + band_size, band_size)
    first_runs = [masks.start.searchsorted(band_starts).tolist() for masks in regions]
    run_sums = [np.empty(len(masks), np.uint32) for masks in regions]
    running_sum = np.zeros(band_size + 1, np.uint32)  # it may wrap around, but no row's sum does
    for number, band_start in enumerate(band_starts[:-1].tolist()):
        band = flat[band_start : band_start + band_size]
        np.cumsum(band, dtype=np.uint32, out=running_sum[1 : len(band) + 1])
        for masks, first_run, sums in zip(regions, first_runs, run_sums, strict=True):
            runs = slice(first_run[number], first_run[number + 1])
            start = masks.start[runs] - band_start
            sums[runs] = running_sum.take(start + masks.length[runs]) - running_sum.take(start)
    return [masks.total(sums, count) for masks, sums in zip(regions, run_sums, strict=True)]


def _are_saturated(masks: Masks, image: Array, count: int) -> Bools:
    """For each object, whether it has a pixel at the top of the camera's range.

    That is the top of the type's range or, since 12 bits are stored in 16, a brightest value of 2ⁿ - 1 that recurs.
    """
    if image.dtype.kind in "ui":
        brightest = int(image.max())
        is_all_ones = (brightest + 1).bit_count() == 1
        is_top_of_type = brightest == np.iinfo(image.dtype).max
        if is_top_of_type or (brightest >= 255 and is_all_ones):
            is_brightest = image == brightest
            if is_top_of_type or np.count_nonzero(is_brightest) > 1:
                return _sums([masks], is_brightest, count)[0] > 0
    return np.zeros(count, bool)
