"""One position's way through the three stages. Each stage has its own thread, which serves every position."""

import contextlib
import time
import zlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from streamtrack.columns import State, prefixed, section
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.pipeline.health import Health, Pace
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.measuring import Channels, measured, preview
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.runs.log import Warning_
from streamtrack.runs.position_writer import FrameNote, PositionWriter
from streamtrack.settings import Settings
from streamtrack.sources.axes import Layout
from streamtrack.sources.source import Source
from streamtrack.tracker import Sighting, Tracker
from streamtrack.units import Calibration
from streamtrack.updates import Update

DROPPED = "Some short-lived {} were judged false, and have no rows. drop_odds = 1e9 keeps them all."
CUBIC = "Nothing gives the depth of a voxel, so it is taken as its width. Give --z-step and --pixel-size."


@dataclass(eq=False)
class Parcel:
    """What goes from stage to stage: a frame, the position's end, its failure, or only warnings."""

    lane: "Lane"
    warnings: list[str] = field(default_factory=list)
    frame: Frame | None = None
    ended: bool = False
    failure: StreamtrackError | None = None
    checksum: int = 0
    ready_s: float = 0.0
    stage_s: dict[str, float] = field(default_factory=dict)
    sighting: Sighting | None = None
    preview: bytes | None = None


@dataclass(frozen=True)
class Shared:
    """What the lanes of a run have in common."""

    job: Job
    progress: Progress
    new_tracker: Callable[[Settings], Tracker]
    logged: Callable[[str], None]
    """Is told the position whenever that has new events."""
    replayable: bool


