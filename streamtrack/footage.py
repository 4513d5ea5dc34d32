"""A movie's frames in any order, for looking at them or learning from them."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.normalise import eight_bit
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run, some_of
from streamtrack.sources.axes import Choice
from streamtrack.sources.locations import Place
from streamtrack.sources.opening import Stored
from streamtrack.sources.protocol import Frames, Past, Search, Source, Watch

PREVIEW = "preview"
LEAST_LIKENESS = 0.9
"""The correlation of an image with its own preview."""
KEPT_BYTES = 128 * 2**20
"""Of the frames last read. The very last is kept whatever its size."""


class Footage:
    """One position of a source. It may be used from several threads."""

    def __init__(self, find: Callable[[], Source | None]) -> None:
        """`find` is asked again for a frame that the source lacks, since it may have grown."""
        self._find, self._source, self._lock = find, find(), threading.Lock()
        self._kept: dict[int, Frame] = {}
        self._reading: Frames | None = None
        self._next, self.watch = 0, Watch()
        """Describes the source, once a frame has been asked for."""

    @classmethod
    def of_run(cls, run: Run, position: str) -> Self:
        return cls(lambda: _source_of(run, position))

    @classmethod
    def at(cls, place: Place, choice: Choice, position: str | None) -> Self:
        """The position may be left out where there is only one."""
        every = dict(filter(None, Stored(place, choice).positions(Search())))
        if (name := next(iter(every)) if position is None and len(every) == 1 else position) not in every:
            raise StreamtrackError(f"Choose one of the positions of {place} with --position: {some_of(every)}.")
        return cls(lambda: every[str(name)])

    @property
    def at_hand(self) -> bool:
        return self._source is not None

    def image(self, t: int, channel: str | None = None) -> Array | None:
        """By default of the tracked channel."""
        frame = self.frame(t)
        if frame is None:
            return None
        return frame.image if channel is None else (frame.channels or {}).get(channel)

    def frame(self, t: int) -> Frame | None:
        """None if it is missing."""
        with self._lock:
            frame = self._kept.pop(t, None) or self._read(t)
            if frame is None and self._source and t >= self.watch.available:
                self.close()
                self._source = self._find() or self._source
                frame = self._read(t)
            if frame is None:
                return None
            self._kept[t] = frame
            size = np.asarray(frame.image).nbytes * max(1, len(frame.channels or ()))
            while len(self._kept) > max(1, KEPT_BYTES // size):
                del self._kept[next(iter(self._kept))]
        return frame

    def first_image(self) -> Array:
        """That of the first frame that can be read."""
        return np.asarray(self.first_frame().image)

    def first_frame(self) -> Frame:
        """The first that can be read."""
        t = 0
        while (frame := self.frame(t)) is None:
            if (t := t + 1) >= self.watch.available:
                raise StreamtrackError("No frame of the movie can be read. Check it with: streamtrack inspect")
        return frame

    def close(self) -> None:
        if self._reading:
            self._reading.close()
        self._reading = None

    def _read(self, t: int) -> Frame | None:
        """Reading goes on from the frame before where it can, because opening a source costs more than a frame."""
        if not self._source:
            return None
        if not self._reading or t != self._next:
            self.close()
            self.watch = Watch()
            self._reading = self._source.frames(t, self.watch)
        self._next = -1
        frame = _next_frame(self._reading)
        if frame is None or frame.index != t:
            return None
        self._next = t + 1
        return frame


class Recall:
    """A run's images again: from its source where that still has them, and else from the run's own previews."""

    def __init__(self, run: Run, position: str) -> None:
        self._position, self.footage = run.positions()[position], Footage.of_run(run, position)

    def channels(self) -> list[str]:
        if self.footage.at_hand:
            return list(self._position.facts()["channels"])
        return [PREVIEW] if self._position.preview_jpeg(self._position.first_frame()) else []

    def plane(self, channel: str, t: int) -> Array | None:
        """As it is stored, so a preview is smaller than the frame."""
        if channel == PREVIEW:
            return self._position.preview(t)
        image = self.footage.image(t, channel)
        facts = self._position.facts()
        if image is None and [channel] == facts["channels"][facts["tracked"] :][:1]:
            return self._position.preview(t)  # the tracked channel's file has been archived or replaced
        return image

    def image(self, channel: str, t: int) -> Array:
        """Of the frame's shape, as float32. Zeros where there is none."""
        shape, image = tuple(self._position.facts()["shape"] or ()), self.plane(channel, t)
        if image is not None and image.shape != shape:
            image = cv2.resize(image, shape[:-3:-1])
        return np.broadcast_to(np.asarray(0 if image is None else image, np.float32), shape)


