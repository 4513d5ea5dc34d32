"""Which found cell may be which true one, where cells are boxes that may overlap, or clicks."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.ellipses import half_extents, mahalanobis_squared
from streamtrack.truth.pictures import nearest_pixels
from streamtrack.truth.sequence import BOX, CLICK, Cells, Sequence

LEAST_IOU = 0.5
ROUNDING = 1e-9
"""Boxes of whole pixels do meet at exactly a half."""


@dataclass(frozen=True, eq=False)
class Pairs(Columns):
    """Rows of the true and of the found cells, in the order of the true ones."""

    true: Ints
    found: Ints
    fit: Floats
    """From 0.5 to 1."""


def candidates(true: Cells, found: Sequence) -> Pairs:
    """Boxes pair at an intersection over union of 0.5 or more, and a click of either side with the cells around it."""
    cells = found.cells
    if not len(true) or not len(cells):
        return Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    own, other = half_extents(true.covariance_px2), half_extents(cells.covariance_px2)
    j, i = _centres_within(cells, true)
    if (is_found_click := cells.kind == CLICK).any():
        around, clicks = _centres_within(true, cells)
        clicked_pairs = np.array([around, clicks])[:, is_found_click[clicks]]
        i, j = np.unique(np.hstack([[i, j], clicked_pairs]), axis=1)
    if found.outlines is not None:
        i, j = _by_outlines(true, found, i, j)

    offset = true.centre_px[i] - cells.centre_px[j]
    shared = np.clip(own[i] + other[j] - np.abs(offset), 0, 2 * np.minimum(own[i], other[j])).prod(axis=1)
    iou = shared / (4 * own[i].prod(axis=1) + 4 * other[j].prod(axis=1) - shared)
    is_true_click = true.kind[i] == CLICK
    has_click = is_true_click | is_found_click[j]
    depth, inside = np.where(is_true_click, _lies_in(offset, cells[j]), _lies_in(offset, true[i]))
    is_on_mask = is_true_click & (found.outlines is not None)
    kept = np.where(has_click, (inside > 0) | is_on_mask, iou >= LEAST_IOU - ROUNDING)
    pairs = Pairs(i, j, np.where(has_click, 0.5 + 0.5 / (1 + depth), iou))[kept]
    return pairs[np.lexsort((pairs.found, pairs.true))]


def _centres_within(around: Cells, centres: Cells) -> tuple[Ints, Ints]:
    """The pairs of a row of `around` and a row of `centres` that lies in the square around it, in the same frame."""
    reach = half_extents(around.covariance_px2).max(axis=1) + 1
    frame_spacing = 2 * reach.max()  # frames are stacked further apart than any box reaches
    tree = KDTree(np.column_stack([centres.centre_px, centres.frame * frame_spacing]))
    places = np.column_stack([around.centre_px, around.frame * frame_spacing])
    near = tree.query_ball_point(places, reach, p=np.inf, return_sorted=False)
    return np.arange(len(around)).repeat(list(map(len, near))), np.concatenate(near).astype(np.int64)


def _lies_in(offset: Floats, shapes: Cells) -> tuple[Floats, Bools]:
    """For points at these offsets from the shapes' centres: the squared Mahalanobis distance, and whether inside."""
    depth = mahalanobis_squared(offset, shapes.covariance_px2)
    in_box = (np.abs(offset) <= half_extents(shapes.covariance_px2)).all(axis=1)
    return depth, np.where(shapes.kind == BOX, in_box, depth <= 4)


def _by_outlines(true: Cells, found: Sequence, i: Ints, j: Ints) -> tuple[Ints, Ints]:
    """The same pairs, but that each click has the cell whose mask it lies on."""
    assert found.outlines is not None
    clicks = np.flatnonzero(true.kind == CLICK)
    pairs = [(i[true.kind[i] != CLICK], j[true.kind[i] != CLICK])]
    for t in np.intersect1d(true.frame[clicks], found.cells.frame).tolist():
        own, labels = clicks[slice(*true.frame[clicks].searchsorted([t, t + 1]))], found.outlines(t)
        under = labels[nearest_pixels(true.centre_px[own], labels.shape)]
        ids = found.cells.in_frame(t).track_id
        own, under = own[np.isin(under, ids)], under[np.isin(under, ids)]
        pairs.append((own, found.cells.frame.searchsorted(t) + ids.searchsorted(under)))
    return np.concatenate([i for i, _ in pairs]), np.concatenate([j for _, j in pairs])


def contested(pairs: Pairs) -> Bools:
    return np.asarray((np.bincount(pairs.true)[pairs.true] > 1) | (np.bincount(pairs.found)[pairs.found] > 1))


def assign(rows: Ints, columns: Ints, gain: Floats) -> Bools:
    """Which of these distinct pairs make the one-to-one matching with the highest sum of gains, all above 0."""
    if not len(gain):
        return np.zeros(0, bool)
    row, column = np.unique(rows, return_inverse=True)[1], np.unique(columns, return_inverse=True)[1]
    matrix, partner = np.zeros((row.max() + 1, column.max() + 1)), np.full(row.max() + 1, -1)
    matrix[row, column] = gain
    chosen_rows, chosen_columns = linear_sum_assignment(matrix, maximize=True)
    partner[chosen_rows] = chosen_columns
    return np.asarray(partner[row] == column)


def one_to_one(pairs: Pairs) -> Bools:
    """As many pairs as can be, and of those the best fitting."""
    return assign(pairs.true, pairs.found, pairs.fit + len(pairs))


def by_frame(pairs: Pairs, true: Cells, among: Bools) -> list[Ints]:
    index = np.flatnonzero(among)
    return np.split(index, np.flatnonzero(np.diff(true.frame[pairs.true[index]])) + 1)


def covering(pairs: Pairs, true: Cells, found: Cells) -> Pairs:
    """Each true cell's one found cell. Those left over by a one-to-one matching share the one that fits them best."""
    # Where two boxes coincide, the track that fits a cell best over the whole movie is taken for it.
    tracks = true.track_id[pairs.true] << 32 | found.track_id[pairs.found]
    which = np.unique(tracks, return_inverse=True)[1]
    together = np.bincount(which, pairs.fit)
    pairs = Pairs(pairs.true, pairs.found, pairs.fit + 1e-6 * together[which] / together.max(initial=1))
    chosen = ~contested(pairs)
    for own in by_frame(pairs, true, ~chosen):
        chosen[own] = one_to_one(pairs[own])
    best_first = pairs[np.lexsort((-pairs.fit, ~chosen, pairs.true))]
    return best_first[np.unique(best_first.true, return_index=True)[1]]
