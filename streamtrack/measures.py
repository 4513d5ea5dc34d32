"""What the raw pixels say about each object of a frame, in every channel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Columns, Floats, Ints, renumber
from streamtrack.ellipses import equivalent_diameter
from streamtrack.masks import Masks

GAP_DIAMETERS, RING_DIAMETERS = 0.08, 0.25
"""The ring lies between these distances from the outline. The gap keeps the nucleus's own blur out of it."""
SPIRAL = np.linspace(0.9, 1.8, 48) * [wave(2.4 * np.arange(48)) for wave in (np.zeros_like, np.sin, np.cos)]
"""Where the background is sampled: z, y and x from a cell's centre, in diameters."""
BAND_PIXELS, SPIRALS = 2**18, 512
"""So much is worked on at once. It fits in a processor's cache, and bounds the memory of a large frame."""


@dataclass(frozen=True, eq=False)
class Measures(Columns):
    """One row per object and, but for `border`, one column per channel. Sums are over finite pixels, and add up."""

    border: Bools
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
        kinds = (float, np.int32, float, np.int32, bool, bool)
        total, pixels, ring_total, ring_pixels, saturated, invalid = (np.zeros((count, channels), k) for k in kinds)
        return cls(np.zeros(count, bool), total, pixels, ring_total, ring_pixels, total * np.nan, saturated, invalid)

    @classmethod
    def of(
        cls, masks: Masks, centre: Floats, area: Floats, shape: tuple[int, ...], images: Sequence[Array | None]
    ) -> Self:
        count, own = len(area), cls.none(len(area), len(images))
        y, x = np.unravel_index(masks.start, shape)[-2:]
        own.border[masks.owner[(y == 0) | (x == 0) | (y == shape[-2] - 1) | (x + masks.length == shape[-1])]] = True
        if not len(masks) or all(image is None for image in images):
            return own
        ring, occupied = _rings(masks, area, shape)
        for k, image in enumerate(images):
            if image is not None:
                image = np.ascontiguousarray(image)
                own.total[:, k], own.pixels[:, k], brightest = _finite_sums(masks, image, count)
                own.ring_total[:, k], own.ring_pixels[:, k], _ = _finite_sums(ring, image, count)
                own.invalid[:, k] = own.pixels[:, k] < masks.total(masks.length, count)
                own.background[:, k] = background_level(image, occupied, centre, area)
                if _saturates(image, brightest):
                    at_top = [part.run_sums(image.take(part.pixels()) == brightest) for part in masks.parts()]
                    own.saturated[:, k] = masks.total(np.concatenate(at_top), count) > 0
        return own


def background_level(image: Array, occupied: Array, centre: Floats, area: Floats) -> Floats:
    """The median of the free pixels among 48 on a spiral around each cell; NaN if none is free."""
    diameter, flat, taken = equivalent_diameter(area, image.ndim), image.reshape(-1), occupied.reshape(-1)
    diameter, level = np.maximum(diameter, np.median(diameter))[:, None], np.empty(len(area))
    for first in range(0, len(area), SPIRALS):
        rows, where = slice(first, first + SPIRALS), np.zeros((), int)
        for middle, side, turns in zip(centre[rows].T, image.shape, SPIRAL[-image.ndim :], strict=True):
            where = where * side + np.rint(middle[:, None] + diameter[rows] * turns).clip(0, side - 1).astype(int)
        samples = flat[where]
        samples = np.sort(np.where((taken[where] != 0) | np.isinf(samples), np.float32("nan"), samples), axis=1)
        level[rows] = samples[np.arange(len(samples)), (~np.isnan(samples)).sum(axis=1) // 2]
    return level


def _rings(masks: Masks, area: Floats, shape: tuple[int, ...]) -> tuple[Masks, Array]:
    """Pixels that are near one object only, and an image that is non-zero near any. A volume goes plane by plane."""
    depth = 1.0
    if len(shape) == 3:  # by the area of a mean cross-section
        planes = np.unique(masks.owner.astype(np.int64) * shape[0] + masks.start // (shape[1] * shape[2]))
        depth = len(planes) / len(area)
    diameter = float(np.sqrt(4 / np.pi * np.median(area) / depth))
    gap = max(1, round(GAP_DIAMETERS * diameter))
    reach = max(gap + 1, round(RING_DIAMETERS * diameter))
    height, width = shape[-2:]
    occupied, rings, band = np.zeros(shape, bool).reshape(-1, width), [], max(BAND_PIXELS // width, 16 * reach)
    for plane, row in itertools.product(range(0, len(occupied), height), range(0, height, band)):
        # In rows of all planes: those seen, and those kept.
        first, start, stop, last = (plane + min(max(0, row + k), height) for k in (-reach, 0, band, band + reach))
        seen = masks[slice(*masks.start.searchsorted([first * width, last * width]))]
        if not len(seen):
            continue
        (owners, local), kept = renumber(seen.owner), slice(start - first, stop - first)
        beyond = len(owners) + 1
        numbers = np.arange(1, beyond, dtype=np.uint8 if beyond < 2**8 else np.uint16 if beyond < 2**16 else np.float32)
        # Numbered both ways, the highest within reach is the same object only where there is just one.
        up = Masks(seen.start - first * width, seen.length, local).paint(numbers, (last - first, width))
        down, near = _grown((beyond - up) * (up > 0), 0, reach)[kept], _grown(up, 0, gap)
        up = _grown(near, gap, reach)[kept]
        np.not_equal(up, 0, out=occupied[start:stop])
        down += up
        up *= (down == beyond) & (near[kept] == 0)
        ring, names = Masks.encode(up)
        rings.append(Masks(ring.start + start * width, ring.length, owners[names.astype(int) - 1][ring.owner]))
    return Masks.concat(rings), occupied


def _grown(plane: Array, start: int, stop: int) -> Array:
    """Crosses and squares in turn grow an octagon, which is close to a disc and far quicker."""
    import cv2  # a linker alone does without it

    squares = stop // 2 - start // 2
    plane = cv2.dilate(plane, np.ones((2 * squares + 1,) * 2, np.uint8))
    return cv2.dilate(plane, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), iterations=stop - start - squares)


def _finite_sums(masks: Masks, image: Array, count: int) -> tuple[Floats, Floats, int]:
    """Each object's sum and its number of finite pixels. Then the highest value of all, if they are integers."""
    sums: list[Floats] = [np.zeros(0)]
    sizes, brightest = sums.copy(), 0
    for part in masks.parts():
        values = image.take(part.pixels())
        if values.dtype.kind == "f":
            finite = np.isfinite(values)
            sums.append(part.run_sums(np.where(finite, values, 0)))
            sizes.append(part.run_sums(finite))
        else:
            sums.append(part.run_sums(values))
            sizes.append(part.length.astype(float))
            brightest = max(brightest, int(values.max()))
    return masks.total(np.concatenate(sums), count), masks.total(np.concatenate(sizes), count), brightest


def _saturates(image: Array, top: int) -> bool:
    """At the top of the type's range or, since 12 bits are stored in 16, at a brightest value of 2ⁿ - 1 that recurs."""
    if image.dtype.kind not in "ui":
        return False
    if top == np.iinfo(image.dtype).max:
        return True
    return bool(top >= 255 and not top & (top + 1) and image.max() == top and np.count_nonzero(image == top) > 1)
