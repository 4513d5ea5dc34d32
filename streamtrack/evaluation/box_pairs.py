"""Pairs a result's cells with true cells, where cells are clicks, or boxes that may overlap each other."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.ellipses import half_extents, mahalanobis_squared
from streamtrack.truth.cells import BOX, CLICK, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.pictures import nearest_pixels

EDGE_DISTANCE_SQUARED = 4
"""The squared Mahalanobis distance from the centre of a filled ellipse to its edge."""
LEAST_IOU = 0.5
ROUNDING = 1e-9
"""Boxes of whole pixels do overlap by exactly a half, and rounding must not decide whether they match."""


@dataclass(frozen=True, eq=False)
class Pairs(Columns):
    """Pairs of a true cell and a cell of the result that may stand for it, in the order of the true cells."""

    true_row: Ints
    result_row: Ints
    fit: Floats
    """How well the two agree, from 0.5 to 1."""


def candidate_pairs(truth: Cells, result: GroundTruth) -> Pairs:
    """Pair boxes at an intersection over union of 0.5 or more, and a click of either side with the cells around it."""
    if not len(truth) or not len(result.cells):
        return Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    true_row, result_row = _nearby_pairs(truth, result.cells)
    if result.outlines is not None:
        true_row, result_row = _pair_clicks_by_masks(truth, result, true_row, result_row)
    true_cells = truth[true_row]
    result_cells = result.cells[result_row]

    iou = _box_iou(true_cells, result_cells)
    is_true_click = true_cells.kind == CLICK
    has_click = is_true_click | (result_cells.kind == CLICK)
    offset_px = true_cells.centre_px - result_cells.centre_px
    distance, is_inside = np.where(is_true_click, _lies_in(offset_px, result_cells), _lies_in(offset_px, true_cells))
    click_matches = is_inside > 0
    if result.outlines is not None:
        click_matches |= is_true_click  # These were paired by the mask that they lie on.

    fit = np.where(has_click, 0.5 + 0.5 / (1 + distance), iou)
    is_match = np.where(has_click, click_matches, iou >= LEAST_IOU - ROUNDING)
    pairs = Pairs(true_row, result_row, fit)[is_match]
    return pairs[np.lexsort((pairs.result_row, pairs.true_row))]


def best_for_each_true_cell(pairs: Pairs, truth: Cells, result: Cells) -> Pairs:
    """Choose one pair for each true cell. Those that a one-to-one matching leaves over share their best fit."""
    # Where two boxes coincide, the tie goes to the track that fits the cell best over the whole movie.
    track_pairs = truth.track_id[pairs.true_row] << 32 | result.track_id[pairs.result_row]
    track_pair_index = np.unique(track_pairs, return_inverse=True)[1]
    total_fit = np.bincount(track_pair_index, pairs.fit)
    tie_break = 1e-6 * total_fit[track_pair_index] / total_fit.max(initial=1)
    pairs = pairs.with_columns(fit=pairs.fit + tie_break)

    is_chosen = ~contested(pairs)
    for rivals in split_by_frame(pairs, truth, ~is_chosen):
        is_chosen[rivals] = one_to_one(pairs[rivals])
    best_first = pairs[np.lexsort((-pairs.fit, ~is_chosen, pairs.true_row))]
    return best_first[np.unique(best_first.true_row, return_index=True)[1]]


def contested(pairs: Pairs) -> Bools:
    """Tell which pairs have a cell that is in another pair too."""
    shares_true_cell = np.bincount(pairs.true_row)[pairs.true_row] > 1
    shares_result_cell = np.bincount(pairs.result_row)[pairs.result_row] > 1
    return np.asarray(shares_true_cell | shares_result_cell)


def one_to_one(pairs: Pairs) -> Bools:
    """Choose as many pairs as can be without using a cell twice, and of such choices the one that fits best."""
    if not len(pairs):
        return np.zeros(0, bool)
    row = np.unique(pairs.true_row, return_inverse=True)[1]
    column = np.unique(pairs.result_row, return_inverse=True)[1]
    gain = np.zeros((row.max() + 1, column.max() + 1))
    gain[row, column] = pairs.fit + len(pairs)  # One more pair outweighs any difference in fit.
    chosen_rows, chosen_columns = linear_sum_assignment(gain, maximize=True)
    partner = np.full(len(gain), -1)
    partner[chosen_rows] = chosen_columns
    return np.asarray(partner[row] == column)


def split_by_frame(pairs: Pairs, truth: Cells, is_wanted: Bools) -> list[Ints]:
    """Return the indices of the wanted pairs, as one array for each frame that has any."""
    indices = np.flatnonzero(is_wanted)
    frames = truth.frame[pairs.true_row[indices]]
    return np.split(indices, np.flatnonzero(np.diff(frames)) + 1)


def _nearby_pairs(truth: Cells, result: Cells) -> tuple[Ints, Ints]:
    """Return the true and the result's rows of all pairs that lie close enough to match."""
    result_row, true_row = _centres_within(result, truth)
    is_click = result.kind == CLICK
    if is_click.any():
        around_click = np.array(_centres_within(truth, result))
        around_click = around_click[:, is_click[around_click[1]]]
        true_row, result_row = np.unique(np.hstack([[true_row, result_row], around_click]), axis=1)
    return true_row, result_row


