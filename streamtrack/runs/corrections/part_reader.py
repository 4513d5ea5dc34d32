"""Looks up the rows behind a track's parts, to trim the estimated ones and to bridge gaps with new estimates."""

import functools
from collections.abc import Sequence

import numpy as np

from streamtrack.columns import Floats
from streamtrack.gaps import GapEnds, bridge
from streamtrack.runs.corrections.edited_tracks import OPEN, Mark, Parts, decided, within
from streamtrack.runs.corrections.overlay import Overlay
from streamtrack.runs.position import Position


class PartReader:
    """Reads parts against one position's stored rows. A row is "seen" if a detection or a person put it there."""

    def __init__(self, stored: Position, overlay: Overlay, frontier: int) -> None:
        self._stored = stored
        self._overlay = overlay
        self._frontier = frontier
        self._rows_in = functools.cache(lambda frame: stored.rows(frame, frame + 1))
        self._times_s = functools.cache(stored.times_s)

    def cell(self, parts: Parts, frame: int) -> Mark:
        """The row that the parts have in a frame. It is `estimated` unless it was seen."""
        part = within(parts, frame, frame)[0]
        if isinstance(part, Mark):
            return part
        rows = self._rows_in(frame)
        row = int(rows.track_id.searchsorted(self._overlay.stored_id(part.source)))
        return Mark.of(frame, rows.centre_px[row], rows.covariance_px2[row], bool(rows.detections[row, 0] < 0))

    def seen_before(self, parts: Parts, frame: int = OPEN + 1) -> Parts:
        """The parts before a frame, or all of them, without the estimated rows at their end."""
        parts = within(parts, 0, frame - 1)
        while parts and parts[-1].last != OPEN and self.cell(parts[-1:], parts[-1].last).estimated:
            parts = within(parts, 0, parts[-1].last - 1)
        return parts

    def seen_from(self, parts: Parts, frame: int = 0) -> Parts:
        """The parts from a frame on, or all of them, without the estimated rows at their start.

        An estimated row at the frontier is kept, since the detection that it leads to is not committed yet.
        """
        parts = within(parts, frame, OPEN)
        while parts and parts[0].first < self._frontier and self.cell(parts[:1], parts[0].first).estimated:
            parts = within(parts, parts[0].first + 1, OPEN)
        return parts

    def bridged(self, before: Parts, after: Parts) -> Parts:
        """The two as one track, with estimated rows in any gap between them."""
        gap = self.estimates(before, after) if before and after else ()
        return before + gap + decided(after)

    def chained(self, marks: Sequence[Mark]) -> Parts:
        """Single rows as one track, with estimated rows in any gaps between them."""
        parts: Parts = ()
        for mark in marks:
            parts = self.bridged(parts, (mark,))
        return parts

    def estimates(self, before: Parts, after: Parts, birth_frame: int | None = None) -> Parts:
        """A row for each frame between two parts. With a `birth_frame`, they are a mother and her daughter."""
        frames = range(before[-1].last, after[0].first + 1)
        if len(frames) <= 2:
            return ()
        drifts_px = self._stored.drifts_px(frames)
        times = self._times(frames)
        earlier = _gap_end(self.cell(before, frames[0]), times[0], drifts_px[0])
        later = _gap_end(self.cell(after, frames[-1]), times[-1], drifts_px[-1])
        gap = np.array(frames[1:-1])
        if birth_frame is None:
            is_mother = is_daughter = np.zeros(len(gap), bool)
        else:
            is_mother = gap < birth_frame
            is_daughter = ~is_mother
        centres_px, covariances_px2 = bridge(earlier, later, times[1:-1], drifts_px[1:-1], is_mother, is_daughter)
        rows = zip(gap.tolist(), centres_px, covariances_px2, strict=True)
        return tuple(Mark.of(frame, centre, covariance, estimated=True) for frame, centre, covariance in rows)

    def _times(self, frames: range) -> Floats:
        """The times of these frames if they are known and rise, and else their numbers."""
        times_s = self._times_s()[frames.start : frames.stop]
        if len(times_s) == len(frames) and (np.diff(times_s) > 0).all():
            return times_s
        return np.array(frames, float)


def _gap_end(cell: Mark, time: float, drift_px: Floats) -> GapEnds:
    return GapEnds(np.array([time]), np.array([cell.centre_px]) - drift_px, np.array([cell.covariance_px2]))
