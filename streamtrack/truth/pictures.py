"""The pictures of an annotated set."""

from pathlib import Path

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import half_extents
from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder import source as folder
from streamtrack.sources.movies.source import must_open


def read_picture(file: Path, shape: tuple[int, ...] | None = None) -> Array:
    with must_open(file):
        pixels = folder.read_picture(file)[1]
    if pixels.ndim == 3 and (pixels.shape[-1] == 2 or (pixels[..., :3] == pixels[..., :1]).all()):
        pixels = pixels[..., 0]  # grey, stored with transparency or as colour
    if pixels.ndim != 2 or pixels.shape != (shape or pixels.shape):
        size = f" of {shape[1]} x {shape[0]} pixels" if shape else ""
        raise StreamtrackError(f"{file} is not a single grey plane{size}. Save it as one, in TIFF or PNG.")
    return pixels


def nearest_pixels(points: Floats, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """An index into a picture of this shape."""
    return tuple(np.clip(np.rint(points), 0, np.array(shape) - 1).astype(int).T)


def paint_overlapping(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Array:
    """A label image of ellipses, holding each one's row number plus 1.

    Where they overlap, a pixel goes to the one that it lies deepest in, so each keeps its middle.
    """
    labels, depth = np.zeros(shape, np.int32), np.full(shape, 4, np.float32)
    reach = half_extents(covariance_px2)
    low, high = (np.clip(np.ceil(centre_px + side * reach), 0, shape).astype(int) for side in (-1, 1))
    for k, inverse in enumerate(np.linalg.inv(covariance_px2)):
        box = np.s_[low[k, 0] : high[k, 0], low[k, 1] : high[k, 1]]
        y, x = (along - middle for along, middle in zip(np.ogrid[box], centre_px[k], strict=True))
        own = inverse[0, 0] * y**2 + 2 * inverse[0, 1] * y * x + inverse[1, 1] * x**2
        nearer = own < depth[box]
        labels[box][nearer], depth[box][nearer] = k + 1, own[nearer]
    return labels
