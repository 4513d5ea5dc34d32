"""A movie's frames in any order, for looking at them or learning from them."""

import contextlib
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.normalise import eight_bit
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run
from streamtrack.sources.axes import Choice
from streamtrack.sources.finding import one_position
from streamtrack.sources.locations import Place
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.protocol import Description, Past, ReadFrame, Reading, Source
from streamtrack.sources.reader import Reader

PREVIEW = "preview"
"""The name of the only channel of a run whose source is not at hand."""
LEAST_LIKENESS = 0.9
"""The least correlation of an image with its own preview."""
KEPT_BYTES = 128 * 2**20
"""The size of the cache of frames. The last frame that was read is kept whatever its size."""


class Footage:
    """The frames of one position, by index. It may be used from several threads."""

    def __init__(self, find: Callable[[], Source | None]) -> None:
        """`find` returns the source if there is one. It is asked again for a frame beyond the end, which may come."""
        self.description = Description()
        """What the source says of itself, once a frame has been asked for."""
        self._find = find
        self._source = find()
        self._lock = threading.Lock()
        self._cache: dict[int, Frame] = {}
        """The frames by index, from the least to the most recently used."""
        self._reader: Reader | None = None
        self._next_index: int | None = None

    @classmethod
    def of_run(cls, run: Run, position: str) -> Self:
        """Open the source that a run was made from. It gives only frames whose pixels are as they were tracked."""
        return cls(lambda: _source_of(run, position))

    @classmethod
    def at(cls, place: Place, choice: Choice, position: str | None) -> Self:
        """Open a position of a path or a URL. Its name may be None where there is only one."""
        source = one_position(StoredImages(place, choice), position).source
        return cls(lambda: source)

    @property
    def has_source(self) -> bool:
        """Whether the source has been found."""
        return self._source is not None

    def image(self, t: int, channel: str | None = None) -> Array | None:
        """Return one channel of frame t, by default the tracked one, or None if it is missing."""
        frame = self.frame(t)
        if frame is None:
            return None
        return frame.image if channel is None else (frame.channels or {}).get(channel)

    def frame(self, t: int) -> Frame | None:
        """Return frame t, or None if it is missing."""
        with self._lock:
            frame = self._cache.pop(t, None) or self._read(t)
            if frame is None and self._source and t >= self.description.available:
                self.close()
                self._source = self._find() or self._source
                frame = self._read(t)
            if frame is not None:
                self._remember(frame)
        return frame

    def first_image(self) -> Array:
        """Return the image of the first frame that can be read."""
        return np.asarray(self.first_frame().image)

    def first_frame(self) -> Frame:
        """Return the first frame that can be read."""
        t = 0
        while (frame := self.frame(t)) is None:
            t += 1
            if t >= self.description.available:
                raise StreamtrackError("No frame of the movie can be read. Check it with: streamtrack inspect")
        return frame

    def close(self) -> None:
        """Close the source's files. Asking for a frame opens them again."""
        if self._reader:
            self._reader.close()
        self._reader = None

    def _read(self, t: int) -> Frame | None:
        """Reading goes on from the frame before where it can, because opening a source costs more than a frame."""
        if not self._source:
            return None
        if not self._reader or t != self._next_index:
            self.close()
            self._reader = Reader(self._source, t)
        self._next_index = None
        frame = next(self._reader, None)
        self.description = self._reader.description
        if frame is None or frame.index != t:
            return None
        self._next_index = t + 1
        return frame

    def _remember(self, frame: Frame) -> None:
        self._cache[frame.index] = frame
        frame_bytes = np.asarray(frame.image).nbytes * max(1, len(frame.channels or ()))
        while len(self._cache) > max(1, KEPT_BYTES // frame_bytes):
            del self._cache[next(iter(self._cache))]


class Recall:
    """A run's images again: from its source where that still has them, and else from the run's own previews."""

    def __init__(self, run: Run, position: str) -> None:
        self.footage = Footage.of_run(run, position)
        self._position = run.positions()[position]

    def channels(self) -> list[str]:
        """Return the channels that can be shown: the source's, or only `PREVIEW`, or none."""
        if self.footage.has_source:
            return list(self._position.metadata().channels)
        return [PREVIEW] if self._position.preview_jpeg(self._position.first_frame()) else []

    def plane(self, channel: str, t: int) -> Array | None:
        """Return a channel of frame t as it is stored, so a preview is smaller than the frame."""
        if channel == PREVIEW:
            return self._position.preview(t)
        image = self.footage.image(t, channel)
        if image is None and channel == self._position.metadata().tracked_channel_name:
            return self._position.preview(t)  # its file has been archived or replaced
        return image


def _source_of(run: Run, position: str) -> Source | None:
    """Return the run's source, if one of the places that it names holds the pixels that were tracked.

    Only a path is opened. A run that came from elsewhere must not make this computer call a URL.
    """
    inputs = run.metadata().inputs
    if inputs.source is None:
        return None
    choice = Choice(inputs.axes, inputs.channel, inputs.z, "images for labels", measure=inputs.measure)
    had_cells = inputs.labels is not None or inputs.detections is not None
    stored = run.positions()[position]
    first_and_newest = {stored.first_frame(), stored.metadata().newest_frame}
    for path in inputs.source.local_paths(run.path):
        with contextlib.suppress(StreamtrackError, OSError):
            source = _VerifiedSource(one_position(StoredImages(path, choice), position).source, stored, had_cells)
            if source.holds(first_and_newest):
                return source
    return None


@dataclass(frozen=True)
class _VerifiedSource:
    """A run's source, which ends at the first frame whose pixels differ from those that were tracked."""

    source: Source
    stored: Position
    had_cells: bool
    """The images were tracked together with labels or a table."""

    def read(self, start: int, past: Past) -> Reading:
        with contextlib.closing(self.source.read(start, self._past)) as reading:
            for item in reading:
                if isinstance(item, ReadFrame) and not self._is_as_tracked(item.frame):
                    return
                yield item

    def holds(self, indices: set[int]) -> bool:
        """Whether it has one of these frames as it was tracked, and none that differs. Others may be in an archive."""
        verdicts = []
        for index in indices:
            with Reader(self.source, index, self._past) as reader:
                frame = next(reader, None)
            if frame is not None and frame.index == index:
                verdicts.append(self._is_as_tracked(frame))
        return bool(verdicts) and all(verdicts)

    @functools.cached_property
    def _past(self) -> Past:
        return Past(self.stored.files(), self.stored.timestamps_s(), frames=tuple(sorted(self.stored.checksums())))

    def _is_as_tracked(self, frame: Frame) -> bool:
        """A frame that the run does not hold has nothing to differ from."""
        checksums = self.stored.image_checksums(frame.index)
        if self.had_cells and len(checksums) == 1:  # 0.2.0 stored no checksum of the image alone
            return _is_like(np.asarray(frame.image), self.stored.preview(frame.index))
        of_image, _ = frame.checksums()
        return not checksums or of_image in checksums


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