def _source_of(run: Run, position: str) -> Source | None:
    """The run's source, if one of the places that it names holds the pixels that were tracked.

    Only a path is opened. A run that came from elsewhere must not make this computer call a URL.
    """
    origin = run.facts()["origin"]
    ways = origin["source"] or {}
    paths = [run.path / ways["from_run"], Path(ways["path"])] if "from_run" in ways else []
    choice = Choice(
        origin["axes"], origin["channel"], origin["z"], "images for labels", measure=tuple(origin["measure"] or ())
    )
    stored = run.positions()[position]
    ends = {stored.first_frame(), stored.facts()["newest"]}
    for path in paths:
        with contextlib.suppress(StreamtrackError, OSError):
            if source := dict(filter(None, Stored(path, choice).positions(Search()))).get(position):
                verified = _VerifiedSource(source, stored, bool(origin["labels"] or origin["detections"]))
                if verified.holds(ends):
                    return verified
    return None


@dataclass(frozen=True)
class _VerifiedSource:
    """A run's source, which hands over no frame whose pixels differ from those that were tracked."""

    source: Source
    stored: Position
    had_cells: bool
    """The images were tracked together with labels or a table."""

    def frames(self, start: int, watch: Watch) -> Frames:
        with contextlib.closing(self._unverified(start, watch)) as frames:
            for frame in frames:
                if frame is not None and not self._is_as_tracked(frame):
                    return
                yield frame

    def holds(self, indices: set[int]) -> bool:
        """Whether it has one of these frames as it was tracked, and none that differs. Others may be in an archive."""
        verdicts = []
        for index in indices:
            with contextlib.closing(self._unverified(index, Watch())) as frames:
                frame = _next_frame(frames)
            if frame is not None and frame.index == index:
                verdicts.append(self._is_as_tracked(frame))
        return bool(verdicts) and all(verdicts)

    def _unverified(self, start: int, watch: Watch) -> Frames:
        watch.past = self._past
        return self.source.frames(start, watch)

    @functools.cached_property
    def _past(self) -> Past:
        return Past(self.stored.files(), self.stored.timestamps_s())

    def _is_as_tracked(self, frame: Frame) -> bool:
        """A frame that the run does not hold has nothing to differ from."""
        checksums = self.stored.image_checksums(frame.index)
        if self.had_cells and len(checksums) == 1:  # 0.2.0 stored no checksum of the image alone
            return _is_like(np.asarray(frame.image), self.stored.preview(frame.index))
        return not checksums or frame.checksums()[0] in checksums


def _is_like(image: Array, preview: Array | None) -> bool:
    """Whether a stored preview was made from this image."""
    if preview is None:
        return False
    plane = image.max(axis=0) if image.ndim == 3 else image
    # Both are compared at half the preview's size, where little is left of its compression.
    size = [max(1, side // 2) for side in preview.shape[::-1]]
    ours = cv2.resize(eight_bit(plane, stretch=True), size, interpolation=cv2.INTER_AREA)
    stored = cv2.resize(preview, size, interpolation=cv2.INTER_AREA)
    return bool(cv2.matchTemplate(ours, stored, cv2.TM_CCOEFF_NORMED)[0, 0] > LEAST_LIKENESS)


def _next_frame(frames: Frames) -> Frame | None:
    """Waits for it. None if there is no further frame."""
    for frame in frames:
        if frame is not None:
            return frame
        time.sleep(0.01)
    return None
