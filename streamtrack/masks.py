"""The pixels of every object in a frame, as runs along x."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints, renumber

PART_RUNS = 2**13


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
        return cls.from_runs(*runs_of(labels), labels.size)

    @classmethod
    def from_runs(cls, start: Ints, value: Array, size: int) -> tuple[Self, Array]:
        """The same from `runs_of` an image of this many pixels."""
        filled = np.flatnonzero(value != 0)
        length = np.diff(start, append=size)[filled]
        small = value.dtype.kind == "u" and value.itemsize <= 2
        names, owner = renumber(value[filled].astype(int)) if small else np.unique(value[filled], return_inverse=True)
        return cls(start[filled], length.astype(np.int32), owner.astype(np.int32)), names.astype(value.dtype)

    def parts(self) -> Iterator[Self]:
        """Few enough runs at a time that their `pixels` fit in a processor's cache, whatever the frame's size."""
        return (self[first : first + PART_RUNS] for first in range(0, len(self), PART_RUNS))

    def pixels(self) -> Ints:
        """Flat index of every object pixel, run by run."""
        ends = self.length.cumsum()
        pixels: Ints = np.repeat(self.start - (ends - self.length), self.length) + np.arange(self.length.sum())
        return pixels

    def paint(self, values: Array, shape: tuple[int, ...]) -> Array:
        """An image that holds `values[i]` on object i and 0 elsewhere."""
        image = np.zeros(shape, values.dtype)
        for part in self.parts():
            image.reshape(-1)[part.pixels()] = np.repeat(values[part.owner], part.length)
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
        flat = image.reshape(-1)
        return self.total(np.concatenate([[], *(part.run_sums(flat.take(part.pixels())) for part in self.parts())]))

    def run_sums(self, values: Array) -> Floats:
        """The sum over each run of the values at `pixels`."""
        sums: Floats = np.add.reduceat(values, self.length.cumsum() - self.length, dtype=float)
        return sums


def runs_of(labels: Array) -> tuple[Ints, Array]:
    """Where each run along x begins, as a flat index, and its value. Those of the background are among them."""
    flat = labels.reshape(-1)
    changes = np.empty(len(flat), bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:])
    changes[:: labels.shape[-1]] = True
    start = np.flatnonzero(changes)
    return start, flat[start]
