"""Tracking in the background of a program that has the camera."""

import atexit
import logging
import threading
import time
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any, Self

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.backlog import BACKLOG, fetch_left_frames, leave_for, refuse_others_frames
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Handlers, Session
from streamtrack.runs.format import is_run
from streamtrack.runs.log import Fault
from streamtrack.runs.reader import Run, open_run
from streamtrack.runs.writer import RunMovedError
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.push.feed import Feed

LOG = logging.getLogger("streamtrack")
NOT_FOR_PUSHED = ("labels", "detections", "follow", "idle_timeout_s")


class Live:
    """Give it frames with `push`, and end with `close`, which leaving a `with` block does.

    The options are those of `track`. A run that already holds frames is refused unless `resume` is set, since
    nothing shows whether new frames are of the same cells.
    """

    def __init__(
        self, run: Path | str, on_event: Handlers = (), *, resume: bool = False, memory_mb: float = 256, **options: Any
    ) -> None:
        if unfit := [name for name in NOT_FOR_PUSHED if options.get(name)]:
            raise StreamtrackError(f"{unfit[0]} does not apply to frames that are pushed. Leave it out.")
        self.job = job = Job.of(None, run, **options)
        if not resume and is_run(job.run) and any(own.cell_counts() for own in open_run(run).positions().values()):
            raise StreamtrackError(f"{run} holds frames already. Choose a new folder, or go on with resume=True.")
        refuse_others_frames(job.run)
        self.session = Session(job, on_event, pushed=True)
        fetch_left_frames(job.run)
        self._run_began_s: float = open_run(run).facts()["began_s"]
        stored = {own.name: own.frames_done for own in self.session.progress.positions}
        self.feed = Feed(job.run / BACKLOG, job.choice, stored, memory_mb)
        self.session.progress.search.wake = self.feed.wake
        self.session.on_stored = self.feed.release
        self._resumed = any(stored.values())
        self.began_s: float = self._run_began_s if self._resumed else time.time()
        """When the run began, by the computer's clock."""
        self._error: BaseException | None = None
        self._done = threading.Event()
        atexit.register(self.stop)  # a program that ends without `close` loses no frame
        threading.Thread(target=self._track, name="streamtrack", daemon=True).start()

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
    ) -> None:
        """Hand over a frame, from any thread. It copies the image, returns at once and never raises.

        `image` is an array, or a dict of them by channel. `index` counts time points from 0, and by default is
        the position's next. `stage_um` is (x, y) or (x, y, z). `faults` says what went wrong at the
        microscope as this frame was taken.
        """
        for what in [faults] if isinstance(faults, str) else faults or ():
            self.report_fault(what, position, index)
        self.feed.push(image, position, index, time_s, stage_um)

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
        """No more frames will come. Waits until all are tracked and committed, and raises if tracking failed."""
        self.feed.close()
        return self.wait()

    def wait(self) -> Run:
        """Until tracking has ended. Raises if it failed."""
        try:
            while not self._done.wait(0.2):  # a wait without a timeout is deaf to Ctrl-C on Windows
                pass
        except KeyboardInterrupt:
            self.stop()
            raise
        if self.feed.closed:
            self._shut()
        if self._error:
            raise self._error
        return open_run(self.job.run)

    def stop(self) -> None:
        """Stop after the few frames under way. The last stay provisional, and the rest are kept for a resume."""
        self.session.stop()
        self._done.wait()
        self._shut()

    def _shut(self) -> None:
        """Take no more frames, and keep on disk those that the run does not hold."""
        atexit.unregister(self.stop)
        if lost := self.feed.shut():
            LOG.error("%d frames were not tracked, and the disk could not keep them.", lost)

    def _track(self) -> None:
        try:
            with self.session:
                self.session.run(pushed=self.feed)
                if self.session.progress.finished:
                    self.feed.release_all()
                self._shut()
            if self.feed.unseen and self.session.progress.finished and not self._resumed:
                raise StreamtrackError(
                    f"No frame had the channel {min(self.feed.unseen)!r} to measure. Check its name. "
                    f"{self.job.run} is complete but for that."
                )
        except BaseException as error:
            self._error = error
            if isinstance(error, RunMovedError):
                leave_for(self.job.run, self._run_began_s)
                self._error = StreamtrackError(f"{error} That fetches the pushed frames, which wait in the old place.")
            # The acquisition goes on, perhaps for days before anyone calls `wait`.
            self.feed.keep_on_disk()
            LOG.error("Tracking has stopped: %s", self._error)
        finally:
            self._done.set()