class Lane:
    def __init__(self, own: PositionProgress, source: Source, writer: PositionWriter, shared: Shared) -> None:
        self.own, self._source, self._writer, self._shared = own, source, writer, shared
        self._job, self._checkpoint = shared.job, writer.checkpoint
        self._tracker: Tracker | None = None
        self._health, self._pace, self._said = Health(), Pace(), set[str]()
        self._live = shared.job.follow or not shared.replayable
        self._channels = Channels(self._checkpoint.facts if self._checkpoint else {})
        self.failed = False

    def read(self) -> Generator[Parcel | None, None, None]:
        """Yields None while there is nothing new. Its last parcel is the end or a failure."""
        watch, end = self.own.watch, Parcel(self, ended=True)
        try:
            with contextlib.closing(self._new_frames()) as frames:
                for parcel in frames:
                    if self.failed:
                        return
                    if watch.warnings:
                        yield Parcel(self, [watch.warnings.pop(0) for _ in range(len(watch.warnings))])
                    yield parcel
        except StreamtrackError as error:
            end = Parcel(self, failure=error)
        watch.waiting_for = ""
        yield replace(end, warnings=watch.warnings)

    def detect(self, parcel: Parcel) -> None:
        if parcel.frame and not self.failed and self._tracker:
            began = time.monotonic()
            try:
                sighting = self._tracker.detect(parcel.frame)
            except StreamtrackError as error:
                parcel.failure, self.failed = error, True
                return
            parcel.sighting, parcel.stage_s["detect"] = sighting, time.monotonic() - began

    def link(self, parcel: Parcel) -> Update | None:
        """Links and stores a frame. A frame that the linker refuses becomes the parcel's failure."""
        own, tracker, frame, sighting = self.own, self._tracker, parcel.frame, parcel.sighting
        self.warn([("source", message) for message in parcel.warnings])
        if not (tracker and frame and sighting) or "failed" in own.troubles:
            return None
        began = time.monotonic()
        try:
            update = tracker.link(sighting)
        except StreamtrackError as error:
            parcel.failure, self.failed = error, True
            return None
        known = list(self._channels.names)
        self._channels.take_in(own.watch.layout, frame.channels or ())
        if not own.frames_now or known != self._channels.names:
            self._describe(tracker)
        linked_s, found = time.monotonic() - began, measured(sighting.detections, frame, self._channels.names)
        jpeg = parcel.preview or preview(frame.image, found)
        own.diameter_px, cells = tracker.linker.diameter_px, len(sighting.detections)
        sharpness = self._health.measure(frame.image, own.diameter_px)
        warnings = self._missing(frame.index) + self._remarks(update)
        warnings += self._health.check(update, cells, own.diameter_px or 0, sharpness, frame.time_s)
        if self._live:
            warnings += self._pace.check(frame.index, own.watch.available - frame.index - 1)
        linked, device = time.monotonic(), self._shared.progress.device.split()[0]
        lag_s = linked - parcel.ready_s if self._live else None
        note = FrameNote(
            parcel.checksum, device, own.diameter_px, frame.time_s, frame.stage_um, sharpness, lag_s, warnings
        )
        self._told(self._writer.write_frame(note, found, update, self._state(tracker), jpeg), warnings)
        stored = time.monotonic()

        self._shared.progress.time_stages(
            **parcel.stage_s, link=linked_s, measure=linked - began - linked_s, store=stored - linked
        )
        own.lag_s, own.frames_now, own.finished = stored - parcel.ready_s, own.frames_now + 1, False
        own.troubles = (*self._health.troubles(), *["lag"] * self._pace.behind)
        own.count(frame.index, cells)
        self._shared.progress.show(own, update)
        return update

    def finish(self) -> Update | None:
        """Commits the window, unless that was done before and nothing has come since."""
        own, watch, update = self.own, self.own.watch, None
        self.warn(self._missing(int(min(watch.planned or 0, self._job.frames or np.inf))))
        if not own.finished:
            tracker = self._tracker or self._begin(bool(self._checkpoint))
            update = replace(tracker.finish(), position=own.name)
            self._describe(tracker)
            if watch.stack:
                self._writer.relabel(watch.stack.times_s, watch.stack.stage_um)
            self._told(self._writer.write_finish(update, self._state(tracker)), [])
            self.warn(self._remarks(update))
            self._shared.progress.show(own, update)
        own.finished, self._tracker = True, None
        return update

    def warn(self, warnings: Sequence[Warning_]) -> None:
        for warning in warnings:
            if self._writer.warn(max(0, self.own.frames_done - 1), [warning]):
                self._told(1, [warning])

    def _new_frames(self) -> Generator[Parcel | None, None, None]:
        """After a resume, some stored frames are read again first, only to see that they are still the same."""
        watch, checkpoint, limit = self.own.watch, self._checkpoint, self._job.frames or np.inf
        done, replayable = self.own.frames_done - 1, self._shared.replayable
        unchecked, changed = dict(checkpoint.checksums) if checkpoint and replayable else {}, None
        start = 0 if len(unchecked) > 1 else min(unchecked, default=done + 1)
        with contextlib.closing(self._source.frames(start, watch)) as frames:
            for frame in frames:
                if frame is None:
                    yield None
                    continue
                checksum = _checksum(frame)
                if unchecked and unchecked.pop(frame.index, None) != checksum:
                    changed = min(frame.index, min(unchecked, default=frame.index))
                    break
                if done < frame.index < limit:
                    self._tracker = self._tracker or self._begin(True)
                    ready_s = time.monotonic() - watch.read_s - watch.queued_s
                    frame = replace(frame, position=self.own.name)
                    facts: Any = {"checksum": checksum, "ready_s": ready_s, "preview": watch.preview}
                    yield Parcel(self, frame=frame, stage_s={"read": watch.read_s}, **facts)
                if frame.index + 1 >= limit and frame.index >= done:
                    break
        if changed is not None or unchecked:
            raise StreamtrackError(
                f"The source has changed: its frame {min(unchecked) if changed is None else changed} is not the one "
                f"that {self._job.run} was made from. To track it as it is now, choose a new folder with -o."
            )

    def _begin(self, linking: bool) -> Tracker:
        """Plain units are converted once, at the first frame, so metadata that comes later changes no link."""
        if checkpoint := self._checkpoint:
            tracker = self._shared.new_tracker(Settings(**checkpoint.facts["settings"]))
            tracker.restore(checkpoint.state)
            self._health = Health.restored(section("health", checkpoint.state))
        else:
            known = self.own.watch.layout.calibration if self.own.watch.layout else Calibration()
            tracker = self._shared.new_tracker(self._job.settings.calibrated(known) if linking else Settings())
        self.own.delay_frames = tracker.settings.delay_frames
        return tracker

    def _describe(self, tracker: Tracker) -> None:
        layout = self.own.watch.layout or Layout((), "", "")
        calibration = self._job.settings.calibration.over(layout.calibration)
        if self._checkpoint:
            calibration = calibration.over(Calibration(**self._checkpoint.facts["calibration"]))
        self.own.layout = replace(layout, calibration=calibration)
        facts: dict[str, Any] = {"calibration": asdict(calibration), "settings": tracker.settings.model_dump()}
        if self.own.watch.layout:
            facts["layout"] = {name: getattr(layout, name) for name in ("shape", "dtype", "axes", "picked")}
            self._channels.take_in(layout, ())
            facts |= self._channels.facts()
        self._writer.note(**facts)

    def _state(self, tracker: Tracker) -> State:
        return tracker.state() | prefixed("health", self._health.state())

    def _missing(self, stop: int) -> list[Warning_]:
        first = self.own.frames_done or (stop if self._job.detections else 0)  # a table may count from any number
        frames = f"Frame {first} is" if stop == first + 1 else f"Frames {first} to {stop - 1} are"
        return [("missing frames", f"{frames} missing: never taken, all zero or unreadable.")] * (stop > first)

    def _remarks(self, update: Update) -> list[Warning_]:
        """Those that are said once."""
        remarks, settings = [], self._tracker.settings if self._tracker else self._job.settings
        if update.fallback:
            remarks.append(("solver", f"In some frames {update.fallback}. The run's frames() table lists them."))
        if update.dropped and self._job.cells_from in ("labels", "detections"):
            remarks.append(("dropped", DROPPED.format(self._job.cells_from)))
        if len(update.drift_px) == 3 and settings.calibration.voxel_depth is None:
            remarks.append(("units", CUBIC))
        new = [remark for remark in remarks if remark[1] not in self._said]
        self._said.update(message for _, message in new)
        return new

    def _told(self, events: int, warnings: Sequence[Warning_]) -> None:
        for _, message in warnings:
            self._shared.progress.warn(self.own.name, message)
        if events:
            self._shared.logged(self.own.name)


def _checksum(frame: Frame) -> int:
    checksum, found = 0, frame.detections
    for array in (frame.image, frame.labels, *((found.centre_px, found.covariance_px2) if found is not None else ())):
        checksum = checksum if array is None else zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, checksum)
    return checksum
