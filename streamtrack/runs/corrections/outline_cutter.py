"""Splits and merges the outlines of a position's rows, and measures the cells that result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detections import UNSCORED
from streamtrack.runs.corrections import outlines
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.edited_tracks import Mark
from streamtrack.runs.slices import FrameSlice, unshared

ReadImage = Callable[[int, str], Array | None]
"""Gives a frame's image in a channel, or None if it is not at hand."""
FEWEST_POINTS = 4
"""A cell that a split leaves must have at least this many pixels."""


class Halves(NamedTuple):
    """The two cells of a split outline, each in the order of the frames."""

    kept: list[Mark]
    parted: list[Mark]


class OutlineCutter:
    """Makes new rows from the outlines that a position has now. It changes no track."""

    def __init__(self, position: CorrectedPosition, read_image: ReadImage | None) -> None:
        """Without `read_image` it works on ellipses in place of masks, which is quick, and serves to try an edit."""
        self._position = position
        self._read_image = read_image
        self._uses_masks = read_image is not None
        self._metadata = position.metadata()

    def halves(
        self, track_id: int, frames: Sequence[int], seeds_px: Floats | None = None, missed_yx_px: Floats | None = None
    ) -> Halves:
        """Cut a track's outline in each of these frames where it is seen on its own. Each cut guides the next.

        The first is guided by the places of both cells in `seeds_px`, or of the parted one in `missed_yx_px`.
        """
        pairs = []
        for frame in frames:
            piece = self._position.slice_at(frame, self._uses_masks)
            rows = np.flatnonzero((piece.rows.track_id == track_id) & ~piece.rows.estimated).tolist()
            points = _points_of(piece, rows) if rows else np.zeros(0)
            if len(points) < 2 * FEWEST_POINTS:
                continue
            if seeds_px is None and missed_yx_px is not None:
                seeds_px = _seeds_around(points.mean(axis=0), missed_yx_px)
            is_second = outlines.cut_in_two(points, seeds_px)
            if min(is_second.sum(), (~is_second).sum()) >= FEWEST_POINTS:
                pair = self._marks(piece, rows[0], [points[~is_second], points[is_second]])
                seeds_px = np.array([mark.centre_px for mark in pair])
                pairs.append(pair)
        pairs.sort(key=lambda pair: pair[0].frame)
        return Halves([pair[0] for pair in pairs], [pair[1] for pair in pairs])

    def shares(self, track_id: int, frame: int) -> dict[int, Mark]:
        """If the tracker knew that a track shares its outline in this frame, each sharer's part of it, by track."""
        piece = self._position.slice_at(frame, self._uses_masks)
        detections = piece.rows.detections[:, 0]
        (detection,) = detections[piece.rows.track_id == track_id]
        sharers = np.flatnonzero(detections == detection).tolist()
        if detection < 0 or len(sharers) < 2:
            return {}
        marks = self._marks(piece, sharers[0], [_points_of(piece, [row]) for row in sharers])
        return dict(zip(piece.rows.track_id[sharers].tolist(), marks, strict=True))

    def union(self, track_ids: list[int], frame: int) -> Mark | None:
        """The cell that two tracks make together in a frame, or None if neither is seen there."""
        piece = self._position.slice_at(frame, self._uses_masks)
        rows = np.flatnonzero(np.isin(piece.rows.track_id, track_ids))
        first_detection, second_detection = piece.rows.detections[rows, 0]
        if first_detection < 0 or first_detection != second_detection:
            rows = rows[~piece.rows.estimated[rows]]
        if not len(rows):
            return None
        return self._marks(piece, rows[0], [_points_of(piece, rows.tolist())])[0]

    def _marks(self, piece: FrameSlice, row: int, cells: list[Floats]) -> list[Mark]:
        """A row for each array of points that came from `row`. In a run with masks, it is measured from the pixels."""
        detections = piece.detections
        if detections.masks is None or self._read_image is None:
            return [Mark.of(piece.frame, points.mean(axis=0), _covariance_px2(points)) for points in cells]
        channel_count = 0 if detections.measures is None else detections.measures.total.shape[1]
        images = [self._read_image(piece.frame, channel) for channel in self._metadata.channels[:channel_count]]
        images = [image if image is not None and image.shape == piece.shape else None for image in images]
        tracked_image = images[self._metadata.tracked_channel] if images else None
        pixels = [np.ravel_multi_index(tuple(points.astype(int).T), piece.shape) for points in cells]
        score = np.append(detections.score, UNSCORED)[piece.rows.detections[row, 0]]
        marks = []
        for cell in outlines.measured_cells(detections, pixels, score, images, tracked_image):
            mark = Mark.of(piece.frame, cell.centre_px[0], cell.covariance_px2[0])
            marks.append(replace(mark, outline=outlines.encode(cell)))
        return marks


def _seeds_around(centre_px: Floats, missed_yx_px: Floats) -> Floats | None:
    """The place of the missed cell, and before it its mirror image in the outline's centre."""
    missed_px = np.append(centre_px[:-2], missed_yx_px)
    return np.array([2 * centre_px - missed_px, missed_px]) if (missed_px != centre_px).any() else None


def _covariance_px2(points: Floats) -> Floats:
    """The covariance of some points, kept from being flat by the least width that an ellipse can be drawn with."""
    return np.asarray(np.cov(points.T, bias=True) + 1e-3 * np.eye(points.shape[1]))


def _points_of(piece: FrameSlice, rows: list[int]) -> Floats:
    """The pixels of some of a frame's rows. In a run without masks, points that fill their ellipses."""
    cells = piece.rows
    if piece.detections.masks is None:
        return np.vstack([outlines.points_of_ellipse(cells.centre_px[row], cells.covariance_px2[row]) for row in rows])
    members = unshared(cells.detections, len(piece.detections))[rows]
    if (members[:, 0] >= 0).all():  # painting the whole frame is needed only for a shared or a missing mask
        masks = piece.detections.masks
        pixels = np.sort(masks[np.isin(masks.owner, members)].pixels())
        return np.column_stack(np.unravel_index(pixels, piece.shape)).astype(float)
    values = np.arange(1, len(cells) + 1, dtype=np.int32)
    return np.argwhere(np.isin(piece.paint(values), values[rows])).astype(float)
