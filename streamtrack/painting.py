"""Turns ellipses and ellipsoids into pixels.

A pixel belongs to an ellipse if its centre lies in it: dᵀ C⁻¹ d ≤ D + 2, for an offset d from the centre, a
covariance C and D dimensions. An ellipse that holds no pixel's centre gets the pixel nearest to its own.
"""

import numpy as np

from streamtrack.columns import Array, Floats, Ints, ranks_within
from streamtrack.ellipses import half_extents, mahalanobis_squared
from streamtrack.masks import Masks, covered_once

ROUNDING_PX = 1e-9
"""A pixel's centre that lies exactly on the outline is inside."""


def ellipse_runs(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Masks:
    """The pixels of each ellipse in a frame of this shape, one ellipse after another. They may overlap."""
    owner, row = _rows_in_reach(centre_px, covariance_px2, shape)
    # Along a row, the rule is a quadratic in the offset x:  a x² + 2 b x + c ≤ 0
    inverse = np.linalg.inv(covariance_px2)[owner]
    offset = row - centre_px[owner, :-1]
    a = inverse[:, -1, -1]
    b = np.einsum("ni,ni->n", inverse[:, -1, :-1], offset)
    c = np.einsum("ni,nij,nj->n", offset, inverse[:, :-1, :-1], offset) - (len(shape) + 2)
    half_width_squared = (b / a) ** 2 - c / a
    half_width = np.sqrt(np.maximum(half_width_squared, 0)) + ROUNDING_PX
    middle = centre_px[owner, -1] - b / a
    left = np.ceil(middle - half_width).clip(0, shape[-1]).astype(np.int64)
    right = (np.floor(middle + half_width) + 1).clip(0, shape[-1]).astype(np.int64)
    start = np.ravel_multi_index(tuple(row.T), shape[:-1]) * shape[-1] + left
    runs = Masks(start, right - left, owner)[(half_width_squared > -ROUNDING_PX) & (left < right)]

    empty = np.setdiff1d(np.arange(len(centre_px)), runs.owner)
    nearest = np.rint(centre_px[empty]).clip(0, np.array(shape) - 1).astype(np.int64)
    single_pixels = Masks(np.ravel_multi_index(tuple(nearest.T), shape), np.ones(len(empty), np.int64), empty)
    runs = Masks.concat([runs, single_pixels])
    return runs[np.argsort(runs.owner, kind="stable")]


def unshared_ellipse_masks(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Masks:
    """The pixels that lie in just one of the ellipses. An ellipse whose centre is outside the frame has none."""
    is_in_frame = np.asarray(((centre_px > -1) & (centre_px < shape)).all(axis=1))
    runs = ellipse_runs(centre_px, covariance_px2, shape)
    runs = runs[is_in_frame[runs.owner]]
    return covered_once(runs.start, runs.stop, runs.owner)[0]


def paint_ellipses(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Array:
    """A label image that holds each ellipse's row number plus 1.

    Where ellipses overlap, a pixel goes to the one that it lies deepest in, so each keeps its middle.
    """
    runs = ellipse_runs(centre_px, covariance_px2, shape)
    unshared = covered_once(runs.start, runs.stop, runs.owner)[0]
    labels = unshared.paint(np.arange(1, len(centre_px) + 1, dtype=np.int32), shape)
    pixels = runs.pixels()
    is_shared = labels.take(pixels) == 0
    pixels = pixels[is_shared]
    owner = runs.owner.repeat(runs.length)[is_shared]
    depth = distances_squared(pixels, centre_px[owner], covariance_px2[owner], shape)
    order = np.lexsort((depth, pixels))
    deepest = order[np.unique(pixels[order], return_index=True)[1]]
    labels.put(pixels[deepest], owner[deepest] + 1)
    return labels


def distances_squared(pixels: Ints, centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Floats:
    """dᵀ C⁻¹ d for each of these flat indices. There is one ellipse for all of them, or one for each."""
    points = np.column_stack(np.unravel_index(pixels, shape))
    return mahalanobis_squared(points - centre_px, covariance_px2.reshape(-1, len(shape), len(shape)))


def _rows_in_reach(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Every row of pixels that crosses an ellipse's bounding box: the ellipse's number, and the row's (y) or (z, y)."""
    reach = half_extents(covariance_px2) + ROUNDING_PX
    first = np.ceil(centre_px - reach).clip(0, shape).astype(np.int64)
    stop = (np.floor(centre_px + reach) + 1).clip(0, shape).astype(np.int64)
    owner = np.arange(len(centre_px))
    rows = np.zeros((len(owner), 0), np.int64)
    for axis in range(len(shape) - 1):
        counts = (stop - first)[owner, axis]
        owner = owner.repeat(counts)
        rows = np.column_stack([rows.repeat(counts, axis=0), first[owner, axis] + ranks_within(counts)])
    return owner, rows
