"""Reads and paints the pictures of an annotated set."""

from pathlib import Path

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import half_extents
from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder import pictures
from streamtrack.sources.movies.source import must_open

EDGE_DISTANCE_SQUARED = 4
"""The squared Mahalanobis distance from the centre of a filled ellipse to its edge."""


def read_picture(file: Path, shape: tuple[int, ...] | None = None) -> Array:
    """Read a single grey plane, which must have this shape if one is given."""
    with must_open(file):
        pixels = pictures.read_picture(file)[1]
    if pixels.ndim == 3:
        is_grey_with_transparency = pixels.shape[-1] == 2
        if is_grey_with_transparency or (pixels[..., :3] == pixels[..., :1]).all():
            pixels = pixels[..., 0]
    if pixels.ndim != 2 or (shape and pixels.shape != shape):
        size = f" of {shape[1]} x {shape[0]} pixels" if shape else ""
        raise StreamtrackError(f"{file} is not a single grey plane{size}. Save it as one, in TIFF or PNG.")
    return pixels


def nearest_pixels(points: Floats, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return an index that picks, from a picture of this shape, the pixel nearest to each point."""
    return tuple(np.clip(np.rint(points), 0, np.array(shape) - 1).astype(int).T)


def paint_overlapping(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Array:
    """Paint ellipses into a label image, each with its row number plus 1.

    Where they overlap, a pixel goes to the one that it lies deepest in, so each keeps its middle.
    """
    labels = np.zeros(shape, np.int32)
    least_distance = np.full(shape, EDGE_DISTANCE_SQUARED, np.float32)
    reach_px = half_extents(covariance_px2)
    starts = np.clip(np.ceil(centre_px - reach_px), 0, shape).astype(int)
    stops = np.clip(np.ceil(centre_px + reach_px), 0, shape).astype(int)
    for row, inverse in enumerate(np.linalg.inv(covariance_px2)):
        box = np.s_[starts[row, 0] : stops[row, 0], starts[row, 1] : stops[row, 1]]
        grid_y, grid_x = np.ogrid[box]
        dy = grid_y - centre_px[row, 0]
        dx = grid_x - centre_px[row, 1]
        distance = inverse[0, 0] * dy**2 + 2 * inverse[0, 1] * dy * dx + inverse[1, 1] * dx**2
        is_nearer = distance < least_distance[box]
        labels[box][is_nearer] = row + 1
        least_distance[box][is_nearer] = distance[is_nearer]
    return labels
