"""What the raw pixels say about each object of a frame, in every channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Columns, Floats, Ints
from streamtrack.ellipses import equivalent_diameter
from streamtrack.masks import Masks

GAP_DIAMETERS, RING_DIAMETERS = 0.08, 0.25
"""The ring lies between these distances from the outline. The gap keeps the nucleus's own blur out of it."""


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
        inside, around = masks.pixels(), ring.pixels()
        for k, image in enumerate(images):
            if image is not None:
                values = image.reshape(-1)[inside]
                own.total[:, k], own.pixels[:, k] = _finite_sums(masks, values, count)
                own.ring_total[:, k], own.ring_pixels[:, k] = _finite_sums(ring, image.reshape(-1)[around], count)
                own.invalid[:, k] = own.pixels[:, k] < masks.total(masks.length, count)
                own.background[:, k] = background_level(image, occupied, centre, area)
                if (top := _saturation(image, values)) is not None:
                    own.saturated[:, k] = masks.sums_of(values == top, count) > 0
        return own


def background_level(image: Array, occupied: Array, centre: Floats, area: Floats) -> Floats:
    """The median of the free pixels among 48 on a spiral around each cell; NaN if none is free."""
    turn = np.arange(48)
    spiral = np.zeros((len(turn), image.ndim))
    spiral[:, -2:] = (np.linspace(0.9, 1.8, len(turn)) * [np.sin(2.4 * turn), np.cos(2.4 * turn)]).T
    diameter = equivalent_diameter(area, image.ndim)
    points = np.rint(centre[:, None] + np.maximum(diameter, np.median(diameter))[:, None, None] * spiral)
    where = np.ravel_multi_index(tuple(np.moveaxis(points.astype(int), -1, 0)), image.shape, mode="clip")
    samples = image.reshape(-1)[where]
    samples = np.sort(np.where((occupied.reshape(-1)[where] != 0) | np.isinf(samples), np.nan, samples), axis=1)
    level: Floats = samples[np.arange(len(area)), (~np.isnan(samples)).sum(axis=1) // 2]
    return level


def _rings(masks: Masks, area: Floats, shape: tuple[int, ...]) -> tuple[Masks, Array]:
    """Pixels that are near one object only, and an image that is non-zero near any. A volume goes plane by plane."""
    kind, depth = np.uint16 if len(area) < 2**16 - 1 else np.float32, 1.0
    if len(shape) == 3:  # by the area of a mean cross-section
        planes = np.unique(masks.owner.astype(np.int64) * shape[0] + masks.start // (shape[1] * shape[2]))
        depth = len(planes) / len(area)
    diameter = float(np.sqrt(4 / np.pi * np.median(area) / depth))
    gap = max(1, round(GAP_DIAMETERS * diameter))
    reach = max(gap + 1, round(RING_DIAMETERS * diameter))
    numbers = np.arange(1, len(area) + 1)
    # Numbered both ways, the highest within reach is the same object only where there is just one.
    up, down = (masks.paint(values.astype(kind), shape).reshape(-1, *shape[-2:]) for values in (numbers, numbers[::-1]))
    near = np.array([_grown(plane, 0, gap) for plane in up])
    up, down = np.array([_grown(plane, gap, reach) for plane in near]), np.array([_grown(p, 0, reach) for p in down])
    ring, names = Masks.encode((up * ((up + down == len(area) + 1) & (near == 0))).reshape(shape))
    return Masks(ring.start, ring.length, names.astype(np.int32)[ring.owner] - 1), up


def _grown(plane: Array, start: int, stop: int) -> Array:
    """Crosses and squares in turn grow an octagon, which is close to a disc and far quicker."""
    import cv2  # a linker alone does without it

    squares = stop // 2 - start // 2
    plane = cv2.dilate(plane, np.ones((2 * squares + 1,) * 2, np.uint8))
    return cv2.dilate(plane, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), iterations=stop - start - squares)


def _finite_sums(masks: Masks, values: Array, count: int) -> tuple[Floats, Floats]:
    if values.dtype.kind != "f":
        return masks.sums_of(values, count), masks.total(masks.length, count)
    finite = np.isfinite(values)
    return masks.sums_of(np.where(finite, values, 0), count), masks.sums_of(finite, count)


def _saturation(image: Array, values: Array) -> int | None:
    """The top of the type's range or, since 12 bits are stored in 16, a brightest value of 2ⁿ - 1 that recurs."""
    if image.dtype.kind not in "ui":
        return None
    top = int(values.max(initial=0))
    if top == np.iinfo(image.dtype).max:
        return top
    clipped = top >= 255 and not top & (top + 1) and image.max() == top and np.count_nonzero(image == top) > 1
    return top if clipped else None
