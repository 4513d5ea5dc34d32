"""Reads a sequence whose cells are listed in a table: one of CTMC, one of the annotation tool, or a run."""

from collections.abc import Callable, Iterator

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.masks import Masks
from streamtrack.painting import paint_ellipses
from streamtrack.training.datasets.annotated import Annotated, DataSet, Lineage, sampling_step
from streamtrack.truth.cells import CLICK, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import born_in_division
from streamtrack.truth.pictures import nearest_pixels

LEAD_FRAMES = 15
"""Links are learned from this many frames before the first division."""


def read_sequence(truth: GroundTruth, share: float) -> DataSet:
    """The annotated frames that have a picture. `share` is as for `sampling_step`."""
    if truth.picture is None or truth.lineage_only:
        return DataSet([])
    frames = truth.annotated_frames()
    step = sampling_step(len(frames), truth.shape or (1,), share)
    pictures = []
    for frame in frames[::step].tolist():
        image = truth.picture(frame)
        if image is None:
            continue
        cells = truth.cells.in_frame(frame)
        is_click = cells.kind == CLICK
        outlines = _outlines(truth, frame, cells[~is_click], image.shape)
        clicks = _point_on_every_cell(cells, outlines) if is_click.any() else None
        pictures.append(Annotated(image, outlines, clicks))
    return DataSet(pictures, _lineage(truth, truth.picture), truth.coverage())


def _outlines(truth: GroundTruth, frame: int, cells: Cells, shape: tuple[int, ...]) -> Array:
    """A label image that holds each cell's row number plus 1."""
    if truth.outlines is None:
        return paint_ellipses(cells.centre_px, cells.covariance_px2, shape)
    labels = truth.outlines(frame)
    return np.where(labels > 0, cells.track_id.searchsorted(labels) + 1, 0).astype(np.int32)


def _point_on_every_cell(cells: Cells, outlines: Array) -> Floats:
    masks, _ = Masks.encode(outlines)
    _, centres_px, _ = masks.moments(outlines.shape)
    return np.vstack([cells.centre_px[cells.kind == CLICK], centres_px])


def _lineage(truth: GroundTruth, picture: Callable[[int], Array | None]) -> Lineage | None:
    """The lineage of the longest stretch of annotated frames, or None if cells are not followed through it."""
    frames = truth.annotated_frames()
    stretch = max(np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1), key=len)
    has_no_real_tracks = 2 * len(truth.tracks) > len(truth.cells)  # the mean track is under two frames long
    if len(stretch) < 3 or has_no_real_tracks:
        return None
    daughters, birth_frames, _, mothers = born_in_division(truth.tracks).T
    # Training may run out of time long before the last frame. Divisions are rare, so it starts just before one.
    births_in_stretch = birth_frames[np.isin(birth_frames, stretch)]
    if len(births_in_stretch):
        stretch = stretch[stretch >= births_in_stretch.min() - LEAD_FRAMES]
    track_ids = np.sort(truth.tracks[:, 0])

    def label_of(tracks: Array) -> Array:
        return track_ids.searchsorted(tracks) + 1

    def movie() -> Iterator[tuple[Array, Array]]:
        for frame in stretch.tolist():
            image = picture(frame)
            if image is None:
                return
            cells = truth.cells.in_frame(frame)
            outlined = cells[cells.kind != CLICK]
            clicked = cells[cells.kind == CLICK]
            label_of_row = np.append(0, label_of(outlined.track_id))
            markers = label_of_row[_outlines(truth, frame, outlined, image.shape)]
            markers[nearest_pixels(clicked.centre_px, image.shape)] = label_of(clicked.track_id)
            yield image, markers

    return Lineage(movie, dict(zip(label_of(daughters).tolist(), label_of(mothers).tolist(), strict=True)))
