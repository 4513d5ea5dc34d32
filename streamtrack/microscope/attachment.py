"""Tracks a pymmcore-plus acquisition while it runs."""

import threading
from pathlib import Path
from typing import Any

from streamtrack.microscope.frame_pusher import FramePusher
from streamtrack.microscope.observer import Observer
from streamtrack.pipeline.dispatch import Handlers
from streamtrack.pipeline.live import Live
from streamtrack.runs.reader import Run


def attach(core: Any, run: Path | str, on_event: Handlers = (), **options: Any) -> Live:
    """Track the acquisition that a pymmcore-plus core is running, or else its next one, into the folder `run`.

    The options are those of `Live`. It returns at once. The `wait` method of the result returns the run, once the
    acquisition is over and all its frames are tracked.
    """
    return Attachment(core, run, on_event, **options)


class Attachment(Live):
    """A live run whose frames come from a pymmcore-plus core, and which ends with the acquisition."""

    def __init__(self, core: Any, run: Path | str, on_event: Handlers = (), **options: Any) -> None:
        super().__init__(run, on_event, **options)
        self._observer = Observer(core, FramePusher(core, self, self._resumed))
        self._observer.start()

    def close(self) -> Run:
        """Take no more images of the acquisition, and wait until those so far are tracked."""
        self._observer.end()
        return super().close()

    def wait(self) -> Run:
        """Wait until the acquisition is over and its frames are tracked. Raises if tracking failed."""
        # If the acquisition's own thread is here, the acquisition is over, even if Ctrl-C cut it short.
        if threading.current_thread() is self._observer.thread:
            self._observer.end()
        return super().wait()
