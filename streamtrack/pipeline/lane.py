"""One position's way through the four stages. Each stage may have its own thread, which serves every position."""

import contextlib
import time
from collections.abc import Generator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from streamtrack.columns import prefixed, section
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.model import Model
from streamtrack.detection.outside.function import FunctionDetector
from streamtrack.detection.protocol import DetectorError
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import are_outdated
from streamtrack.pipeline.grading import take_step
from streamtrack.pipeline.health import Health, Pace
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.measuring import Channels, measured, preview
from streamtrack.pipeline.merging import with_merged_image
from streamtrack.pipeline.own_detector import are_same_cells
from streamtrack.pipeline.reports import Assignment, Description, Report, Tracked
from streamtrack.pipeline.sizes import of_one_size
from streamtrack.pipeline.timeline import Timeline, retimed
from streamtrack.pipeline.upgrade import resumed_settings, upgraded_state
from streamtrack.runs.grading.grader import Grader
from streamtrack.runs.log import Fault, Warning_
from streamtrack.runs.position_writer import FrameNote
from streamtrack.settings import Settings
from streamtrack.sources.axes import Layout
from streamtrack.sources.protocol import RECORDED, FrameFiles, Source
from streamtrack.tracker import Sighting, Tracker
from streamtrack.units import Calibration
from streamtrack.updates import Update

DROPPED = "Some short-lived or tiny {} were judged false, and have no rows. drop_odds = 1e9 keeps them all."
MOST_DETECTOR_ERRORS = 10
OUTDATED = (
    "The link weights of {} were fitted for an earlier linker, so the bundled ones are used in their place. "
    "Its detector is used as before. Train the model again to tune the linker too."
)
CUBIC = "Nothing gives the depth of a voxel, so it is taken as its width. Give --z-step and --pixel-size."


@dataclass(eq=False)
class Parcel:
    """What goes from stage to stage. Each adds to its report."""

    lane: "Lane"
    report: Report
    frame: Frame | None = None
    checksum: int = 0
    ready_s: float = 0.0
    preview: bytes | None = None
    files: FrameFiles = field(default_factory=dict)
    image_checksum: int = 0
    sighting: Sighting | None = None
    diameter_px: float | None = None


