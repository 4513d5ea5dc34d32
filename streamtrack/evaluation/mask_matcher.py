"""Matches a result to the Cell Tracking Challenge's markers: a mask must cover over half of a marker."""

from collections.abc import Iterable

import numpy as np
from ctc_metrics.scripts.evaluate import calculate_metrics

from streamtrack.columns import Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.matching import LabelledCells, Matches, Matching, Node, Scores
from streamtrack.evaluation.outline_scores import OutlineScores
from streamtrack.runs.ctc_labels import CtcLabels
from streamtrack.runs.slices import FrameSlice
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.runs import as_slices

LIBRARY_SCORES = ("CT", "CCA", "MOTA", "IDF1", "IDP", "IDR")
"""The scores that py-ctcmetrics computes here. Its MOTA and IDF1 are defined on the challenge's matches."""


def match_masks(
    result: Iterable[FrameSlice] | GroundTruth, truth: GroundTruth, margin_px: int, score_outlines: bool
) -> Matching:
    """Match a result of the whole movie. Boxes are painted as their inscribed ellipses.

    The margin is taken from the result only, since the challenge's annotators have left it out of the truth.
    """
    true_cells = _labelled_markers(truth)
    slices = _painted_boxes(result, truth) if isinstance(result, GroundTruth) else result
    ctc_labels = CtcLabels(highest_id=0)
    matches = Matches()
    outline_scores = OutlineScores(truth, margin_px)
    track_ids: dict[int, int] = {}
    labels_by_frame: list[Ints] = []
    centres_by_frame: list[Floats] = []
    for whole_slice in slices:
        frame = whole_slice.frame
        if frame >= len(truth.markers) or whole_slice.shape != truth.markers[frame].shape:
            raise _another_movie(f"a frame {frame} of {whole_slice.shape}", truth)
        frame_slice = whole_slice.without_margin(margin_px)
        labels = ctc_labels.label(frame, frame_slice.rows)
        image = frame_slice.paint(labels.astype(np.int32))
        matches.add_frame(truth.markers[frame], image, labels)
        if score_outlines:
            outline_scores.add_frame(frame_slice, image, labels)
        track_ids.update(zip(labels.tolist(), frame_slice.rows.track_id.tolist(), strict=True))
        labels_by_frame.append(labels)
        centres_by_frame.append(frame_slice.rows.centre_px)
    if len(labels_by_frame) != len(truth.markers):
        raise _another_movie(f"{len(labels_by_frame)} frames", truth)

    result_cells = LabelledCells(ctc_labels.table(), track_ids, labels_by_frame, centres_by_frame)
    scores = _library_scores(result_cells.tracks, truth.tracks, matches)
    if score_outlines:
        scores |= outline_scores.scores()
    return Matching(true_cells, result_cells, matches, np.arange(len(truth.markers)), scores)


def _labelled_markers(truth: GroundTruth) -> LabelledCells:
    _require_tracks_match_markers(truth)
    track_ids = {label: label for label, *_ in truth.tracks.tolist()}
    labels = [markers.labels for markers in truth.markers]
    centres_px = [markers.centre_px for markers in truth.markers]
    return LabelledCells(truth.tracks, track_ids, labels, centres_px)


def _require_tracks_match_markers(truth: GroundTruth) -> None:
    listed: set[Node] = set()
    for label, first, last, _ in truth.tracks.tolist():
        # One frame past the movie's end is enough to show the fault, however far past it the track is said to go.
        last = min(last, max(first, len(truth.markers)))
        listed.update((frame, label) for frame in range(first, last + 1))
    painted: set[Node] = set()
    for frame, markers in enumerate(truth.markers):
        painted.update((frame, label) for label in markers.labels.tolist())
    if listed != painted:
        frame, label = min(listed ^ painted)
        raise StreamtrackError(
            f"The annotations disagree with themselves: in frame {frame}, label {label} is in only one of "
            "man_track.txt and the marker image. Correct them."
        )


def _painted_boxes(result: GroundTruth, truth: GroundTruth) -> Iterable[FrameSlice]:
    shape = truth.markers[0].shape
    if result.length > len(truth.markers) or len(shape) != 2:
        raise _another_movie(f"{result.length} flat frames", truth)
    return as_slices(result, len(truth.markers), shape)


def _another_movie(what_the_run_has: str, truth: GroundTruth) -> StreamtrackError:
    return StreamtrackError(
        f"The run has {what_the_run_has}, but the truth has {len(truth.markers)} frames of {truth.markers[0].shape}. "
        "Give the truth of the same movie, and track all of it."
    )


def _library_scores(result_tracks: Ints, true_tracks: Ints, matches: Matches) -> Scores:
    # The library cannot take a side without cells.
    if not len(true_tracks):
        return dict.fromkeys((*LIBRARY_SCORES, "IDSW"))
    if not len(result_tracks):
        return dict.fromkeys(LIBRARY_SCORES, 0.0) | {"IDSW": None}

    with np.errstate(all="ignore"):
        computed = calculate_metrics(
            result_tracks,
            true_tracks,
            dict(vars(matches)),
            segm={},
            metrics=["CT", "CCA", "MOTA", "IDF1"],
            is_valid=True,
        )
    scores: Scores = {}
    for name in LIBRARY_SCORES:
        value = computed[name]
        scores[name] = None if value is None or np.isnan(value) else float(value)
    scores["IDSW"] = int(computed["IDSW"])
    return scores
