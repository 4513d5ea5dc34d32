"""Matches a result to true boxes, ellipses or clicks. An ellipse counts as the upright box around it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamtrack.columns import Ints
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.box_pairs import best_for_each_true_cell, candidate_pairs
from streamtrack.evaluation.identity import identity_scores
from streamtrack.evaluation.matching import LabelledCells, Matches, Matching
from streamtrack.runs.ctc_labels import CtcLabels
from streamtrack.runs.slices import FrameSlice
from streamtrack.truth.cells import CLICK, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import ID, LAST
from streamtrack.truth.runs import as_rows, from_slices


def match_boxes(result: Iterable[FrameSlice] | GroundTruth, truth: GroundTruth, margin_px: int) -> Matching:
    """Match the annotated frames, without the margin on both sides. A result that ends early has missed the rest."""
    if truth.lineage_only:
        raise StreamtrackError(f"{truth.name} has a lineage but no gt/gt.txt, so there is nothing to score by.")
    frames = truth.annotated_frames()
    if not len(frames):
        raise StreamtrackError(f"No frame of {truth.name} is wholly annotated. Finish at least one.")
    if not isinstance(result, GroundTruth):
        result = from_slices("the run", result, keep_masks=bool((truth.cells.kind == CLICK).any()))
    _require_same_movie(result, truth)

    truth = truth.only(frames).without_margin(margin_px)
    result = replace(result, shape=truth.shape or result.shape).only(frames).without_margin(margin_px)
    one_part = np.zeros(len(frames), np.int64)
    true_cells, true_labelled = _relabel(truth, frames, one_part)
    is_wholly_annotated = len(frames) == truth.length and not truth.partial
    part_of_frame = one_part if is_wholly_annotated else _linked_parts(true_labelled.tracks, len(frames))
    result_cells, result_labelled = _relabel(result, frames, part_of_frame)

    pairs = candidate_pairs(truth.cells, result)
    best = best_for_each_true_cell(pairs, true_cells, result_cells)
    frame_starts = true_cells.frame[best.true_row].searchsorted(np.arange(1, len(frames)))
    matched_true = np.concatenate(true_labelled.labels)[best.true_row]
    matched_result = np.concatenate(result_labelled.labels)[best.result_row]
    matches = Matches(
        labels_ref=[labels.tolist() for labels in true_labelled.labels],
        labels_comp=[labels.tolist() for labels in result_labelled.labels],
        mapped_ref=[labels.tolist() for labels in np.split(matched_true, frame_starts)],
        mapped_comp=[labels.tolist() for labels in np.split(matched_result, frame_starts)],
    )
    scores = identity_scores(pairs, true_cells, result_cells)
    scores["scored_frames"] = len(frames)
    scores["unfinished_frames"] = len(truth.unfinished)
    return Matching(true_labelled, result_labelled, matches, frames, scores)


def _require_same_movie(result: GroundTruth, truth: GroundTruth) -> None:
    is_too_long = result.length > truth.length and not truth.partial
    has_another_size = result.shape and truth.shape and result.shape != truth.shape
    if is_too_long or has_another_size:
        raise StreamtrackError(
            f"The result has {_extent(result)}, but the truth has {_extent(truth)}. Give those of one movie."
        )


def _extent(movie: GroundTruth) -> str:
    return f"{movie.length} frames of {movie.shape}" if movie.shape else f"{movie.length} frames"


def _relabel(movie: GroundTruth, frames: Ints, part_of_frame: Ints) -> tuple[Cells, LabelledCells]:
    """Count the movie's frames among the annotated `frames`, and cut its tracks where a new part of the movie begins.

    Returns the same cells twice: with track ids from 1, for the identity scores, and with labels that skip no frame.
    """
    frame = frames.searchsorted(movie.cells.frame)
    original_ids = movie.cells.track_id
    # A key is a track within one part, packed into one number.
    part = part_of_frame[frame] << 32
    keys, track_index = np.unique(part | original_ids, return_inverse=True)
    parent_keys = part | movie.parents_of(original_ids)
    parent_id = np.where(np.isin(parent_keys, keys), keys.searchsorted(parent_keys) + 1, 0)
    cells = replace(movie.cells, frame=frame, track_id=track_index + 1)

    rows = as_rows(cells, parent_id)
    frame_starts = frame.searchsorted(np.arange(len(frames) + 1)).tolist()
    rows_by_frame = [rows[start:stop] for start, stop in pairwise(frame_starts)]
    ctc_labels = CtcLabels(highest_id=len(keys))
    labels = [ctc_labels.label(index, frame_rows) for index, frame_rows in enumerate(rows_by_frame)]
    track_ids = dict(zip(np.concatenate(labels).tolist(), original_ids.tolist(), strict=True))
    centres_px = [frame_rows.centre_px for frame_rows in rows_by_frame]
    return cells, LabelledCells(ctc_labels.table(), track_ids, labels, centres_px)


def _linked_parts(true_tracks: Ints, frame_count: int) -> Ints:
    """Number the annotated frames by the part of the movie that they are in.

    A new part begins where no true link leads to a frame from an earlier one. There, links were not annotated.
    """
    last_frame = dict(true_tracks[:, [ID, LAST]].tolist())
    is_linked_to = np.zeros(frame_count, bool)
    for _, first, last, parent in true_tracks.tolist():
        linked_from = last_frame.get(parent, first)
        is_linked_to[linked_from + 1 : last + 1] = True
    return np.asarray((~is_linked_to).cumsum())
