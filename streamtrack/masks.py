"""The pixels of every object in a frame, as runs along x."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints, add_up, ranks_within, renumber

PART_RUNS = 2**13
"""The pixels of so many runs are worked on at once. They fit in a processor's cache, whatever the frame's size."""


@dataclass(frozen=True, eq=False)
class Masks(Columns):
    """One row per run of pixels along x, in raster order. Objects never share a pixel."""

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
        """The masks and their labels, from the `runs_of` a label image that has `size` pixels."""
        filled = np.flatnonzero(value != 0)
        length = np.diff(start, append=size)[filled]
        if _is_small_unsigned(value.dtype):
            labels, owner = renumber(value[filled].astype(int))
        else:
            labels, owner = np.unique(value[filled], return_inverse=True)
        return cls(start[filled], length.astype(np.int32), owner.astype(np.int32)), labels.astype(value.dtype)

    @property
    def stop(self) -> Ints:
        """Flat index of the pixel after each run."""
        return self.start + self.length

    def parts(self) -> Iterator[Self]:
        """Yield the runs in order, `PART_RUNS` at a time."""
        for first in range(0, len(self), PART_RUNS):
            yield self[first : first + PART_RUNS]

    def pixels(self) -> Ints:
        """Flat index of every object pixel, run by run."""
        pixels_before = self.length.cumsum() - self.length
        pixels: Ints = np.repeat(self.start - pixels_before, self.length) + np.arange(self.length.sum())
        return pixels

    def paint(self, values: Array, shape: tuple[int, ...]) -> Array:
        """An image that holds `values[i]` on object i and 0 elsewhere."""
        image = np.zeros(shape, values.dtype)
        for part in self.parts():
            image.reshape(-1)[part.pixels()] = np.repeat(values[part.owner], part.length)
        return image

    def shifted(self, shifts: Ints, shape: tuple[int, ...]) -> Self:
        """The runs, each moved by its row of `shifts` and cut at the frame's edge.

        The result may be out of order and overlap itself, so it only serves as the first masks of `overlaps`.
        """
        *outer_coordinates, left = np.array(np.unravel_index(self.start, shape)) + shifts.T
        is_in_view = np.ones(len(self), bool)
        row_start = np.zeros(len(self), np.int64)
        for coordinate, side, next_side in zip(outer_coordinates, shape, shape[1:], strict=False):
            is_in_view &= (coordinate >= 0) & (coordinate < side)
            row_start = (row_start + coordinate) * next_side
        right = (left + self.length).clip(0, shape[-1])
        left = left.clip(0, shape[-1])
        return self.with_columns(start=row_start + left, length=right - left)[is_in_view & (right > left)]

    def total(self, per_run: Array, count: int = 0) -> Floats:
        """Add up a value over the runs of each object, of which there are at least `count`."""
        return add_up(self.owner, per_run, count)

    def sums(self, image: Array, count: int = 0) -> Floats:
        """The sum of the image over each object, of which there are at least `count`."""
        flat = image.reshape(-1)
        run_sums = [part.run_sums(flat.take(part.pixels())) for part in self.parts()]
        return self.total(np.concatenate([np.zeros(0), *run_sums]), count)

    def run_sums(self, values: Array) -> Floats:
        """The sum over each run, given the values at `pixels`."""
        sums: Floats = np.add.reduceat(values, self.length.cumsum() - self.length, dtype=float)
        return sums

    def moments(self, shape: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
        """Area, centre and covariance of each object. A pixel is a unit square, so no covariance is singular."""
        ndim = len(shape)
        owner = self.owner.astype(np.intp)  # numpy would convert it again for every sum
        length = self.length.astype(float)
        middle = self._middles(shape)
        area = add_up(owner, length)
        centre = np.array([add_up(owner, length * coordinate) / area for coordinate in middle])
        offset = middle - centre.take(owner, axis=1)
        covariance = np.zeros((len(area), ndim, ndim))
        for i, j in itertools.combinations_with_replacement(range(ndim), 2):
            spread = offset[i] * offset[j]
            if i == j:
                extent = length if i == ndim - 1 else 1
                spread += extent**2 / 12  # within the run itself
            covariance[:, i, j] = covariance[:, j, i] = add_up(owner, length * spread) / area
        return area, centre.T, covariance

    def _middles(self, shape: tuple[int, ...]) -> Floats:
        """The middle of each run, with a row for each axis. Dividing is several times quicker than np.unravel_index."""
        middle = np.empty((len(shape), len(self)))
        index = self.start
        for axis in reversed(range(1, len(shape))):
            outer_index = index // shape[axis]
            middle[axis] = index - outer_index * shape[axis]
            index = outer_index
        middle[0] = index
        middle[-1] += (self.length - 1) / 2
        return middle


@dataclass(frozen=True, eq=False)
class Overlaps(Columns):
    """One row for each pair of objects that share pixels, sorted by the first object and then by the second."""

    first: Ints
    second: Ints
    pixels: Floats


def overlaps(first: Masks, second: Masks) -> Overlaps:
    """How many pixels each object of one set of masks shares with each of another, in frames of one shape."""
    first_stop = first.stop
    second_stop = second.stop
    # The runs of the second masks that one run of the first touches are consecutive.
    first_touched = second_stop.searchsorted(first.start, "right")
    touched_count = second.start.searchsorted(first_stop) - first_touched
    first_run = np.arange(len(first)).repeat(touched_count)
    second_run = first_touched[first_run] + ranks_within(touched_count)
    shared_start = np.maximum(first.start[first_run], second.start[second_run])
    shared_stop = np.minimum(first_stop[first_run], second_stop[second_run])

    pair_of_run = first.owner[first_run].astype(np.int64) << 32 | second.owner[second_run]
    pairs, pair_index = np.unique(pair_of_run, return_inverse=True)
    return Overlaps(pairs >> 32, pairs & 0xFFFFFFFF, add_up(pair_index, shared_stop - shared_start, len(pairs)))


def covered_once(start: Ints, stop: Ints, owner: Ints) -> tuple[Masks, Masks]:
    """Of runs that may overlap and come in any order: the pixels that exactly one covers, and those that any covers.

    The first masks keep the owners. The second are one object, and some of their runs are empty.
    """
    # With the starts and the stops each sorted, the pixels that come after k + 1 starts and k stops are covered once.
    start, starting_owner = _sorted_together(start, owner)
    stop, stopping_owner = _sorted_together(stop, owner)
    alone_start = start.copy()
    np.maximum(start[1:], stop[:-1], out=alone_start[1:])
    alone_stop = stop.copy()
    np.minimum(stop[:-1], start[1:], out=alone_stop[:-1])
    # Of the owners that have started, all but one have stopped again. So the difference of their sums is that one.
    alone_owner = np.cumsum(starting_owner - stopping_owner) + stopping_owner
    once = Masks(alone_start, alone_stop - alone_start, alone_owner)
    covered = Masks(start, alone_stop - start, np.zeros(len(start), np.int32))
    return once[once.length > 0], covered


def runs_of(labels: Array) -> tuple[Ints, Array]:
    """Where each run along x begins, as a flat index, and its value. Those of the background are among them."""
    flat = labels.reshape(-1)
    changes = np.empty(len(flat), bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:])
    changes[:: labels.shape[-1]] = True
    start = np.flatnonzero(changes)
    return start, flat[start]


def _sorted_together(index: Ints, owner: Ints) -> tuple[Ints, Ints]:
    """Sort flat indices, and their owners with them. Sorting both as one number is far quicker than an argsort."""
    owner_bits = int(owner.max(initial=0)).bit_length()
    both = index.astype(np.int64, copy=False) << owner_bits | owner
    both.sort()
    return both >> owner_bits, both & (2**owner_bits - 1)


def _is_small_unsigned(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind == "u" and dtype.itemsize <= 2
