"""Tracking in the background of a program that has the camera."""

import atexit
import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

from streamtrack.detection.outside.function import name_of
from streamtrack.errors import StreamtrackError, names_flags
from streamtrack.opening import open_run
from streamtrack.pipeline.dispatch import GuardedHandler, Handlers
from streamtrack.pipeline.frame_update import OnUpdate
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.moved_run import BACKLOG, fetch_left_frames, mark_old_place, refuse_frames_of_another_run
from streamtrack.pipeline.session import Session
from streamtrack.runs.event_log import Fault, RunWarning
from streamtrack.runs.format import is_run
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.reader import Run
from streamtrack.runs.writer import RunMovedError
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.push.feed import Feed

LOG = logging.getLogger("streamtrack")
NOT_FOR_PUSHED = ("detections", "follow", "idle_timeout_s")


class Live:
    """Tracks frames that your own camera code hands over, in background threads.

    Give it frames with `push`, and end with `close`, which leaving a `with` block does.

    Args:
        run: The folder for the results.
        on_event: A function, or a list of them, that gets each `Event` at least once, in a thread of its own.
        on_update: Is called with a `FrameUpdate` after each frame is stored, and once more as a position ends. It
            runs in a background thread. Tracking waits for it, but `push` never does. What it raises becomes a
            warning.
        resume: Whether to go on with a run that holds frames. Without it such a run is refused, since nothing
            shows whether new frames are of the same cells.
        memory_mb: How much memory waiting frames may take. Further ones wait on disk.
        **options: Those of `track` that apply to images, such as `settings`, `channel` and `detector`.
    """

    def __init__(
        self,
        run: Path | str,
        on_event: Handlers = (),
        *,
        on_update: OnUpdate = None,
        resume: bool = False,
        memory_mb: float = 256,
        **options: Any,
    ) -> None:
        _refuse_unfit(options)
        self.job = replace(Job.of(None, run, **options), is_pushed=True)
        folder = self.job.run
        if not resume and _holds_frames(folder):
            remedy = " with -o" if names_flags() else ", or go on with resume=True"
            raise StreamtrackError(f"{run} holds frames already. Choose a new folder{remedy}.")
        refuse_frames_of_another_run(folder)
        self.session = Session(self.job, on_event)
        stored_before_a_move = fetch_left_frames(folder)
        stored = self._frames_stored()
        self.feed = Feed(folder / BACKLOG, self.job.choice, stored, memory_mb)
        self._warn_of_lost_frames(stored_before_a_move)
        self.session.on_stored = self.feed.release
        self._resumed = any(stored.values()) or any(stored_before_a_move.values())
        self._run_began_s = RunMetadata.read(folder).began_s
        self.began_s = self._run_began_s if self._resumed else time.time()
        """When the run began, by the computer's clock."""
        self._on_update = on_update
        self._has_refused_a_frame = False
        self._error: BaseException | None = None
        self._done = threading.Event()
        atexit.register(self.stop)  # a program that ends without `close` loses no frame
        self._thread = threading.Thread(target=self._track, name="streamtrack", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.stop()

    def push(
        self,
        image: Any,
        position: object = "0",
        index: int | None = None,
        time_s: float | None = None,
        stage_um: Any = None,
        faults: str | Iterable[str] = (),
        *,
        labels: Any = None,
    ) -> None:
        """Hand over a frame, from any thread. It copies the arrays, returns at once and never raises.

        Args:
            image: An array, or a dict of them by channel. It may be None if `labels` is given.
            position: The name of the field of view.
            index: Counts time points from 0. By default it is the position's next.
            time_s: When the frame was taken, in seconds from any fixed moment.
            stage_um: Where the stage stood, as (x, y) or (x, y, z).
            faults: What went wrong at the microscope as this frame was taken.
            labels: Your own label image of the frame, which is tracked in place of what the detector would find.
        """
        if self.feed.closed and not self._has_refused_a_frame:
            self._has_refused_a_frame = True
            LOG.error("A frame was pushed after tracking had ended. Neither it nor any later one is tracked or kept.")
        if isinstance(faults, str):
            faults = [faults]
        for what in faults or ():
            self.report_fault(what, position, index)
        self.feed.push(image, position, index, time_s, stage_um, labels=labels)

    def report_fault(self, what: str, position: object = "0", index: int | None = None) -> None:
        """Record something that went wrong at the microscope, such as a failed stage move or autofocus.

        It becomes a warning event, is shown in the live view, and stands in the `fault` column of the run's
        `frames()` table. The frame itself may be pushed before, after or never. `index` is by default the
        position's next. Like `push`, it works from any thread, returns at once and never raises.
        """
        name = str(position)
        if index is None:
            index = self.feed.next_index(name)
        if isinstance(index, Real) and 0 <= float(index) < MAX_FRAME:
            self.session.report_fault(name, Fault(int(index), str(what)))
        else:
            self.feed.complain(f"A fault was reported for frame {index!r}, which is no frame number: {what}")

    def close(self) -> Run:
        """Say that no more frames will come, and wait until all are tracked. Raises if tracking failed."""
        self.feed.close()
        return self.wait()

    def wait(self) -> Run:
        """Wait until tracking has ended, and return the run. Raises if tracking failed."""
        if threading.current_thread() is self._thread:  # from `on_update`, which tracking waits for
            return open_run(self.job.run)
        try:
            while not self._done.wait(0.2):  # a wait without a timeout is deaf to Ctrl-C on Windows
                pass
        except KeyboardInterrupt:
            self.stop()
            raise
        if self.feed.closed:
            self._shut_feed()
        if self._error:
            raise self._error
        return open_run(self.job.run)

    def stop(self) -> None:
        """Stop after the few frames under way. The last stay provisional, and the rest are kept for a resume."""
        self.session.stop()
        if threading.current_thread() is not self._thread:
            self._done.wait()
            self._shut_feed()

    def _frames_stored(self) -> dict[str, int]:
        return {position.name: position.frames_done for position in self.session.progress.positions}

    def _warn_of_lost_frames(self, stored_before_a_move: dict[str, int]) -> None:
        """A copy of a run lacks the frames that were stored after it was made. Only the latest of them were kept."""
        for name, count in stored_before_a_move.items():
            if lost := self.feed.go_on_after(name, count):
                frames = f"Frame {lost[0]} was" if len(lost) == 1 else f"Frames {lost[0]} to {lost[-1]} were"
                message = f"{frames} stored in the run's old place while it was being copied, and deleted with it."
                self.session.warn(name, RunWarning("missing frames", message))

    def _shut_feed(self) -> None:
        """Take no more frames, and keep on disk those that the run does not hold."""
        atexit.unregister(self.stop)
        if lost := self.feed.shut():
            LOG.error("%d frames were not tracked, and the disk could not keep them.", lost)

    def _guarded_on_update(self) -> OnUpdate:
        """A mistake in the user's function must not end the tracking of an acquisition."""
        if self._on_update is None:
            return None
        handler = GuardedHandler(name_of(self._on_update), self._on_update, self.session.warn)
        return lambda update: handler.call(update, update.position, f"frame {update.frame}")

    def _track(self) -> None:
        try:
            with self.session:
                self.session.run(self._guarded_on_update(), self.feed)
                is_finished = self.session.progress.finished
                if is_finished:
                    self.feed.release_all()
                self._shut_feed()
            if self.feed.unseen and is_finished and not self._resumed:
                raise StreamtrackError(
                    f"No frame had the channel {min(self.feed.unseen)!r} to measure. Check its name. "
                    f"{self.job.run} is complete but for that."
                )
        except BaseException as error:
            self._error = error
            is_moved = isinstance(error, RunMovedError)
            if is_moved:
                mark_old_place(self.job.run, self._run_began_s, self._frames_stored())
                self._error = StreamtrackError(f"{error} That fetches the pushed frames, which wait in the old place.")
            # The acquisition goes on, perhaps for days before anyone calls `wait`.
            self.feed.keep_on_disk(also_stored=is_moved)
            LOG.error("Tracking has stopped: %s", self._error)
        finally:
            self._done.set()


def _refuse_unfit(options: dict[str, Any]) -> None:
    if options.get("labels") is not None:
        raise StreamtrackError("Give each frame's labels with the frame, as in push(image, labels=labels).")
    for name in NOT_FOR_PUSHED:
        value = options.get(name)
        if value is not None and value is not False:
            raise StreamtrackError(f"{name} does not apply to frames that are pushed. Leave it out.")


def _holds_frames(run: Path) -> bool:
    return is_run(run) and any(position.metadata().frame_count for position in open_run(run).positions().values())
