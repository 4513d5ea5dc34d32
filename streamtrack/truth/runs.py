"""Reads a run as ground truth, and presents ground truth as the frames of a run."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamtrack.columns import Array, Ints
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run
from streamtrack.runs.slices import FrameSlice
from streamtrack.truth.cells import CLICK, ELLIPSE, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import tracks_of
from streamtrack.updates import Rows


def read_run(run: Run, position_name: str) -> GroundTruth:
    """Read one position of a run, as it stands. A position that is still being tracked is `partial`."""
    position = run.positions()[position_name]
    metadata = position.metadata()
    truth = from_slices(f"{run.path.resolve().name}/{position_name}", position.slices())
    cells = truth.cells
    if metadata.layout.bare_points:
        cells = replace(cells, kind=np.full(len(cells), CLICK))

    @functools.cache
    def footage() -> Footage:
        """Open the run's source, which is put off until a picture is wanted."""
        return Footage.of_run(run, position_name)

    def outlines(frame: int) -> Array:
        (frame_slice,) = position.slices(masks=True, start=frame, stop=frame + 1)
        return _paint_track_ids(frame_slice)

    return replace(
        truth,
        cells=cells,
        partial=not metadata.finished,
        picture=lambda frame: footage().image(frame),
        outlines=outlines if _has_masks(position, cells) else None,
    )


def from_slices(name: str, slices: Iterable[FrameSlice], keep_masks: bool = False) -> GroundTruth:
    """Collect the frames of a 2D run. With `keep_masks` they stay in memory, for `GroundTruth.outlines`."""
    rows_by_frame: list[Rows] = []
    kept_slices: dict[int, FrameSlice] = {}
    shape = None
    length = 0
    for frame_slice in slices:
        if frame_slice.rows.centre_px.shape[1] != 2:
            raise StreamtrackError(f"{name} is in 3D, and boxes are flat. Use annotations in the challenge's layout.")
        rows_by_frame.append(frame_slice.rows)
        length = frame_slice.frame + 1
        if frame_slice.shape:
            shape = (frame_slice.shape[0], frame_slice.shape[1])
        if keep_masks:
            kept_slices[frame_slice.frame] = frame_slice
    if not rows_by_frame:
        return GroundTruth.empty(name)

    rows = Rows.concat(rows_by_frame)
    cells = Cells(
        frame=rows.frame.astype(np.int64),
        track_id=rows.track_id.astype(np.int64),
        centre_px=rows.centre_px,
        covariance_px2=rows.covariance_px2,
        kind=np.full(len(rows), ELLIPSE),
    ).in_order()
    parents = dict(zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True))

    def outlines(frame: int) -> Array:
        return _paint_track_ids(kept_slices[frame])

    has_masks = any(frame_slice.detections.masks is not None for frame_slice in kept_slices.values())
    return GroundTruth(name, length, shape, cells, tracks_of(cells, parents), outlines=outlines if has_masks else None)


def as_slices(truth: GroundTruth, length: int, shape: tuple[int, ...] | None) -> Iterator[FrameSlice]:
    """Yield `length` frames as a run would. Each cell is a row with a detection of its own."""
    for frame in range(length):
        cells = truth.cells.in_frame(frame)
        detections = Detections.from_ellipses(cells.centre_px, cells.covariance_px2, shape=shape)
        yield FrameSlice(frame, True, as_rows(cells, truth.parents_of(cells.track_id)), detections)


def as_rows(cells: Cells, parent_id: Ints) -> Rows:
    """Turn sorted cells into the rows of a run, all of them seen and certain."""
    count = len(cells)
    index_in_frame = np.arange(count) - cells.frame.searchsorted(cells.frame)
    no_second_detection = np.full(count, -1)
    return Rows(
        frame=cells.frame,
        track_id=cells.track_id,
        parent_id=parent_id,
        centre_px=cells.centre_px,
        covariance_px2=cells.covariance_px2,
        detections=np.column_stack([index_in_frame, no_second_detection]),
        estimated=np.zeros(count, bool),
        confidence=np.ones(count),
    )


def _has_masks(position: Position, cells: Cells) -> bool:
    """Tell whether the position stores masks, by the first frame that has a cell."""
    if not len(cells):
        return False
    frame = int(cells.frame[0])
    slices = position.slices(masks=True, start=frame, stop=frame + 1)
    return any(frame_slice.detections.masks is not None for frame_slice in slices)


def _paint_track_ids(frame_slice: FrameSlice) -> Array:
    return frame_slice.paint(frame_slice.rows.track_id.astype(np.int32))
