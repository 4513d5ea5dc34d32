"""Removes stray specks from label images: pieces of a label that lie away from its cell."""

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, renumber, run_starts, stable_order, where
from streamtrack.ellipses import equivalent_diameter
from streamtrack.masks import Masks

WELL_FILLED = 0.95
"""A label that covers this share of its ellipse has no speck that matters, and is not searched."""
WIDE_GAP = 0.25
"""The width of a wide gap, over the square root of the object's area. In a disc, that is nearly half the radius."""
SMALL = 1 / 3
"""A piece is small if it has less than this share of the area of its label's largest piece."""
APART = 1.5
"""A small piece is stray if its centre is this many times as far from the cell's as it would be if they touched."""
FAR_APART = 4.0
"""The same for a piece of any size. The halves of a cell in anaphase, or of one that a neighbour cuts, lie closer."""
LEAST_BODY_PIXELS = 4
"""A picture that is taken for labels has a few lone pixels of each value. None of them is a cell."""


def without_specks(masks: Masks, filled_share: Floats, shape: tuple[int, ...]) -> Masks:
    """The masks less their stray specks, or the very same object if they have none.

    A speck is a small piece of a label that lies away from the cell, or a larger one that lies far away. It would move
    the cell's centre and stretch its ellipse many times over. `filled_share` is each object's area divided by that of
    its ellipse.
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
    skips_a_row = np.diff(row) > 1
    is_gap = skips_a_row | (gap_across > WIDE_GAP * np.sqrt(area)[owner])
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
    steps = [row_step, -row_step]
    if len(shape) == 3:
        steps += [plane_step, -plane_step]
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
    """For each piece, whether it lies too far from its object's cell for a piece of its size."""
    runs = runs.with_columns(owner=renumber(runs.owner)[1])
    area, centre, covariance = runs.with_columns(owner=piece).moments(shape)
    owner = np.empty(len(area), np.int64)
    owner[piece] = runs.owner
    largest_first = np.lexsort((-area, owner))
    largest = largest_first[run_starts(owner[largest_first])][owner]
    is_small = area < SMALL * area[largest]

    # The chromosomes of anaphase part along their thin side, so no piece counts as thinner than a ball of its area.
    distance, touching_distance = _distances(centre - centre[largest], covariance, covariance[largest])
    radius = equivalent_diameter(area, len(shape)) / 2
    is_far = distance > FAR_APART * np.maximum(touching_distance, radius + radius[largest])

    is_body = ~is_small & ~is_far
    body_area, body_centre, body_covariance = runs[is_body[piece]].moments(shape)
    distance, touching_distance = _distances(centre - body_centre[owner], covariance, body_covariance[owner])
    is_speck = np.where(is_small, distance > APART * touching_distance, is_far)

    # A label that is scattered over many pieces has no cell to be told from them.
    speck_area = np.bincount(owner, np.where(is_speck, area, 0))
    has_body = (2 * body_area >= speck_area) & (body_area >= LEAST_BODY_PIXELS)
    return np.asarray(is_speck & has_body[owner])


def _distances(offset: Floats, covariance: Floats, other_covariance: Floats) -> tuple[Floats, Floats]:
    """How far apart the centres of pairs of ellipses are, and how far they would be if the ellipses touched."""
    distance = np.linalg.norm(offset, axis=1)
    direction = offset / np.maximum(distance, 1)[:, None]
    return distance, _radius_along(direction, covariance) + _radius_along(direction, other_covariance)


def _radius_along(direction: Floats, covariance: Floats) -> Floats:
    """How far each ellipse reaches from its centre along its unit vector."""
    variance = np.einsum("ni,nij,nj->n", direction, covariance, direction)
    return np.asarray(np.sqrt((direction.shape[1] + 2) * variance))
