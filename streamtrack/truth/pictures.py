"""Reads one picture of an annotated set."""

from pathlib import Path

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.sources.tiff import SUFFIXES, read_tiff


def read_picture(file: Path, shape: tuple[int, ...] | None = None) -> Array:
    pixels = read_tiff(file) if file.suffix.lower() in SUFFIXES else cv2.imdecode(np.fromfile(file, np.uint8), -1)
    if pixels is not None and pixels.ndim == 3 and (pixels[..., :3] == pixels[..., :1]).all():
        pixels = pixels[..., 0]  # grey, stored as colour
    if pixels is None or pixels.ndim != 2 or pixels.shape != (shape or pixels.shape):
        size = f" of {shape[1]} x {shape[0]} pixels" if shape else ""
        raise StreamtrackError(f"{file} is not a single grey plane{size}. Save it as one, in TIFF or PNG.")
    return pixels
