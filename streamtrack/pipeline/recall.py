"""A run's images again: from its source if that is still there, and else from the run's own previews."""

import contextlib
import threading
import time
from pathlib import Path

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.runs.reader import Run
from streamtrack.sources.axes import Choice
from streamtrack.sources.opening import Stored
from streamtrack.sources.source import Search, Source, Watch

PREVIEW = "preview"


class Recall:
    def __init__(self, run: Run, position: str) -> None:
        self._position, self._lock = run.positions()[position], threading.Lock()
        self._shape, self._source = tuple(self._position.facts()["shape"] or ()), _source_of(run, position)
        self._last: tuple[int, Frame | None] = -1, None

    def channels(self) -> list[str]:
        if self._source:
            return list(self._position.facts()["channels"])
        first = self._position.cell_counts()[:1]
        return [PREVIEW] if first and self._position.preview_jpeg(first[0][0]) else []

    def image(self, channel: str, t: int) -> Array:
        """Of the frame's shape, as float32. Zeros where there is none."""
        image = None
        if self._source and (frame := self._frame(self._source, t)):
            image = (frame.channels or {}).get(channel)
        elif not self._source and (small := self._position.preview(t)) is not None:
            image = cv2.resize(small, self._shape[:-3:-1])
        return np.broadcast_to(np.asarray(0 if image is None else image, np.float32), self._shape)

    def _frame(self, source: Source, t: int) -> Frame | None:
        with self._lock:
            if self._last[0] != t:
                with contextlib.closing(source.frames(t, Watch())) as frames:
                    while (frame := next(frames, False)) is None:
                        time.sleep(0.01)
                self._last = t, frame if isinstance(frame, Frame) and frame.index == t else None
            return self._last[1]


def _source_of(run: Run, position: str) -> Source | None:
    """Only a path is opened. A run that came from elsewhere must not make this computer call a URL."""
    origin = run.facts()["origin"]
    ways = origin["source"] or {}
    paths = [run.path / ways["from_run"], Path(ways["path"])] if "from_run" in ways else []
    choice = Choice(
        origin["axes"], origin["channel"], origin["z"], "images for labels", measure=tuple(origin["measure"] or ())
    )
    for path in paths:
        with contextlib.suppress(StreamtrackError, OSError):
            return dict(filter(None, Stored(path, choice).positions(Search()))).get(position)
    return None
