"""Tracks a pymmcore-plus acquisition while it runs."""

import threading
from pathlib import Path
from typing import Any

from streamtrack.microscope.frame_pusher import FramePusher
from streamtrack.microscope.observer import Observer
from streamtrack.pipeline.dispatch import Handlers
from streamtrack.pipeline.frame_update import OnUpdate
from streamtrack.pipeline.live import Live
from streamtrack.runs.reader import Run


def attach(core: Any, run: Path | str, on_event: Handlers = (), *, on_update: OnUpdate = None, **options: Any) -> Live:
    """Track the acquisition that a pymmcore-plus core is running, or else its next one.

    It returns at once. The `wait` method of the result returns the run, once the acquisition is over and all its
    frames are tracked. The handlers run in background threads, and never hold up the camera.

    Args:
        core: A `pymmcore_plus.CMMCorePlus`.
        run: The folder for the results.
        on_event: A function, or a list of them, that gets each `Event`, such as a division.
        on_update: A function that gets a `FrameUpdate` for each frame, with its cells, their intensity in every
            channel, and their masks.
        **options: Those of `Live`, such as `channel`, `measure` and `settings`.
    """
    return Attachment(core, run, on_event, on_update=on_update, **options)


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
