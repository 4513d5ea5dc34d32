"""A position as it reads with its corrections."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.columns import Ints
from streamtrack.runs.corrections.journal import Edition, Journal, Outdated
from streamtrack.runs.corrections.outlines import with_outlines
from streamtrack.runs.corrections.overlay import OPEN, Overlay, Record, Track
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.position import Position
from streamtrack.runs.slices import FrameSlice, unshared
from streamtrack.units import Calibration
from streamtrack.updates import Rows


class CorrectedPosition(Position):
    """Its rows, tracks and outlines are corrected. Its log of events is what the tracker stored."""

    def __init__(self, file: Path, remote: bool, given: Calibration | None = None) -> None:
        super().__init__(file, remote, given)
        self._began_s = RunMetadata.read(file.parent).began_s
        self.original = Position(file, remote, given)
        self.journal = Journal(file.with_name(file.name.replace("position", "corrections")), Track)
        self._laid: tuple[Edition[Track] | None, Overlay] = None, Overlay({}, OPEN)

    def require_same_run(self) -> None:
        """Another run may have been tracked into the folder since, in which the same ids mean other cells."""
        if RunMetadata.read(self.journal.file.parent).began_s != self._began_s:
            raise Outdated(f"{self.journal.file.parent} has been replaced by another run. Open or review it anew.")

    def overlay(self, edition: Edition[Track] | None = None) -> Overlay:
        edition, laid = edition or self.journal.read(), self._laid
        if edition is not laid[0]:
            self._laid = laid = edition, Overlay(edition.tracks, edition.facts.get("first_id", OPEN))
        return laid[1]

    def correction_count(self) -> int:
        return len(self.journal.read().standing)

    def checked(self) -> Ints:
        return self.overlay().checked()

    def rows(self, start: int, stop: int) -> Rows:
        return self.overlay().rows(super().rows(start, stop), start, stop)

    def records(self) -> list[Record]:
        overlay = self.overlay()  # first, so that every track it names is among those read next
        stored, metadata = super().records(), self.metadata()
        return overlay.records(stored, self.first_frame(), metadata.frontier if metadata.finished else None)

    def slices(
        self, margin_px: int = 0, masks: bool = False, start: int = 0, stop: int = 2**31
    ) -> Generator[FrameSlice, None, None]:
        overlay = self.overlay()
        for piece in super().slices(0, masks or margin_px > 0, start, stop):
            if overlay.tracks:
                piece = replace(piece, rows=overlay.rows(piece.rows, piece.frame, piece.frame + 1))
                piece = _with_edited_outlines(piece, overlay.outlines(piece.frame))
                piece = replace(piece, rows=_heirs_to_detections(piece.rows, piece))
            yield piece.without_margin(margin_px)


def _with_edited_outlines(piece: FrameSlice, outlines: dict[int, str]) -> FrameSlice:
    """Each outline becomes a further detection of the frame, and its track's row stands for that."""
    if not outlines:
        return piece
    members = piece.rows.detections.copy()
    members[piece.rows.track_id.searchsorted(list(outlines)), 0] = len(piece.detections) + np.arange(len(outlines))
    found = with_outlines(piece.detections, list(outlines.values()))
    return replace(piece, rows=replace(piece.rows, detections=members), detections=found)


def _heirs_to_detections(rows: Rows, piece: FrameSlice) -> Rows:
    """A row that shared a detection with one that has been deleted now is that detection."""
    found = piece.detections
    own = unshared(rows.detections, len(found))[:, 0]
    if not (alone := rows.estimated & (own >= 0)).any():
        return rows
    return replace(
        rows,
        centre_px=np.where(alone[:, None], found.centre_px[own], rows.centre_px),
        covariance_px2=np.where(alone[:, None, None], found.covariance_px2[own], rows.covariance_px2),
        estimated=rows.estimated & ~alone,
    )
