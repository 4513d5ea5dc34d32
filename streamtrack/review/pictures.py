"""The part of a frame that a page is looking at, at the size and contrast that it shows it."""

from typing import Annotated, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from streamtrack.columns import Array
from streamtrack.review.backend import PageRequest

LOSSLESS_PIXELS = 300_000
"""A picture with more pixels is sent as a JPEG."""
JPEG_QUALITY = 90
MOST_GAIN = 16
"""A faint window is brightened by at most this factor."""
SAMPLED_PIXELS = 200_000
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=1, le=4096)]


class Window(PageRequest):
    """The part of a frame to send. Its edges are shares of the frame, because a preview has fewer pixels than that."""

    left: Share
    top: Share
    right: Share
    bottom: Share
    width: Side
    height: Side
    """At most this many pixels are sent."""
    black: float
    white: float
    own_contrast: bool = False
    """Whether to fit the white to the middle of the window, so that a cell there is neither faint nor burnt out."""
    z: Annotated[int, Field(ge=-1)] = -1
    """The plane of a volume, or -1 for its brightest projection."""


class Picture(NamedTuple):
    """An encoded part of a frame."""

    file: bytes
    media_type: str
    edges: list[float]
    """Left, top, right and bottom as shares of the frame. They are the window's, moved out to whole pixels."""


class Levels(NamedTuple):
    """The range of an image's values, and within it a good black and a good white."""

    darkest: float
    black: float
    white: float
    brightest: float


def encode(image: Array, window: Window) -> Picture:
    """Cut a window from an image or a volume, and shrink it and set its contrast as the window says."""
    if image.ndim == 3 and window.z >= 0:
        image = image[min(window.z, len(image) - 1)]
    size_xy = np.array(image.shape[-2:][::-1])
    low_xy = np.minimum(np.floor(size_xy * (window.left, window.top)), size_xy - 1).astype(int)
    high_xy = np.maximum(np.ceil(size_xy * (window.right, window.bottom)), low_xy + 1).astype(int)
    pixels = _flattened(image[..., low_xy[1] : high_xy[1], low_xy[0] : high_xy[0]])
    wanted_xy = np.minimum(high_xy - low_xy, (window.width, window.height))
    shrink = int(((high_xy - low_xy) // wanted_xy).min())
    if shrink > 1:  # averaging is quick only by whole factors
        pixels = cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    grey = _eight_bit(cv2.resize(pixels, wanted_xy.tolist()).astype(np.float32), window)
    edges = [*(low_xy / size_xy).tolist(), *(high_xy / size_xy).tolist()]
    if grey.size <= LOSSLESS_PIXELS:
        return Picture(cv2.imencode(".png", grey)[1].tobytes(), "image/png", edges)
    _, jpeg = cv2.imencode(".jpeg", grey, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return Picture(jpeg.tobytes(), "image/jpeg", edges)


def levels(image: Array) -> Levels:
    """Choose the contrast for an image or a volume, from a sample of its pixels."""
    pixels = _flattened(image)
    sample = pixels[:: max(1, pixels.size // SAMPLED_PIXELS)].ravel()
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return Levels(0.0, 0.0, 0.0, 0.0)
    darkest, black, white, brightest = np.percentile(sample, [0, 0.5, 99.8, 100]).tolist()
    return Levels(darkest, black, white if white > black else brightest, brightest)


def _eight_bit(pixels: Array, window: Window) -> Array:
    """Map the window's black and white to 0 and 255. NaN becomes black."""
    span = window.white - window.black
    if window.own_contrast:
        middle = pixels[tuple(slice(side // 3, side - side // 3) for side in pixels.shape)]
        span = max(span / MOST_GAIN, levels(middle).white - window.black)
    gain = 255 / max(span, 1e-30)
    with np.errstate(all="ignore"):
        return np.fmin(np.fmax((pixels - window.black) * gain, 0), 255).astype(np.uint8)


def _flattened(pixels: Array) -> Array:
    """An image, or a volume's brightest projection, in a type that OpenCV takes."""
    pixels = pixels.max(axis=0) if pixels.ndim == 3 else pixels
    return pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32)
