"""Reads the pictures of an annotated set, and finds its points in them."""

from pathlib import Path

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder import pictures
from streamtrack.sources.movies.source import must_open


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
