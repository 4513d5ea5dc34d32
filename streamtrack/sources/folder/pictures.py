"""Reads one picture file of a folder: a TIFF, PNG, JPEG, BMP or .npy file."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np

from streamtrack.columns import Array
from streamtrack.sources.axes import Stack
from streamtrack.sources.movies import npy, tiff
from streamtrack.sources.sharing import read_shared

JPEG_START = b"\xff\xd8"
JPEG_END = b"\xff\xd9"


def read_picture(file: Path, described: bool = False) -> tuple[Stack, Array]:
    """Return what a file says of itself, and its pixels. Its units and channel names are read only if `described`."""
    suffix = file.suffix.lower()
    if suffix in tiff.SUFFIXES:
        return tiff.read_time_point(file, described)
    if suffix == npy.SUFFIX:
        return npy.read_time_point(file)
    content = read_shared(file)
    if content.startswith(JPEG_START) and JPEG_END not in content[-4096:]:
        raise ValueError("the JPEG is cut short")  # its decoder would fill in grey
    codec = suffix[1:].replace("jpg", "jpeg")
    pixels = _decode_bmp(content) if codec == "bmp" else imagecodecs.imread(content, [codec])
    return Stack(str(file), pixels.shape, str(pixels.dtype), "yxs"[: pixels.ndim]), pixels


def _decode_bmp(content: bytes) -> Array:
    """imagecodecs believes the header, and crashes the process on a file that holds less."""
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("the BMP is cut short or damaged")
    is_bgr = pixels.ndim == 3
    return pixels[..., 2::-1] if is_bgr else pixels
