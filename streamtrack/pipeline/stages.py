"""The stages that one position's frames pass after reading: detect, link and measure."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamtrack.columns import State, prefixed, section
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.model import Model
from streamtrack.detection.protocol import CellDetector, DetectorError
from streamtrack.errors import StreamtrackError, names_flags, option
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import are_outdated
from streamtrack.pipeline.detector_check import VALUES_KEY, require_same_cells
from streamtrack.pipeline.health import Health
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.measure import ChannelList, grade_step, measured, preview
from streamtrack.pipeline.reading import NewFrame, RepeatedFrame, SourceEnd, TaskInput
from streamtrack.pipeline.results import (
    Checkpoint,
    DetectorFailed,
    FrameTracked,
    FrameUnchanged,
    PositionEnded,
    Result,
    Step,
)
from streamtrack.pipeline.upgrade import resumed_settings, upgraded_state
from streamtrack.runs.event_log import Fault, RunWarning
from streamtrack.runs.format import unpack
from streamtrack.runs.grading.grader import Grader
from streamtrack.runs.metadata import PositionDescription, Software, SourceLayout
from streamtrack.runs.packing import FrameNote, UnpackedState, pack_frame, pack_update
from streamtrack.settings import Settings
from streamtrack.sources.axes import Layout
from streamtrack.sources.timeline import Timeline, retimed
from streamtrack.tracker import DetectedFrame, Tracker
from streamtrack.units import Calibration
from streamtrack.updates import Update


@dataclass(frozen=True, eq=False)
class FrameInWork:
    """A frame between detection and storing."""

    new: NewFrame
    detected: DetectedFrame
    stage_s: dict[str, float]
    """How long each stage has taken. Each adds its own entry."""


class PositionTracker:
    """A `Tracker`, and what a run keeps of a position beside the lineage: times, channels, health and grade.

    It can be made from any checkpoint. `begin_detection` may run in another thread, some frames ahead of the rest.
    """

    def __init__(
        self,
        name: str,
        checkpoint: Checkpoint | None,
        job: Job,
        model: Model | BoxModel,
        software: Software,
        detector_values: bytes | None,
    ) -> None:
        self.checkpoint = checkpoint
        """As of the last step."""
        self.has_ended = False
        self._name = name
        self._job = job
        self._cells_from = job.cells_from
        self._model = model
        self._software = software
        self._detector_values = detector_values
        self._has_outdated_weights = job.settings.method == "learned" and are_outdated(model.file.link_weights)
        self._tracker: Tracker | None = None
        self._checking_detector: CellDetector | None = None
        self._description = checkpoint.description if checkpoint else PositionDescription()
        self._channels = ChannelList(self._description)
        self._first_state = unpack(checkpoint.state.packed().tracker) if checkpoint else {}
        self._timeline = Timeline.restored(section("timeline", self._first_state))
        if checkpoint and not section("timeline", self._first_state):
            # Version 0.2.0 stored timestamps as they came. The later frames have to be in the same unit.
            self._timeline = Timeline(is_believed=True)
        self._health = Health.restored(section("health", self._first_state))
        self._grader = Grader(has_own_cells=job.cells_from is not None)
        if checkpoint:
            self._grader.restore(section("grader", self._first_state))

    def begin_detection(self, item: TaskInput) -> Callable[[], FrameInWork | SourceEnd | Result]:
        """Do the part of detecting that must be done in order, and return a function that does the rest."""
        if isinstance(item, RepeatedFrame):
            self._check_detector(item)
            return FrameUnchanged
        if not isinstance(item, NewFrame):
            return lambda: item
        layout = item.description.layout
        tracker = self._open_tracker(layout.calibration if layout else Calibration())
        began_s = time.monotonic()
        try:
            finish = tracker.begin_detection(item.frame)
        except StreamtrackError as error:
            has_pushed_labels = self._job.is_pushed and item.frame.labels is not None
            if not (isinstance(error, DetectorError) or has_pushed_labels):
                raise
            return partial(DetectorFailed, item.frame.index, error)

        def finish_detection() -> FrameInWork:
            detected = finish()
            return FrameInWork(item, detected, {"read": item.read_s, "detect": time.monotonic() - began_s})

        return finish_detection

    def link(self, work: FrameInWork) -> tuple[FrameInWork, Update]:
        """Add a frame's detections to the lineage, at the time that its timestamp and the given interval say."""
        assert self._tracker
        began_s = time.monotonic()
        detected = work.detected
        time_s = self._timeline.time_s(detected.index, detected.time_s, self._job.settings.calibration.interval_s)
        detected = replace(detected, time_s=time_s)
        update = self._tracker.link(detected)
        stage_s = work.stage_s | {"link": time.monotonic() - began_s}
        return FrameInWork(work.new, detected, stage_s), update

    def measure(self, work: FrameInWork, update: Update) -> FrameTracked:
        """Measure a linked frame's cells, check its health and grade, and pack its rows for the store."""
        assert self._tracker
        began_s = time.monotonic()
        new = work.new
        frame = new.frame
        detected = work.detected
        diameter_px = self._tracker.linker.diameter_px
        layout = new.description.layout
        if layout and layout.shape and new.size.shape:  # a source may have taken its shape from a stray first frame
            layout = replace(layout, shape=new.size.shape)

        if frame.labels is not None:
            self._cells_from = "labels"
            self._grader.has_own_cells = True
        self._channels.take_in(layout, frame.channels or ())
        detections = measured(detected.detections, frame, self._channels.names)
        sharpness = self._health.measure_sharpness(frame.image, diameter_px)
        warnings = [
            *self._missing_before(frame.index),
            *(RunWarning("device", message) for message in detected.warnings),
            *self._remarks(update),
            *self._health.check(update, len(detections), diameter_px or 0, sharpness, detected.time_s),
        ]
        grade_step(self._grader, update, detected, frame.image)

        note = FrameNote(
            checksum=new.checksum,
            device=detected.backend,
            diameter_px=diameter_px,
            time_s=detected.time_s,
            stage_um=frame.stage_um,
            sharpness=sharpness,
            files=new.files,
            image_checksum=None if frame.image is None else new.image_checksum,
            model_name=detected.model_name,
        )
        return FrameTracked(
            rows=pack_frame(note, detections, update, new.preview or preview(frame.image, detections)),
            step=self._step(update, layout, finished=False),
            size=new.size,
            frames_available=new.description.available,
            frames_planned=new.description.planned,
            warnings=tuple(warnings),
            faults=tuple(Fault(frame.index, what) for what in frame.faults),
            troubles=self._health.troubles(),
            device=detected.device,
            stage_s=work.stage_s | {"measure": time.monotonic() - began_s},
            ready_s=new.ready_s,
        )

    def finish(self, end: SourceEnd) -> PositionEnded:
        """Commit the frames that are still provisional."""
        self.has_ended = True
        description = end.description
        warnings = self._missing_before(int(min(description.planned or 0, self._job.frames or math.inf)))
        if self.checkpoint and self.checkpoint.finished:
            return PositionEnded(None, tuple(warnings), {}, None)
        update = replace(self._open_tracker(None).finish(), position=self._name)
        layout = description.layout
        if layout and self.checkpoint:  # the source may have described a stray last frame
            layout = replace(layout, shape=self._description.layout.shape or layout.shape)
        self._channels.take_in(layout, ())
        grade_step(self._grader, update, None, None)
        stack = description.stack
        return PositionEnded(
            step=self._step(update, layout, finished=True),
            warnings=(*warnings, *self._remarks(update)),
            times_s=retimed(stack.times_s, self._job.settings.calibration.interval_s) if stack else {},
            stage_um=stack.stage_um if stack else None,
        )

    def _open_tracker(self, calibration: Calibration | None) -> Tracker:
        """The tracker, which is made at the first frame. `calibration` is the source's, or None if it has no frame.

        Plain units are converted only this once, so metadata that comes later changes no link.
        """
        if self._tracker:
            return self._tracker
        if self.checkpoint:
            settings = resumed_settings(self._description.settings, self._job.settings)
        elif calibration is not None:
            settings = self._job.settings.calibrated(calibration)
        else:
            settings = Settings()
        tracker = Tracker(settings, self._model, detector=self._job.detector)
        if self.checkpoint:
            state = self._first_state
            if self.checkpoint.upgrade:
                state = upgraded_state(state, self.checkpoint.upgrade, Linker(tracker.settings, tracker.weights))
            tracker.restore(state)
        self._first_state = {}
        self._tracker = tracker
        return tracker

    def _check_detector(self, stored: RepeatedFrame) -> None:
        """Detect a stored frame again, with a copy of the detector that begins afresh."""
        assert self._job.detector
        if self._checking_detector is None:
            settings = resumed_settings(self._description.settings, self._job.settings)
            self._checking_detector = self._job.detector.for_position(settings.in_pixels())
        require_same_cells(self._checking_detector, stored.frame, stored.detections, self._job.run)

    def _step(self, update: Update, layout: Layout | None, finished: bool) -> Step:
        """Pack an update, and make the checkpoint after it."""
        quality = None
        if finished or self._grader.is_ready():
            quality = self._grader.judge(update.provisional)
        self._description = self._describe(layout)
        state = UnpackedState(update.provisional, self._state())
        self.checkpoint = Checkpoint(update.frame + 1, self._description, state, finished)
        return Step(
            rows=pack_update(update),
            description=self._description,
            layout=replace(layout or Layout((), "", ""), calibration=self._description.calibration),
            divisions=update.events,
            quality=quality,
            checkpoint=self.checkpoint,
            update=update,
        )

    def _state(self) -> State:
        assert self._tracker
        state = self._tracker.state()
        state |= prefixed("timeline", self._timeline.state())
        state |= prefixed("health", self._health.state())
        state |= prefixed("grader", self._grader.state())
        if self._detector_values is not None:
            state[VALUES_KEY] = np.frombuffer(self._detector_values, np.uint8)
        return state

    def _describe(self, layout: Layout | None) -> PositionDescription:
        """The position's metadata as it stands now. If nothing has changed, it is the same object as before."""
        assert self._tracker
        calibration = self._job.settings.calibration
        if layout:
            calibration = calibration.over(layout.calibration)
        if self.checkpoint:
            calibration = calibration.over(self._description.calibration)
        settings = self._tracker.settings.model_dump()
        description = replace(self._description, calibration=calibration, settings=settings, software=self._software)
        if layout:
            description = replace(
                description,
                layout=SourceLayout(layout.shape, layout.dtype, layout.axes, layout.words, layout.bare_points),
                channels=tuple(self._channels.names),
                tracked_channel=self._channels.tracked,
            )
        return self._description if description == self._description else description

    def _missing_before(self, stop: int) -> list[RunWarning]:
        """The warning about the frames from the last that was tracked up to `stop`, if there are any."""
        first = self.checkpoint.next_frame if self.checkpoint else 0
        is_start_of_table = not first and self._job.detections is not None  # a table may count from any number
        if stop <= first or is_start_of_table:
            return []
        frames = f"Frame {first} is" if stop == first + 1 else f"Frames {first} to {stop - 1} are"
        return [RunWarning("missing frames", f"{frames} missing: never taken, all zero or unreadable.")]

    def _remarks(self, update: Update) -> list[RunWarning]:
        """Warnings that name no frame. The run logs the same words only once."""
        assert self._tracker
        remarks = []
        if update.fallback:
            message = f"In some frames {update.fallback}. The run's frames() table lists them."
            remarks.append(RunWarning("solver", message))
        if update.dropped and self._cells_from in ("labels", "detections"):
            remedy = "--set drop_odds=1e9" if names_flags() else "Settings(drop_odds=1e9)"
            message = (
                f"Some short-lived or tiny {self._cells_from} were judged false, and have no rows. "
                f"To keep them all, give {remedy}."
            )
            remarks.append(RunWarning("dropped", message))
        if self._has_outdated_weights:
            message = (
                f"The link weights of {self._model.file.name} were fitted for an earlier linker, so the bundled ones "
                "are used in their place. Its detector is used as before. Train the model again to tune the linker too."
            )
            remarks.append(RunWarning("upgrade", message))
        if len(update.drift_px) == 3 and self._tracker.settings.calibration.voxel_depth is None:
            message = (
                "Nothing gives the depth of a voxel, so it is taken as its width. "
                f"Give {option('--z-step')} and {option('--pixel-size')}."
            )
            remarks.append(RunWarning("units", message))
        return remarks
