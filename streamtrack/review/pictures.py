"""The part of a frame that a page is looking at, at the size and contrast that it shows it."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from streamtrack.columns import Array
from streamtrack.review.backend import Asked

LOSSLESS_PIXELS, JPEG_QUALITY, MOST_GAIN = 300_000, 90, 16
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=1, le=4096)]


class Window(Asked):
    """Its edges are shares of the frame, because a preview has fewer pixels than the frame that it stands for."""

    left: Share
    top: Share
    right: Share
    bottom: Share
    width: Side
    height: Side
    """At most this many pixels are sent."""
    black: float
    white: float
    brighten: bool = False
    """If its middle is faint, by up to MOST_GAIN."""
    z: Annotated[int, Field(ge=-1)] = -1
    """The plane of a volume, or -1 for its brightest projection."""


def encode(plane: Array, window: Window) -> tuple[bytes, str, list[float]]:
    """The file, its media type, and the edges that it really has: those of whole pixels."""
    if plane.ndim == 3 and window.z >= 0:
        plane = plane[min(window.z, len(plane) - 1)]
    size = np.array(plane.shape[:-3:-1])
    low = np.minimum(np.floor(size * (window.left, window.top)), size - 1).astype(int)
    high = np.maximum(np.ceil(size * (window.right, window.bottom)), low + 1).astype(int)
    pixels = _flat(plane[..., low[1] : high[1], low[0] : high[0]])
    wanted = np.minimum(high - low, (window.width, window.height))
    if (shrink := int(((high - low) // wanted).min())) > 1:  # averaging is quick only by whole factors
        pixels = cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    pixels = cv2.resize(pixels, wanted.tolist()).astype(np.float32)
    span = window.white - window.black
    if window.brighten:
        middle = pixels[tuple(slice(side // 3, side - side // 3) for side in pixels.shape)]
        span = min(span, max(span / MOST_GAIN, levels(middle)[2] - window.black))
    gain = 255 / max(span, 1e-30)
    with np.errstate(all="ignore"):
        grey = np.fmin(np.fmax((pixels - window.black) * gain, 0), 255).astype(np.uint8)  # NaN becomes black
    kind = "png" if grey.size <= LOSSLESS_PIXELS else "jpeg"
    file = cv2.imencode(f".{kind}", grey, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if kind == "jpeg" else [])[1]
    return file.tobytes(), f"image/{kind}", [*(low / size).tolist(), *(high / size).tolist()]


def levels(plane: Array) -> list[float]:
    """The darkest value, a good black, a good white, and the brightest."""
    pixels = _flat(plane)
    sample = pixels[:: max(1, pixels.size // 200_000)].ravel()
    sample = sample[np.isfinite(sample)]
    darkest, black, white, brightest = np.percentile(sample, [0, 0.5, 99.8, 100]) if len(sample) else np.zeros(4)
    return [float(own) for own in (darkest, black, white if white > black else brightest, brightest)]


def _flat(pixels: Array) -> Array:
    """A volume's brightest projection, in a type that OpenCV takes."""
    pixels = pixels.max(axis=0) if pixels.ndim == 3 else pixels
    return pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32)
