"""The few operations on pixels that the detector's steps are written in.

A step is a function of a `Planes` and some arrays. Given `HOST`, it computes with NumPy and OpenCV. Given a
`tracing.Tracer`, it leaves a graph that does the same on a GPU. So a step may use arithmetic, comparisons,
slices and these methods, and may branch only on its keyword arguments.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from streamtrack.masks import runs_of

Plane = Any
"""An array, or what stands for one while a graph is traced or while it lies on a GPU. Likewise for a number."""
Size = Sequence[Any]
Pointwise = Callable[[Plane], Plane]
WHOLE_PIXELS, BAND_ROWS = 2**23, 64
"""Anything larger is resized in bands, which is slower."""


def unchanged(x: Plane) -> Plane:
    return x


class Planes:
    def floats(self, image: Plane, blank: Plane = 0) -> Plane:
        """A copy in float32, with `blank` in place of zeros, NaN and infinity."""
        pixels = image.astype(np.float32, order="C")
        if image.dtype.kind == "f":
            np.copyto(pixels, 0, where=~np.isfinite(pixels))
        if blank:
            np.copyto(pixels, blank, where=pixels == 0)
        return pixels

    def resize(self, x: Plane, size: Size, before: Pointwise = unchanged, after: Pointwise = unchanged) -> Plane:
        """Linearly. What is done `before` and `after` is done band by band, and so takes no memory."""
        result = None
        for rows, band in _resized_bands(x, size, before):
            band = after(band)
            if len(band) == size[0]:
                return band
            result = np.empty(size, band.dtype) if result is None else result
            result[rows] = band
        return result

    def subtract_resized(self, x: Plane, coarse: Plane) -> Plane:
        """`x` may be overwritten."""
        for rows, band in _resized_bands(coarse, x.shape, unchanged):
            x[rows] -= band
        return x

    def resize_labels(self, x: Plane, size: Size) -> Plane:
        return cv2.resize(x, (size[1], size[0]), interpolation=cv2.INTER_NEAREST_EXACT)

    def shrink(self, x: Plane, size: Size, factor: int) -> Plane:
        """Each new pixel is the mean of the area that it covers, which is up to about `factor` pixels wide."""
        return cv2.resize(x, (size[1], size[0]), interpolation=cv2.INTER_AREA)

    def pad(self, x: Plane, size: Size) -> Plane:
        """With zeros, below and to the right."""
        return cv2.copyMakeBorder(x, 0, size[0] - x.shape[0], 0, size[1] - x.shape[1], cv2.BORDER_CONSTANT)

    def blur(self, x: Plane, side: int) -> Plane:
        return cv2.blur(x, (side, side))

    def halve(self, x: Plane) -> Plane:
        """`blur(x, 2)[::2, ::2]`, of a plane with even sides."""
        half = np.empty([side // 2 for side in x.shape], x.dtype)
        half[0], half[:, 0] = self.blur(x[:2], 2)[0, ::2], self.blur(x[:, :2], 2)[::2, 0]
        if min(half.shape) > 1:
            cv2.resize(x[1:-1, 1:-1], half[1:, 1:].shape[::-1], half[1:, 1:], interpolation=cv2.INTER_AREA)
        return half

    def dilate(self, x: Plane, side: int) -> Plane:
        return cv2.dilate(x, np.ones((side, side), np.uint8))

    def erode(self, x: Plane, side: int) -> Plane:
        return cv2.erode(x, np.ones((side, side), np.uint8))

    def maximum(self, a: Plane, b: Plane) -> Plane:
        return np.maximum(a, b)

    def clip(self, x: Plane, low: float, high: float) -> Plane:
        return np.clip(x, low, high)

    def arcsinh(self, x: Plane) -> Plane:
        """`x` may be overwritten."""
        return np.arcsinh(x, out=x)

    def lower_quartile(self, x: Plane) -> Plane:
        return np.partition(x.ravel(), x.size // 4)[x.size // 4] if x.size else np.float32(0)

    def pick(self, stack: Plane, chosen: Plane) -> tuple[Plane, Plane]:
        """The flat indices of the chosen points, and the values there of each plane in a stack."""
        at = np.flatnonzero(chosen)
        return at, stack[:, *np.divmod(at, chosen.shape[1])]

    def follow(self, x: Plane, down: Plane, right: Plane) -> Plane:
        """At each point, the value of `x` nearest to where these offsets lead. They are overwritten."""
        down += np.arange(x.shape[0], dtype=np.float32)[:, None]
        right += np.arange(x.shape[1], dtype=np.float32)
        return cv2.remap(x, right, down, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    def runs(self, labels: Plane) -> tuple[Plane, Plane]:
        return runs_of(labels)


def _resized_bands(x: Plane, size: Size, before: Pointwise) -> Iterator[tuple[slice, Plane]]:
    if size[0] * size[1] <= WHOLE_PIXELS:
        yield slice(None), cv2.resize(before(x), (size[1], size[0]))
        return
    source = np.clip((np.arange(size[0]) + 0.5) * (len(x) / size[0]) - 0.5, 0, len(x) - 1)
    for first in range(0, size[0], BAND_ROWS):
        rows = slice(first, first + BAND_ROWS)
        upper, lower = np.floor(source[rows]).astype(int), np.ceil(source[rows]).astype(int)
        seen = before(x[upper[0] : lower[-1] + 1])
        wide = cv2.resize(seen, (size[1], len(seen)))
        above, below = wide[upper - upper[0]], wide[lower - upper[0]]
        yield rows, above + (below - above) * (source[rows] - upper).astype(np.float32)[:, None]


HOST = Planes()
