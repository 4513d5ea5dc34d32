"""Decides when each frame of a growing zarr array is complete.

An array's shape proves nothing, and an absent file may be late, skipped or all zero. So a frame that reads
without error, from files that did not change meanwhile, is taken only when
  (a) every file is there and is known to hold its part of the frame, or
  (b) a later file has existed for a grace period, or
  (c) the acquisition has ended.
Writers that fill a file in pieces, or that write zeros first, defeat (a). Frames that look like that wait longer.
"""

import statistics
import time
from collections import deque
from dataclasses import replace

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Planes
from streamtrack.sources.ome import Image, NotYet
from streamtrack.sources.source import Following, Watch
from streamtrack.sources.zarr_files import ArrayFiles, Reading

REWRITTEN = (
    "changed after it was tracked, so this run may be wrong. Have the writer save each chunk once, "
    "or track the finished store into a new folder."
)
RETRY_GRACES = 5
"""A frame that cannot be read is retried for this many grace periods after a later one has begun."""


class Tail:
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
        self._taken: tuple[int, Reading] | None = None
        self._blanks: dict[int, Reading] = {}
        """Files ahead that were found to hold no data yet."""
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
            trouble = self._survey(force=t >= min(self._files.length, watch.available if self._ended else t + 1))
            now = time.monotonic()
            overtaken_s = self._overtaken_s(t, now)
            reading = Reading(problem=trouble) if trouble else self._files.read(t, reading)
            if seen != (seen := (self._files.length, self._last_block, reading.stamps, trouble)):
                changed = now
            if reading.problem:
                if self._ended or overtaken_s >= RETRY_GRACES * timing.grace_s:
                    raise StreamtrackError(
                        f"Cannot read frame {t} of {self._path}: {reading.problem}. Repair or delete its files, "
                        "then run the same command again."
                    )
            elif self._is_complete(t, reading, now - changed, overtaken_s):
                watch.read_s, watch.waiting_for = time.monotonic() - now, ""
                watch.available = max(watch.available, t + 1)
                if now - began > timing.poll_s / 2:
                    self._waits_s.append(now - began)
                self._take(t, reading)
                return reading
            elif self._ended or (not self._follows and t >= self._files.length):
                return None

            if now - changed >= self._patience_s(t):
                self._survey(force=True)
                self._ended = seen[:2] == (self._files.length, self._last_block)
                continue
            partial = "the rest of " if reading.pixels is not None else ""
            watch.waiting_for = f"{partial}frame {t}" + (f": {reading.problem}" if reading.problem else "")
            watch.stop.wait(timing.poll_s)
        return None

    def _is_complete(self, t: int, reading: Reading, rested_s: float, overtaken_s: float) -> bool:
        """`overtaken_s` is for how long a later file has existed, or negative."""
        if reading.pixels is None and t >= self._watch.available:
            return False
        if self._ended:
            return True
        # Zeros that are no newer than the frame before may have been written in advance, and so may later files.
        newer = self._taken is not None and reading.modified_ns > self._taken[1].modified_ns
        placeholder = reading.blank and not newer and self._files.length == self._first_length
        if (placeholder or self._blanks) and not self._data_after(t):
            if placeholder:
                return False
            overtaken_s = -1
        grace_s = self._timing.grace_s
        at_rest = not reading.fringed or rested_s >= grace_s or overtaken_s >= 0
        return (reading.whole and at_rest) or overtaken_s >= grace_s

    def _data_after(self, t: int) -> bool:
        for later in range(t + 1, self._watch.available):
            seen = self._files.read(later, self._blanks.get(later, Reading()))
            if seen.blank:
                self._blanks[later] = replace(seen, pixels=None)
            elif seen.pixels is not None:
                return True
        return False

    def _take(self, t: int, reading: Reading) -> None:
        """Also look back at the frame before, which by now would show if it was taken too soon."""
        self._blanks.pop(t, None)
        if reading.pixels is None:
            return
        if self._taken and self._follows:
            earlier, before = self._taken
            again = self._files.read(earlier, before).pixels
            differs = again is not before.pixels and not np.array_equal(
                np.asarray(again), np.asarray(before.pixels), True
            )
            if differs and again is not None and not any(REWRITTEN in warning for warning in self._watch.warnings):
                self._watch.warnings.append(f"Frame {earlier} {REWRITTEN}")
        self._taken = t, reading

    def _patience_s(self, t: int) -> float:
        """For how long nothing may change before the acquisition counts as ended."""
        if not self._follows:
            return self._timing.grace_s
        if self._timing.idle_timeout_s:
            return self._timing.idle_timeout_s
        if self._preallocated and t >= self._files.length:
            # A writer that allocates in batches would grow the array by the time its next frame is due.
            return self._timing.grace_s + 2 * statistics.median_high(self._waits_s)
        return float("inf")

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
            self._last_block, self._ended = block, False  # a writer that was only resting is back
            self._sightings.append((block, time.monotonic()))
        begun = min(files.length, (self._last_block + 1) * files.frames_per_file)
        self._preallocated = files.length == self._first_length and (self._preallocated or files.length > begun + 1)
        self._watch.available = max(self._watch.available, begun)
        self._watch.planned = files.length if self._preallocated or not self._follows else None
        return ""