def _centres_within(around: Cells, centres: Cells) -> tuple[Ints, Ints]:
    """Pair each row of `around` with the rows of `centres` that lie in the square around it, in the same frame."""
    reach_px = half_extents(around.covariance_px2).max(axis=1) + 1
    frame_spacing = 2 * reach_px.max()  # Frames are stacked further apart than any box reaches.
    tree = KDTree(np.column_stack([centres.centre_px, centres.frame * frame_spacing]))
    places = np.column_stack([around.centre_px, around.frame * frame_spacing])
    neighbours = tree.query_ball_point(places, reach_px, p=np.inf, return_sorted=False)
    neighbour_counts = [len(rows) for rows in neighbours]
    return np.arange(len(around)).repeat(neighbour_counts), np.concatenate(neighbours).astype(np.int64)


def _pair_clicks_by_masks(truth: Cells, result: GroundTruth, true_row: Ints, result_row: Ints) -> tuple[Ints, Ints]:
    """Replace the pairs of each true click by one pair, with the cell whose mask it lies on."""
    assert result.outlines is not None
    is_kept = truth.kind[true_row] != CLICK
    true_rows = [true_row[is_kept]]
    result_rows = [result_row[is_kept]]
    all_clicks = np.flatnonzero(truth.kind == CLICK)
    click_frames = truth.frame[all_clicks]
    for frame in np.intersect1d(click_frames, result.cells.frame).tolist():
        start, stop = click_frames.searchsorted([frame, frame + 1])
        clicks = all_clicks[start:stop]
        labels = result.outlines(frame)
        id_under_click = labels[nearest_pixels(truth.centre_px[clicks], labels.shape)]
        ids = result.cells.in_frame(frame).track_id
        is_on_cell = np.isin(id_under_click, ids)
        true_rows.append(clicks[is_on_cell])
        result_rows.append(result.cells.frame.searchsorted(frame) + ids.searchsorted(id_under_click[is_on_cell]))
    return np.concatenate(true_rows), np.concatenate(result_rows)


def _box_iou(first: Cells, second: Cells) -> Floats:
    """Return the intersection over union of the upright boxes, row by row."""
    first_reach = half_extents(first.covariance_px2)
    second_reach = half_extents(second.covariance_px2)
    distance = np.abs(first.centre_px - second.centre_px)
    shared_sides = np.clip(first_reach + second_reach - distance, 0, 2 * np.minimum(first_reach, second_reach))
    intersection = shared_sides.prod(axis=1)
    union = 4 * first_reach.prod(axis=1) + 4 * second_reach.prod(axis=1) - intersection
    return np.asarray(intersection / union)


def _lies_in(offset_px: Floats, shapes: Cells) -> tuple[Floats, Bools]:
    """For points at these offsets from the shapes' centres, return the squared Mahalanobis distance and if inside."""
    distance = mahalanobis_squared(offset_px, shapes.covariance_px2)
    is_in_box = (np.abs(offset_px) <= half_extents(shapes.covariance_px2)).all(axis=1)
    return distance, np.where(shapes.kind == BOX, is_in_box, distance <= EDGE_DISTANCE_SQUARED)
