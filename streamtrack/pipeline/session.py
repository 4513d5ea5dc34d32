"""One sitting of the tracker on a run: reading, detecting and linking, each in its own thread."""

import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.pipeline.ahead import ahead
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.progress import Progress
from streamtrack.runs.origin import describe_path
from streamtrack.runs.reader import Run, open_run
from streamtrack.runs.writer import FrameNote, RunWriter
from streamtrack.sources.opening import open_source
from streamtrack.tracker import Sighting, Tracker
from streamtrack.updates import Update

QUEUE_FRAMES = 2
"""Sources keep their frames, so a full queue only delays reading. Nothing is dropped."""


def track(
    source: Path | str | None, run: Path | str, on_update: Callable[[Update], None] | None = None, **options: Any
) -> Run:
    """What `streamtrack track` does. The options are the fields of `Job`.

    `on_update` is called after each frame is stored, and tracking waits for it.
    """
    for name, convert in (("labels", Path), ("model", Path), ("channel", str)):
        if options.get(name) is not None:
            options[name] = convert(options[name])
    with Session(Job(None if source is None else Path(source), Path(run), **options)) as session:
        session.run(on_update)
    return open_run(run)


@dataclass(frozen=True, eq=False)
class _Read:
    frame: Frame
    checksum: int
    at_s: float
    took_s: float


@dataclass(frozen=True, eq=False)
class _Detected:
    sighting: Sighting
    time_s: float | None
    checksum: int
    read_at_s: float
    stage_s: dict[str, float]


class Session:
    """Opens or creates the run. Use it as a context manager, and call `run` once."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._source = open_source(job.source, job.labels, job.axes, job.channel, job.following)
        self._tracker = tracker = Tracker(job.settings, job.model, job.device)
        file, learned = tracker.model.file, job.settings.method == "learned"
        origin = {
            "source": describe_path(job.source, job.run),
            "labels": describe_path(job.labels, job.run),
            "model": None if job.labels else {"name": file.name, "sha256": file.sha256},
            "link weights": {"name": file.name, "sha256": tracker.weights.sha256} if learned else None,
            "axes": job.axes and job.axes.lower(),
            "channel": job.channel,
        }
        self.progress = Progress("CPU (your labels)" if job.labels else tracker.device, job.settings.delay_frames)
        self._writer = RunWriter(job.run, origin | job.settings.model_dump())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.__exit__()

    def stop(self) -> None:
        """From any thread or a signal handler. The window stays provisional, so that a resume changes nothing."""
        self.progress.watch.stop.set()

    def run(self, on_update: Callable[[Update], None] | None = None) -> None:
        progress, tracker, stop = self.progress, self._tracker, self.progress.watch.stop
        if checkpoint := self._writer.checkpoint:
            tracker.restore(checkpoint.state)
            self._recall()
        with (
            ahead(self._read(), QUEUE_FRAMES, stop, "read") as frames,
            ahead(self._detect(frames), QUEUE_FRAMES, stop, "detect") as sightings,
        ):
            for detected in sightings:
                update = self._link(detected)
                if on_update:
                    on_update(update)
            if stop.is_set():
                return
        planned = min(progress.watch.planned or 0, self._job.frames or np.inf)
        if planned > progress.frames_done:
            self._warn_missing(progress.frames_done, int(planned))
        self._warn()
        if progress.frames_now or not (checkpoint and checkpoint.finished):
            update = tracker.finish()
            self._writer.write_finish(update, tracker.state())
            self._show(update)
            if on_update:
                on_update(update)
        progress.finished = True

    def _read(self) -> Iterator[_Read]:
        """After a resume, some stored frames are read again first, only to see that they are still the same."""
        watch, checkpoint, limit = self.progress.watch, self._writer.checkpoint, self._job.frames or np.inf
        unchecked = dict(checkpoint.checksums) if checkpoint else {}
        done, changed = max(unchecked, default=-1), None
        for frame in self._source.frames(0 if not checkpoint or checkpoint.finished else done, watch):
            checksum = 0
            for pixels in (frame.image, frame.labels):
                checksum = checksum if pixels is None else zlib.crc32(np.ascontiguousarray(pixels).data, checksum)
            if unchecked and unchecked.pop(frame.index, None) != checksum:
                changed = min(frame.index, min(unchecked, default=frame.index))
                break
            if done < frame.index < limit:
                yield _Read(frame, checksum, time.monotonic(), watch.read_s)
            if frame.index + 1 >= limit and frame.index >= done:
                break
        if changed is not None or unchecked:
            raise StreamtrackError(
                f"The source has changed: its frame {min(unchecked) if changed is None else changed} is not the one "
                f"that {self._job.run} was made from. To track it as it is now, choose a new folder with -o."
            )

    def _detect(self, frames: Iterable[_Read]) -> Iterator[_Detected]:
        for read in frames:
            began = time.monotonic()
            sighting = self._tracker.detect(read.frame)
            stages = {"read": read.took_s, "detect": time.monotonic() - began}
            yield _Detected(sighting, read.frame.time_s, read.checksum, read.at_s, stages)

    def _link(self, detected: _Detected) -> Update:
        progress, tracker, sighting = self.progress, self._tracker, detected.sighting
        if not progress.frames_now and progress.watch.layout:
            self._writer.note(layout=asdict(progress.watch.layout))
        if sighting.index > progress.frames_done:
            self._warn_missing(progress.frames_done, sighting.index)
        began = time.monotonic()
        update = tracker.link(sighting)
        linked = time.monotonic()
        progress.diameter_px = tracker.linker.diameter_px
        note = FrameNote(detected.time_s, detected.checksum, progress.device.split()[0], progress.diameter_px)
        self._writer.write_frame(note, sighting.detections, update, tracker.state())
        stored = time.monotonic()

        progress.time_stages(**detected.stage_s, link=linked - began, store=stored - linked)
        progress.lag_s = stored - detected.read_at_s + detected.stage_s["read"]
        progress.frames_now += 1
        progress.count(sighting.index, len(sighting.detections))
        self._show(update)
        return update

    def _show(self, update: Update) -> None:
        self.progress.show(update)
        self._warn(update.fallback and f"In some frames {update.fallback}. The run's frames() table lists them.")
        if update.dropped and self._job.labels:
            self._warn("Some short-lived labels were judged false, and have no rows. drop_odds = 1e9 keeps them all.")

    def _recall(self) -> None:
        """Show the whole run so far, and not only this sitting."""
        run = open_run(self._job.run)
        for frame, cells in run.cell_counts():
            self.progress.count(frame, cells)
        self.progress.statuses.update(run.event_counts())

    def _warn_missing(self, first: int, stop: int) -> None:
        frames = f"Frame {first} holds" if stop == first + 1 else f"Frames {first} to {stop - 1} hold"
        self._warn(f"{frames} no data: never written, or all zero.")

    def _warn(self, message: str = "") -> None:
        """Record this, and whatever the source has to say, once each."""
        progress = self.progress
        for warning in (*progress.watch.warnings, message):
            if warning and warning not in progress.warnings:
                self._writer.warn(progress.frames_done, warning)
                progress.warnings = (*progress.warnings[-99:], warning)
