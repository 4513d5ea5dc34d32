"""Where a position stands between two tasks. It is read from the run at first, and then follows the results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from streamtrack.columns import prefixed, section
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.pipeline.detector_check import frames_to_check
from streamtrack.pipeline.reading import Bookmark, RepeatedFrame
from streamtrack.pipeline.results import (
    Checkpoint,
    DetectorFailed,
    FrameSize,
    FrameTracked,
    PositionEnded,
    PositionFailed,
    Result,
    StartOver,
)
from streamtrack.pipeline.upgrade import plan_upgrade
from streamtrack.pipeline.worker import WorkerSetup
from streamtrack.runs.event_log import DETECTOR, STRAY_START
from streamtrack.runs.format import pack
from streamtrack.runs.metadata import PositionDescription
from streamtrack.runs.packing import PackedState
from streamtrack.runs.position import Position
from streamtrack.runs.quality import regraded
from streamtrack.sources.protocol import Past

MOST_DETECTOR_ERRORS = 10
"""A frame on which the user's detector fails is missing. So many in a row end the position."""


@dataclass(eq=False)
class PositionState:
    """What the next task of a position starts from."""

    checkpoint: Checkpoint | None = None
    bookmark: Bookmark = field(default_factory=Bookmark)
    to_check: Callable[[Frame], RepeatedFrame | None] | None = None
    """Says what a user's detector has to find in a stored frame, for as long as some are still to be checked."""
    has_committed_rows: bool = False
    frames_available: int = 0
    frames_planned: int | None = None
    detector_errors: list[StreamtrackError] = field(default_factory=list)
    """Since the last frame on which the user's detector worked."""

    @classmethod
    def resumed(cls, stored: Position, setup: WorkerSetup, is_source_unchanged: bool) -> Self:
        """Go on from what the run holds. A finished position has all its frames read again, and any other its last.

        If the source's files are known to be unchanged, the last frame is enough for a finished position too.
        """
        checksums = stored.checksums()
        if not checksums:
            return cls()
        job = setup.job
        metadata = stored.metadata()
        state = stored.state()
        upgrade = plan_upgrade(stored, state, job.run, setup.software)
        if not section("grader", state):  # an earlier version tracked it so far
            state |= prefixed("grader", regraded(stored).state())
        description = PositionDescription(
            calibration=metadata.calibration,
            settings=dict(metadata.settings),
            software=metadata.software,
            layout=metadata.layout,
            channels=metadata.channels,
            tracked_channel=metadata.tracked_channel,
        )
        last_frame = max(checksums)
        checkpoint = Checkpoint(last_frame + 1, description, PackedState(b"", pack(state)), metadata.finished, upgrade)

        size = FrameSize(metadata.shape, len(checksums))
        past = Past(stored.files(), stored.timestamps_s(), frames=tuple(sorted(checksums)))
        checked = frames_to_check(job.detector, setup.detector_values, state, last_frame)
        reads_every_frame = len(checked) > 1 or (metadata.finished and not is_source_unchanged)
        if job.is_pushed:  # those frames cannot be had again
            checksums = {}
        elif not reads_every_frame:
            checksums = {last_frame: checksums[last_frame]}
        warnings = stored.log("warning").values()
        failures = frozenset(warning.frame for warning in warnings if warning.reason == DETECTOR)
        strays = range(max((warning.frame for warning in warnings if warning.reason == STRAY_START), default=0))
        bookmark = Bookmark(last_frame + 1, size, past, checksums, failures.union(strays))
        to_check = partial(_repeated_frame, stored, checked, failures) if checked and checksums else None
        return cls(checkpoint, bookmark, to_check, has_committed_rows=stored.track_count() > 0)

    def note_length(self, available: int, planned: int | None) -> None:
        """Take in what the source says of its length."""
        self.frames_available = max(self.frames_available, available)
        self.frames_planned = planned

    def advance(self, results: list[Result]) -> list[Result]:
        """Move past a task's results. Returns those to store, which end at the first that ends the position."""
        kept: list[Result] = []
        for result in results:
            if error := self._refusal(result):
                return [*kept, PositionFailed(error)]
            self._move_past(result)
            kept.append(result)
            if isinstance(result, PositionEnded | PositionFailed):
                break
        return kept

    def _refusal(self, result: Result) -> StreamtrackError | None:
        """Why the position has to fail at this result, if it has to."""
        if isinstance(result, DetectorFailed) and len(self.detector_errors) + 1 >= MOST_DETECTOR_ERRORS:
            error = StreamtrackError(f"The detector failed on {MOST_DETECTOR_ERRORS} frames in a row. {result.error}")
            error.__cause__ = result.error.__cause__
            return error
        if isinstance(result, PositionEnded) and self.detector_errors and not self.checkpoint:
            return self.detector_errors[0]  # it has not worked on a single frame
        if isinstance(result, StartOver) and self.has_committed_rows:
            return StreamtrackError(f"{result.message} Track each size as its own run.")
        return None

    def _move_past(self, result: Result) -> None:
        match result:
            case FrameTracked(step=step):
                self.checkpoint = step.checkpoint or self.checkpoint
                self.has_committed_rows |= bool(step.rows.lineage)
                self.detector_errors.clear()
                self.note_length(result.frames_available, result.frames_planned)
                self._move_bookmark(step.rows.frame + 1, result.size)
            case DetectorFailed():
                self.detector_errors.append(result.error)
                self._move_bookmark(result.frame + 1, self.bookmark.size)
            case StartOver():
                self.checkpoint = None
                self._move_bookmark(result.frame, FrameSize())

    def _move_bookmark(self, start: int, size: FrameSize) -> None:
        """A new frame comes only after the stored ones have been checked."""
        self.bookmark = Bookmark(start, size, replace(self.bookmark.past, planned=self.frames_planned))
        self.to_check = None


def _repeated_frame(stored: Position, checked: range, failures: frozenset[int], frame: Frame) -> RepeatedFrame | None:
    if frame.index not in checked:
        return None
    (piece,) = stored.slices(start=frame.index, stop=frame.index + 1)
    if not piece.missing:
        return RepeatedFrame(frame, piece.detections)
    return RepeatedFrame(frame, None) if frame.index in failures else None
