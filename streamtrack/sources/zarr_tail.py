"""Follows a zarr array or OME-Zarr image, handing over each frame only once it is complete.

An array's shape proves nothing, and an absent file may be late, skipped or all zero. So a frame that reads
without error, from files that did not change meanwhile, is taken only when
  (a) every file is there and is known to hold its part of the frame, or
  (b) a later file has existed for a grace period, or
  (c) the acquisition has ended.
"""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Planes, choose_planes
from streamtrack.sources.ome import Image, NotYet, find_image
from streamtrack.sources.source import Following, Layout, Watch
from streamtrack.sources.zarr_files import ArrayFiles, Reading, open_array

RETRY_GRACES = 5
"""A frame that cannot be read is retried for this many grace periods after a later one has begun."""


class ZarrSource:
    def __init__(
        self, path: Path, axes: str | None = None, channel: str | None = None, following: Following | None = None
    ) -> None:
        self._path, self._axes, self._channel, self._following = path, axes, channel, following

    def frames(self, start: int, watch: Watch) -> Iterator[Frame]:
        if not (found := self._find(watch)):
            return
        tail = _Tail(*found, self._following, watch)
        t = start
        while (reading := tail.wait_for(t)) is not None:
            if reading.pixels is not None:
                yield Frame(t, reading.pixels)
            t += 1

    def _find(self, watch: Watch) -> tuple[Image, Planes] | None:
        following, began = self._following, time.monotonic()
        while not watch.stop.is_set():
            try:
                image = find_image(self._path)
                array = open_array(image.array_path)
            except NotYet as reason:
                if not following or time.monotonic() - began > (following.idle_timeout_s or float("inf")):
                    raise StreamtrackError(
                        f"Cannot read {self._path}: {reason}. Give a zarr array or an OME-Zarr image."
                    ) from reason
                watch.waiting_for = f"{self._path.name}: {reason if self._path.exists() else 'it does not exist'}"
                watch.stop.wait(following.poll_s)
                continue
            if array.dtype.kind not in "buif":
                raise StreamtrackError(f"{self._path} holds {array.dtype}, not pixels. Give an image array.")
            axes = self._axes or image.axes
            planes = choose_planes(str(self._path), array.shape, axes, self._channel, image.channel_names)
            shape = planes.frame_shape(array.shape)
            watch.layout = Layout(
                shape, str(array.dtype), planes.axes, planes.channel, image.pixel_size_um, image.interval_s
            )
            return image, planes
        return None


class _Tail:
    """Keeps what has been seen of the writer: how far it is, and when it was last heard from."""

    def __init__(self, image: Image, planes: Planes, following: Following | None, watch: Watch) -> None:
        self._path, self._planes, self._watch = image.array_path, planes, watch
        self._follows, self._timing = following is not None, following or Following()
        self._files = ArrayFiles(self._path, planes)
        self._first_length, self._preallocated = self._files.length, False
        self._last_block = -1
        self._sightings: deque[tuple[int, float]] = deque()
        """Each new last block that is still ahead of the reader, and when it was first seen."""
        self._waits_s = deque([0.0], maxlen=9)
        self._next_survey = 0.0
        self._survey()
        newest = self._files.modified_s(self._last_block * self._files.frames_per_file)
        self._ended = not self._follows and time.time() - newest > self._timing.grace_s
        if self._follows and self._files.frames_per_file > 1:
            watch.warnings.append(
                f"Each file of the store holds {self._files.frames_per_file} frames, so results may come that "
                "many frames late. For live use, write one frame per chunk and per shard."
            )

    def wait_for(self, t: int) -> Reading | None:
        """Frame t once it is settled, without pixels if it was skipped. None if there are no more."""
        watch, timing = self._watch, self._timing
        reading, seen = Reading(), None
        began = changed = time.monotonic()
        while not watch.stop.is_set():
            # What permits taking a frame is judged before the read, never after it.
            trouble = self._survey(force=t >= self._files.length)
            now = time.monotonic()
            overtaken_s = self._overtaken_s(t, now)
            reading = Reading(problem=trouble) if trouble else self._files.read(t, reading)
            settled = self._ended or overtaken_s >= timing.grace_s
            if reading.problem:
                if self._ended or overtaken_s >= RETRY_GRACES * timing.grace_s:
                    raise StreamtrackError(
                        f"Cannot read frame {t} of {self._path}: {reading.problem}. Repair or delete its files, "
                        "then run the same command again."
                    )
            elif reading.whole or (settled and (reading.pixels is not None or t < watch.available)):
                watch.read_s, watch.waiting_for = time.monotonic() - now, ""
                watch.available = max(watch.available, t + 1)
                if now - began > timing.poll_s / 2:
                    self._waits_s.append(now - began)
                return reading
            elif self._ended or (not self._follows and t >= self._files.length):
                return None

            if seen != (seen := (self._files.length, self._last_block, reading.stamps, trouble)):
                changed = now
            if now - changed >= self._patience_s(t):
                self._survey(force=True)
                self._ended = seen[:2] == (self._files.length, self._last_block)
                continue
            partial = "the rest of " if reading.pixels is not None else ""
            watch.waiting_for = f"{partial}frame {t}" + (f": {reading.problem}" if reading.problem else "")
            watch.stop.wait(timing.poll_s)
        return None

    def _patience_s(self, t: int) -> float:
        """For how long nothing may change before the acquisition counts as ended."""
        if not self._follows:
            return self._timing.grace_s
        limit = self._timing.idle_timeout_s or float("inf")
        if self._preallocated and t >= self._files.length:
            # A writer that allocates in batches would grow the array by the time its next frame is due.
            return min(limit, self._timing.grace_s + 2 * statistics.median_high(self._waits_s))
        return limit

    def _overtaken_s(self, t: int, now: float) -> float:
        while self._sightings and self._sightings[0][0] <= t // self._files.frames_per_file:
            self._sightings.popleft()
        return now - self._sightings[0][1] if self._sightings else -1.0

    def _survey(self, force: bool = False) -> str:
        """Reread the metadata, and now and then list the files. Returns what went wrong, or ""."""
        now = time.monotonic()
        if now < self._next_survey and not force:
            return ""
        try:
            self._files = files = ArrayFiles(self._path, self._planes)
        except NotYet as reason:
            return str(reason)
        if now < self._next_survey and self._watch.available >= files.length:
            return ""
        block = files.last_block()
        # Listing takes longer as the store grows, so it is done ever more rarely.
        self._next_survey = now + max(self._timing.poll_s, 25 * (time.monotonic() - now))
        if block > self._last_block:
            self._last_block = block
            self._sightings.append((block, time.monotonic()))
        begun = min(files.length, (self._last_block + 1) * files.frames_per_file)
        self._preallocated = files.length == self._first_length and (self._preallocated or files.length > begun + 1)
        self._watch.available = max(self._watch.available, begun)
        self._watch.planned = files.length if self._preallocated or not self._follows else None
        return ""
