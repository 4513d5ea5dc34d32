"""The few operations on pixels that the detector's steps are written in.

A step is a function of a `Planes` and some arrays. Given `HOST`, it computes with NumPy and OpenCV. Given a
`Tracer` of gpu/resident/, it leaves a graph that does the same on a GPU. So a step may use arithmetic, comparisons,
slices and these methods, and may branch only on its keyword arguments.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from streamtrack.masks import runs_of

Plane = Any
"""An array or a number, or what stands for one while a graph is traced or while it lies on a GPU."""
Size = Sequence[Any]
Pointwise = Callable[[Plane], Plane]
WHOLE_PIXELS = 2**23
"""A plane of up to so many pixels is resized in one go. A larger one is resized in bands, which saves memory."""
BAND_ROWS = 64
LARGEST_TO_SQUARE = 1e18
"""The square of a float32 up to this is finite."""


def unchanged(plane: Plane) -> Plane:
    """The pointwise function that does nothing."""
    return plane


class Planes:
    """Operations on 2D arrays, computed with NumPy and OpenCV."""

    def floats(self, image: Plane, blank: Plane = 0) -> Plane:
        """A copy in float32, with `blank` in place of zeros, NaN and infinity."""
        pixels = image.astype(np.float32, order="C")
        if image.dtype.kind == "f":
            np.copyto(pixels, 0, where=~np.isfinite(pixels))
        if blank:
            np.copyto(pixels, blank, where=pixels == 0)
        return pixels

    def resize(self, plane: Plane, size: Size, before: Pointwise = unchanged, after: Pointwise = unchanged) -> Plane:
        """Resize linearly. What is done `before` and `after` is done band by band, and so takes no memory."""
        result = None
        for rows, band in _resized_bands(plane, size, before):
            band = after(band)
            if len(band) == size[0]:
                return band
            result = np.empty(size, band.dtype) if result is None else result
            result[rows] = band
        return result

    def subtract_resized(self, plane: Plane, coarse: Plane) -> Plane:
        """The plane less `coarse`, which is enlarged to its size. `plane` may be overwritten."""
        for rows, band in _resized_bands(coarse, plane.shape, unchanged):
            plane[rows] -= band
        return plane

    def resize_labels(self, plane: Plane, size: Size) -> Plane:
        """Resize by taking the nearest pixel."""
        return cv2.resize(plane, (size[1], size[0]), interpolation=cv2.INTER_NEAREST_EXACT)

    def shrink(self, plane: Plane, size: Size, factor: int) -> Plane:
        """Each new pixel is the mean of the area that it covers, which is up to about `factor` pixels wide."""
        return cv2.resize(plane, (size[1], size[0]), interpolation=cv2.INTER_AREA)

    def pad(self, plane: Plane, size: Size) -> Plane:
        """Fill up to this size with zeros, below and to the right."""
        return cv2.copyMakeBorder(plane, 0, size[0] - plane.shape[0], 0, size[1] - plane.shape[1], cv2.BORDER_CONSTANT)

    def blur(self, plane: Plane, side: int) -> Plane:
        """The mean over a square of this side."""
        return cv2.blur(plane, (side, side))

    def halve(self, plane: Plane) -> Plane:
        """`blur(plane, 2)[::2, ::2]`, of a plane with even sides."""
        half = np.empty([side // 2 for side in plane.shape], plane.dtype)
        half[0] = self.blur(plane[:2], 2)[0, ::2]
        half[:, 0] = self.blur(plane[:, :2], 2)[::2, 0]
        if min(half.shape) > 1:
            cv2.resize(plane[1:-1, 1:-1], half[1:, 1:].shape[::-1], half[1:, 1:], interpolation=cv2.INTER_AREA)
        return half

    def dilate(self, plane: Plane, side: int) -> Plane:
        """The maximum over a square of this side."""
        return cv2.dilate(plane, np.ones((side, side), np.uint8))

    def erode(self, plane: Plane, side: int) -> Plane:
        """The minimum over a square of this side."""
        return cv2.erode(plane, np.ones((side, side), np.uint8))

    def maximum(self, first: Plane, second: Plane) -> Plane:
        """The larger of two values, at each point."""
        return np.maximum(first, second)

    def clip(self, plane: Plane, low: float, high: float) -> Plane:
        """Limit the values to a range."""
        return np.clip(plane, low, high)

    def arcsinh(self, plane: Plane) -> Plane:
        """The inverse hyperbolic sine. `plane` may be overwritten.

        It is computed by its formula, since NumPy's own is six times slower on a processor without AVX-512.
        """
        for first in range(0, len(plane), BAND_ROWS):
            band = plane[first : first + BAND_ROWS]
            _, size = cv2.threshold(np.abs(band), LARGEST_TO_SQUARE, 0, cv2.THRESH_TRUNC)
            np.copysign(cv2.log(size + np.sqrt(size * size + 1)), band, out=band)
        return plane

    def lower_quartile(self, plane: Plane) -> Plane:
        """The value that a quarter of all values lie below, or 0 of none."""
        return np.partition(plane.ravel(), plane.size // 4)[plane.size // 4] if plane.size else np.float32(0)

    def pick(self, stack: Plane, chosen: Plane) -> tuple[Plane, Plane]:
        """The flat indices of the chosen points, and the values there of each plane in a stack."""
        indices = np.flatnonzero(chosen)
        return indices, stack[:, *np.divmod(indices, chosen.shape[1])]

    def follow(self, plane: Plane, down: Plane, right: Plane) -> Plane:
        """At each point, the value of `plane` nearest to where these offsets lead. They are overwritten."""
        down += np.arange(plane.shape[0], dtype=np.float32)[:, None]
        right += np.arange(plane.shape[1], dtype=np.float32)
        return cv2.remap(plane, right, down, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    def runs(self, labels: Plane) -> tuple[Plane, Plane]:
        """Where each run of equal labels along a row begins, as a flat index, and its label."""
        return runs_of(labels)


def _resized_bands(plane: Plane, size: Size, before: Pointwise) -> Iterator[tuple[slice, Plane]]:
    """The resized plane in bands of rows, each with its place. A plane of ordinary size is one band."""
    if size[0] * size[1] <= WHOLE_PIXELS:
        yield slice(None), cv2.resize(before(plane), (size[1], size[0]))
        return
    source = np.clip((np.arange(size[0]) + 0.5) * (len(plane) / size[0]) - 0.5, 0, len(plane) - 1)
    for first in range(0, size[0], BAND_ROWS):
        rows = slice(first, first + BAND_ROWS)
        upper = np.floor(source[rows]).astype(int)
        lower = np.ceil(source[rows]).astype(int)
        seen = before(plane[upper[0] : lower[-1] + 1])
        wide = cv2.resize(seen, (size[1], len(seen)))
        above = wide[upper - upper[0]]
        below = wide[lower - upper[0]]
        yield rows, above + (below - above) * (source[rows] - upper).astype(np.float32)[:, None]


HOST = Planes()
"""The operations as the CPU computes them."""
