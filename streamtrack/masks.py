"""The pixels of every object in a frame, as runs along x."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Columns, Floats, Ints, renumber, run_starts, stable_order, where

PART_RUNS = 2**13
WELL_FILLED = 0.95
"""A label that covers this share of its ellipse has no speck that matters, and is not searched."""
WIDE_GAP = 0.25
"""As a share of the square root of an object's area. In a disc, that is nearly half the radius."""
SMALL = 1 / 3
"""A piece is small if it has less than this share of the area of its label's largest piece."""
APART = 1.5
"""A piece lies apart if its centre is this many times as far from the cell's as it would be if they touched."""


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
        ndim = len(shape)
        owner = self.owner.astype(np.intp)  # numpy would convert it again for every sum
        length = self.length.astype(float)
        middle = np.empty((ndim, len(self)))
        rest = self.start
        for axis in reversed(range(1, ndim)):
            outer = rest // shape[axis]
            middle[axis] = rest - outer * shape[axis]
            rest = outer
        middle[0] = rest
        middle[-1] += (length - 1) / 2
        area = np.bincount(owner, length).astype(float)
        centre = np.array([np.bincount(owner, length * along) / area for along in middle])
        offset = middle - centre.take(owner, axis=1)
        covariance = np.zeros((len(area), ndim, ndim))
        for i, j in itertools.combinations_with_replacement(range(ndim), 2):
            spread = offset[i] * offset[j]
            if i == j:
                spread += (length**2 if i == ndim - 1 else 1) / 12  # within the run itself
            covariance[:, i, j] = covariance[:, j, i] = np.bincount(owner, length * spread) / area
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


def without_specks(masks: Masks, filled_share: Floats, shape: tuple[int, ...]) -> Masks:
    """The masks less their stray specks, or the very same object if they have none.

    A speck is a small piece of a label that lies away from the cell. Its few pixels would move the cell's centre
    and stretch its ellipse many times over. `filled_share` is each object's area divided by that of its ellipse.
    """
    is_suspect = filled_share < WELL_FILLED
    if not is_suspect.any():
        return masks
    searched = where(is_suspect[masks.owner])
    searched = searched[stable_order(masks.owner[searched].astype(np.int64))]
    searched = searched[_in_object_with_gap(masks[searched], shape[-1])]
    if not len(searched):
        return masks
    runs = masks[searched]
    piece = _connected_pieces(runs, shape)
    if piece.max() + 1 == np.count_nonzero(run_starts(runs.owner)):
        return masks
    in_speck = _are_specks(runs, piece, shape)[piece]
    if not in_speck.any():
        return masks
    return masks[np.delete(np.arange(len(masks)), searched[in_speck])]


def _in_object_with_gap(runs: Masks, width: int) -> Bools:
    """For each run, whether its object has a wide gap between two successive runs. They are sorted by object.

    Only such an object can have a speck, and this is far quicker to tell than whether it is in one piece.
    """
    row, left = np.divmod(runs.start, width)
    right = left + runs.length
    gap_across = np.maximum(left[1:] - right[:-1], left[:-1] - right[1:])
    area = runs.total(runs.length)
    owner = runs.owner[1:]
    is_gap = (row[1:] - row[:-1] > 1) | (gap_across > WIDE_GAP * np.sqrt(area)[owner])
    has_gap = np.zeros(len(area), bool)
    has_gap[owner[is_gap & (owner == runs.owner[:-1])]] = True
    return has_gap[runs.owner]


def _connected_pieces(runs: Masks, shape: tuple[int, ...]) -> Ints:
    """For each run, the number of the piece that it is part of. The runs are sorted by object."""
    from scipy.sparse import csgraph, csr_array  # most masks never need it

    # Each object gets an image of its own, with a margin, so that no step to a neighbour wraps around an edge.
    height, width = shape[-2:]
    row = runs.start // width
    plane = row // height
    row_step = width + 1
    plane_step = (height + 1) * row_step
    object_step = (int(plane.max()) + 2) * plane_step
    first = runs.owner.astype(np.int64) * object_step + runs.start + row + plane * row_step
    end = first + runs.length

    # Of two runs that touch, one is always the leftmost that touches the other. So one link each way is enough.
    steps = [row_step, -row_step] if len(shape) == 2 else [row_step, -row_step, plane_step, -plane_step]
    itself = np.arange(len(runs), dtype=np.int32)
    neighbours = np.empty((len(runs), len(steps)), np.int32)
    for column, step in enumerate(steps):
        leftmost = np.minimum(end.searchsorted(first + step), len(runs) - 1)
        touches = (first[leftmost] <= end + step) & (end[leftmost] >= first + step)
        neighbours[:, column] = np.where(touches, leftmost, itself)
    row_starts = np.arange(0, neighbours.size + 1, len(steps), dtype=np.int32)
    graph = csr_array((np.ones(neighbours.size), neighbours.ravel(), row_starts), shape=(len(runs), len(runs)))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def _are_specks(runs: Masks, piece: Ints, shape: tuple[int, ...]) -> Bools:
    """For each piece, whether it is small and lies apart from the large pieces of its object."""
    runs = runs.with_columns(owner=renumber(runs.owner)[1])
    area, centre, covariance = runs.with_columns(owner=piece).moments(shape)
    owner = np.empty(len(area), np.int64)
    owner[piece] = runs.owner
    largest = np.zeros(owner.max() + 1)
    np.maximum.at(largest, owner, area)
    is_small = area < SMALL * largest[owner]

    body_area, body_centre, body_covariance = runs[~is_small[piece]].moments(shape)
    offset = centre - body_centre[owner]
    distance = np.linalg.norm(offset, axis=1)
    direction = offset / np.maximum(distance, 1)[:, None]
    touching_distance = _radius_along(direction, covariance) + _radius_along(direction, body_covariance[owner])
    is_speck = is_small & (distance > APART * touching_distance)

    # A label that is mostly specks has no cell to be told from them.
    has_body = body_area > np.bincount(owner, area * is_speck)
    return np.asarray(is_speck & has_body[owner])


def _radius_along(direction: Floats, covariance: Floats) -> Floats:
    """How far each ellipse reaches from its centre along its unit vector."""
    variance = np.einsum("ni,nij,nj->n", direction, covariance, direction)
    return np.asarray(np.sqrt((direction.shape[1] + 2) * variance))
