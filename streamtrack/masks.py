"""The pixels of every object in a frame, as runs along x."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints, ranks_within


@dataclass(frozen=True, eq=False)
class Masks(Columns):
    """One row per run, in raster order. Objects never share a pixel."""

    start: Ints
    """Flat index of the run's first pixel."""
    length: Ints
    owner: Ints
    """Which object it belongs to, counted from 0."""

    @classmethod
    def encode(cls, labels: Array) -> tuple[Self, Array]:
        """The runs of a label image, and the label of each object in ascending order."""
        changes = np.ones(labels.shape, bool)
        np.not_equal(labels[..., 1:], labels[..., :-1], out=changes[..., 1:])
        start = np.flatnonzero(changes)
        length = np.diff(start, append=labels.size)
        value = labels.reshape(-1)[start]
        filled = np.flatnonzero(value)
        names, owner = np.unique(value[filled], return_inverse=True)
        return cls(start[filled], length[filled].astype(np.int32), owner.astype(np.int32)), names

    def pixels(self) -> Ints:
        """Flat index of every object pixel, run by run."""
        return np.repeat(self.start, self.length) + ranks_within(self.length)

    def paint(self, values: Array, shape: tuple[int, ...]) -> Array:
        """An image that holds `values[i]` on object i and 0 elsewhere."""
        image = np.zeros(shape, values.dtype)
        image.reshape(-1)[self.pixels()] = np.repeat(values[self.owner], self.length)
        return image

    def total(self, per_run: Array, count: int = 0) -> Floats:
        """Add up a value over the runs of each object, of which there are at least `count`."""
        return np.bincount(self.owner, per_run, count).astype(float)

    def moments(self, shape: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
        """Area, centre and covariance of each object. A pixel is a unit square, so none is singular."""
        ndim, length = len(shape), self.length.astype(float)
        middle = np.array(np.unravel_index(self.start, shape), float)
        middle[-1] += (length - 1) / 2
        area = self.total(length)
        centre = np.array([self.total(length * axis) / area for axis in middle])
        offset = middle - centre[:, self.owner]
        covariance = np.zeros((len(area), ndim, ndim))
        for i, j in zip(*np.triu_indices(ndim), strict=True):
            within_run = 0 if i != j else (length**2 if i == ndim - 1 else 1) / 12
            moment = self.total(length * (offset[i] * offset[j] + within_run)) / area
            covariance[:, i, j] = covariance[:, j, i] = moment
        return area, centre.T, covariance

    def sums(self, image: Array) -> Floats:
        """Sum of the image over each object."""
        return self.sums_of(image.reshape(-1)[self.pixels()])

    def sums_of(self, values: Array, count: int = 0) -> Floats:
        """The same from the values at `pixels`."""
        return self.total(np.add.reduceat(values, self.length.cumsum() - self.length, dtype=float), count)
