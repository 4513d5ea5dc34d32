"""A position as it reads with its corrections."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.columns import Ints
from streamtrack.runs.corrections.edited_tracks import OPEN, Track
from streamtrack.runs.corrections.journal import History, Journal, Outdated
from streamtrack.runs.corrections.outlines import with_outlines
from streamtrack.runs.corrections.overlay import Overlay, Record
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.position import Position
from streamtrack.runs.slices import FrameSlice, unshared
from streamtrack.units import Calibration
from streamtrack.updates import Rows


class CorrectedPosition(Position):
    """A position whose rows, tracks and outlines are corrected. Its log of events is what the tracker stored."""

    def __init__(self, file: Path, remote: bool, given: Calibration | None = None) -> None:
        super().__init__(file, remote, given)
        self.original = Position(file, remote, given)
        self.journal = Journal(file.with_name(file.name.replace("position", "corrections")), Track)
        self._began_s = RunMetadata.read(file.parent).began_s
        self._last_overlay: tuple[History[Track], Overlay] | None = None

    def require_same_run(self) -> None:
        """Raise if another run has been tracked into the folder since. There the same ids would mean other cells."""
        if RunMetadata.read(self.journal.file.parent).began_s != self._began_s:
            raise Outdated(f"{self.journal.file.parent} has been replaced by another run. Open or review it anew.")

    def overlay(self, history: History[Track] | None = None) -> Overlay:
        """The edits that stand in a history, and by default in the present one."""
        history = history or self.journal.read()
        cached = self._last_overlay  # read once, since another thread may replace it
        if cached is None or cached[0] is not history:
            cached = history, Overlay(history.tracks, history.header.get("first_id", OPEN))
            self._last_overlay = cached
        return cached[1]

    def correction_count(self) -> int:
        """How many edits stand."""
        return len(self.journal.read().standing)

    def checked(self) -> Ints:
        """What a person has confirmed or corrected, each as (frame << 32) + track id."""
        return self.overlay().checked()

    def rows(self, start: int, stop: int) -> Rows:
        """The corrected rows of the frames from `start` up to `stop`, committed and provisional."""
        return self.overlay().rows(super().rows(start, stop), start, stop)

    def records(self) -> list[Record]:
        """The corrected tracks whose start is committed, in the order of their ids."""
        overlay = self.overlay()  # first, so that every track it names is among those read next
        stored = super().records()
        metadata = self.metadata()
        return overlay.records(stored, self.first_frame(), metadata.frontier if metadata.finished else None)

    def slices(
        self, margin_px: int = 0, masks: bool = False, start: int = 0, stop: int = 2**31
    ) -> Generator[FrameSlice, None, None]:
        """Every frame from `start` to the newest, with its corrected rows and outlines."""
        overlay = self.overlay()
        for piece in super().slices(0, masks or margin_px > 0, start, stop):
            if overlay.tracks:
                piece = replace(piece, rows=overlay.rows(piece.rows, piece.frame, piece.frame + 1))
                piece = _with_edited_outlines(piece, overlay.outlines(piece.frame))
                piece = _with_freed_detections(piece)
            yield piece.without_margin(margin_px)

    def slice_at(self, frame: int, masks: bool = True) -> FrameSlice:
        """One corrected frame."""
        (piece,) = self.slices(masks=masks, start=frame, stop=frame + 1)
        return piece


def _with_edited_outlines(piece: FrameSlice, outlines: dict[int, str]) -> FrameSlice:
    """Each outline becomes a further detection of the frame, and its track's row stands for that."""
    if not outlines:
        return piece
    members = piece.rows.detections.copy()
    members[piece.rows.track_id.searchsorted(list(outlines)), 0] = len(piece.detections) + np.arange(len(outlines))
    detections = with_outlines(piece.detections, list(outlines.values()))
    return replace(piece, rows=replace(piece.rows, detections=members), detections=detections)


def _with_freed_detections(piece: FrameSlice) -> FrameSlice:
    """A row that shared its detection with a row that has since been deleted gets the whole detection."""
    rows = piece.rows
    detections = piece.detections
    detection = unshared(rows.detections, len(detections))[:, 0]
    is_freed = rows.estimated & (detection >= 0)
    if not is_freed.any():
        return piece
    rows = replace(
        rows,
        centre_px=np.where(is_freed[:, None], detections.centre_px[detection], rows.centre_px),
        covariance_px2=np.where(is_freed[:, None, None], detections.covariance_px2[detection], rows.covariance_px2),
        estimated=rows.estimated & ~is_freed,
    )
    return replace(piece, rows=rows)