class Lane:
    def __init__(self, assignment: Assignment, source: Source, job: Job, model: Model | BoxModel, pushed: bool) -> None:
        self.ticket, self.watch, self._name = assignment.ticket, assignment.watch, assignment.name
        self._source, self._job, self._model, self._pushed = source, job, model, pushed
        self._checkpoint, self._finished = assignment.checkpoint, assignment.finished
        self._software = assignment.software
        self._upgrade = assignment.upgrade
        self._past = assignment.past
        self._frames_done = max(self._checkpoint.checksums) + 1 if self._checkpoint else 0
        self._health, self._pace, self._said, self._described = Health(), Pace(), set[str](), False
        self._channels = Channels(self._checkpoint.facts if self._checkpoint else {})
        self._has_outdated_weights = job.settings.method == "learned" and are_outdated(model.file.link_weights)
        self._timeline = Timeline.restored(section("timeline", self._checkpoint.state if self._checkpoint else {}))
        self._grader = Grader(has_own_cells=job.cells_from is not None)
        if self._checkpoint:
            self._grader.restore(section("grader", self._checkpoint.state))
        self._detector_errors: list[DetectorError] = []
        """Of the latest frames, since the last on which the user's detector worked."""
        self.tracker: Tracker | None = None
        self.closed = False
        """It has failed or was taken away, so that later frames are not worth any work."""

    def read(self) -> Generator[Parcel | None, None, None]:
        """Yields None while there is nothing new. Its last parcel is the end or a failure."""
        try:
            with contextlib.closing(self._new_frames()) as frames:
                for parcel in frames:
                    if self.watch.warnings:
                        yield self._warned(Report(self.ticket))
                    yield parcel
            end = Report(self.ticket, ended=True)
        except StreamtrackError as error:
            end = Report(self.ticket, failure=error)
        self.watch.waiting_for = ""
        yield self._warned(end)

    def link(self, parcel: Parcel) -> None:
        """A frame that the linker refuses becomes the parcel's failure. At the end, the window is committed."""
        report, began = parcel.report, time.monotonic()
        try:
            if isinstance(report.failure, DetectorError):
                self._skip_frame(report, report.failure)
            elif self.tracker and parcel.sighting:
                parcel.sighting = self._retimed(parcel.sighting)
                report.update, self._finished = self.tracker.link(parcel.sighting), False
                self._detector_errors.clear()
            elif report.ended and self._detector_errors and self.tracker and not self.tracker.linker.next_frame:
                raise self._detector_errors[0]  # it has not worked on a single frame
            elif report.ended and not self._finished:
                self.tracker = self.tracker or self._begin(bool(self._checkpoint))
                report.update = replace(self.tracker.finish(), position=self._name)
        except StreamtrackError as error:
            report.failure, report.ended = error, False
        if self.tracker and report.update:
            report.state = {name: np.array(array) for name, array in self.tracker.state().items()}
            report.state |= prefixed("timeline", self._timeline.state())
            parcel.diameter_px, report.stage_s["link"] = self.tracker.linker.diameter_px, time.monotonic() - began
        self.closed |= report.failure is not None

    def _skip_frame(self, report: Report, error: DetectorError) -> None:
        """A frame on which the user's detector fails is missing. Only many in a row end the position."""
        self._detector_errors.append(error)
        if len(self._detector_errors) >= MOST_DETECTOR_ERRORS:
            message = f"The detector failed on {MOST_DETECTOR_ERRORS} frames in a row. {error}"
            raise StreamtrackError(message) from error.__cause__
        report.failure = None
        report.warnings.append(("detector", f"{error} {RECORDED}"))

    def _retimed(self, sighting: Sighting) -> Sighting:
        interval_s = self._job.settings.calibration.interval_s
        return replace(sighting, time_s=self._timeline.time_s(sighting.index, sighting.time_s, interval_s))

    def measure(self, parcel: Parcel) -> None:
        """Completes the report."""
        report, frame, known = parcel.report, parcel.frame, list(self._channels.names)
        if report.ended:
            report.warnings += self._missing(int(min(self.watch.planned or 0, self._job.frames or np.inf)))
        if not (self.tracker and (update := report.update)):
            return
        began, settings = time.monotonic(), self.tracker.settings
        if self._upgrade and not self._described:
            report.upgraded = True
            report.warnings.append(("upgrade", self._upgrade.message))
        self._channels.take_in(self.watch.layout, (frame and frame.channels) or ())
        if report.ended or not self._described or known != self._channels.names:
            report.description, self._described = self._describe(settings), True
        if frame and parcel.sighting:
            report.tracked = self._track_record(parcel, frame, parcel.sighting, update, settings)
            self._frames_done, report.stage_s["measure"] = frame.index + 1, time.monotonic() - began
        else:
            if stack := self.watch.stack:
                report.stack = replace(stack, times_s=retimed(stack.times_s, self._job.settings.calibration.interval_s))
            report.warnings += self._remarks(update, settings)
        take_step(self._grader, update, parcel.sighting, frame.image if frame else None)
        if report.ended or self._grader.is_ready():
            report.quality = self._grader.judge(update.provisional)
        report.state |= prefixed("health", self._health.state()) | prefixed("grader", self._grader.state())

    def _track_record(
        self, parcel: Parcel, frame: Frame, sighting: Sighting, update: Update, settings: Settings
    ) -> Tracked:
        found, diameter_px = measured(sighting.detections, frame, self._channels.names), parcel.diameter_px
        jpeg, sharpness = parcel.preview or preview(frame.image, found), self._health.measure(frame.image, diameter_px)
        warnings = self._missing(frame.index) + [("device", message) for message in sighting.warnings]
        warnings += self._remarks(update, settings)
        warnings += self._health.check(update, len(found), diameter_px or 0, sharpness, sighting.time_s)
        if live := self._job.follow or self._pushed:
            warnings += self._pace.check(frame.index, self.watch.available - frame.index - 1)
        lag_s = time.monotonic() - parcel.ready_s
        facts = diameter_px, sighting.time_s, frame.stage_um, sharpness, lag_s if live else None
        image_checksum = None if frame.image is None else parcel.image_checksum
        note = FrameNote(parcel.checksum, sighting.device.split()[0], *facts, warnings, parcel.files, image_checksum)
        note = replace(note, model_name=sighting.model_name)
        troubles = (*self._health.troubles(), *["lag"] * self._pace.behind)
        return Tracked(note, found, jpeg, sighting.device, lag_s, troubles)

    def _warned(self, report: Report) -> Parcel:
        warnings, report.unreadable = self.watch.take_warnings()
        report.warnings += [("source", message) for message in warnings]
        return Parcel(self, report)

    def _new_frames(self) -> Generator[Parcel | None, None, None]:
        """After a resume, some stored frames are read again first, only to see that they are still the same."""
        watch, checkpoint, limit, done = self.watch, self._checkpoint, self._job.frames or np.inf, self._frames_done - 1
        unchecked, changed = dict(checkpoint.checksums) if checkpoint and not self._pushed else {}, None
        newest_archived = -1
        start = 0 if len(unchecked) > 1 else min(unchecked, default=done + 1)
        unsized = watch.frames(self._source.read(start, replace(self._past, planned=watch.planned)))
        with contextlib.closing(of_one_size(unsized, watch, max(limit, done + 1))) as frames:
            for frame in frames:
                if frame is None:
                    yield None
                    continue
                image_checksum, checksum = frame.checksums()
                while watch.archived:  # their files have been moved away, so there is nothing to compare
                    archived = watch.archived.pop()
                    unchecked.pop(archived, None)
                    newest_archived = max(newest_archived, archived)
                if unchecked and frame.index > newest_archived and unchecked.pop(frame.index, None) != checksum:
                    changed = min(frame.index, min(unchecked, default=frame.index))
                    break
                if frame.index == done:
                    self._require_same_detector(frame)
                if done < frame.index < limit:
                    self.tracker = self.tracker or self._begin(True)
                    read = watch.last
                    assert read
                    ready_s = time.monotonic() - read.read_s - read.queued_s
                    report = Report(self.ticket, stage_s={"read": read.read_s})
                    report.faults = [Fault(frame.index, what) for what in frame.faults]
                    named = self._as_tracked(frame)
                    yield Parcel(self, report, named, checksum, ready_s, read.preview, read.files, image_checksum)
                elif self.closed:
                    return
                if frame.index + 1 >= limit and frame.index >= done:
                    break
        if changed is not None or unchecked:
            raise StreamtrackError(
                f"The source has changed: its frame {min(unchecked) if changed is None else changed} is not the one "
                f"that {self._job.run} was made from. To track it as it is now, choose a new folder with -o."
            )

    def _as_tracked(self, frame: Frame) -> Frame:
        return with_merged_image(replace(frame, position=self._name), self.watch.layout)

    def _require_same_detector(self, frame: Frame) -> None:
        """The user's function has to find in the last stored frame what it found there before."""
        if not (isinstance(self._job.detector, FunctionDetector) and self._checkpoint):
            return
        found = self._job.detector.begin(self._as_tracked(frame))().detections
        if not are_same_cells(found, self._checkpoint.last_detections):
            raise StreamtrackError(
                f"{self._job.run} was made differently: the detector now finds other cells in frame {frame.index}. "
                "Use the first detector to resume it, or choose a new folder."
            )

    def _begin(self, linking: bool) -> Tracker:
        """Plain units are converted once, at the first frame, so metadata that comes later changes no link."""
        if checkpoint := self._checkpoint:
            settings = resumed_settings(checkpoint.facts, self._job.settings)
        else:
            known = self.watch.layout.calibration if self.watch.layout else Calibration()
            settings = self._job.settings.calibrated(known) if linking else Settings()
        tracker = Tracker(settings, self._model, detector=self._job.detector)
        if checkpoint:
            state = checkpoint.state
            if self._upgrade:
                state = upgraded_state(state, self._upgrade, Linker(tracker.settings, tracker.weights))
            tracker.restore(state)
            self._health = Health.restored(section("health", checkpoint.state))
        return tracker

    def _describe(self, settings: Settings) -> Description:
        layout = self.watch.layout or Layout((), "", "")
        calibration = self._job.settings.calibration.over(layout.calibration)
        if self._checkpoint:
            calibration = calibration.over(Calibration(**self._checkpoint.facts["calibration"]))
        facts: dict[str, Any] = {"calibration": asdict(calibration), "settings": settings.model_dump()}
        facts["software"] = self._software
        if self.watch.layout:
            facts["layout"] = {
                "shape": layout.shape,
                "dtype": layout.dtype,
                "axes": layout.axes,
                "picked": layout.words,
                "bare_points": layout.bare_points,
            }
            facts |= self._channels.facts() | {"channels": list(self._channels.names)}
        return Description(replace(layout, calibration=calibration), facts)

    def _missing(self, stop: int) -> list[Warning_]:
        first = self._frames_done or (stop if self._job.detections else 0)  # a table may count from any number
        frames = f"Frame {first} is" if stop == first + 1 else f"Frames {first} to {stop - 1} are"
        return [("missing frames", f"{frames} missing: never taken, all zero or unreadable.")] * (stop > first)

    def _remarks(self, update: Update, settings: Settings) -> list[Warning_]:
        """Those that are said once."""
        remarks = []
        if update.fallback:
            remarks.append(("solver", f"In some frames {update.fallback}. The run's frames() table lists them."))
        if update.dropped and self._job.cells_from in ("labels", "detections"):
            remarks.append(("dropped", DROPPED.format(self._job.cells_from)))
        if self._has_outdated_weights:
            remarks.append(("upgrade", OUTDATED.format(self._model.file.name)))
        if len(update.drift_px) == 3 and settings.calibration.voxel_depth is None:
            remarks.append(("units", CUBIC))
        new = [remark for remark in remarks if remark[1] not in self._said]
        self._said.update(message for _, message in new)
        return new
