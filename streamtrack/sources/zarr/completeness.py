"""Decides when each frame of a growing zarr array is complete.

An array's shape proves nothing, and an absent file may be late, skipped or all zero. So a frame that reads
without error, from files that did not change meanwhile, is taken only when
  (a) every file is there and is known to hold its part of the frame, or
  (b) a later file has existed for a grace period, or
  (c) the acquisition has ended.
Writers that fill a file in pieces, or that write zeros first, defeat (a). Frames that look like that wait longer.

The array's length is read off its files where it can be, because opening its metadata can make a writer fail.
"""

import contextlib
import statistics
import time
from collections import deque
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.sources import sharing
from streamtrack.sources.axes import Planes
from streamtrack.sources.folder.restart import PixelSample, restarted
from streamtrack.sources.limits import require_countable
from streamtrack.sources.locations import Place, Stamp, stamp
from streamtrack.sources.movies.source import Lost
from streamtrack.sources.protocol import RETRY_GRACES, Following, Watch, pause
from streamtrack.sources.zarr.chunks import ArrayFiles, Reading
from streamtrack.sources.zarr.ome import Image, NotYet, find_image

REWRITTEN = (
    "changed after it was tracked, so this run may be wrong. Have the writer save each chunk once, "
    "or track the finished store into a new folder."
)
LONGEST_DOZE_S = 10.0
LONG_REST_GRACES = 7.3
"""On Windows, a file that its writer may come back to is opened after this rest. It is no usual frame interval."""
REMOTE_POLLS = 10
"""A server is asked this many times more rarely than a disk."""


def store_key(place: Place) -> str:
    """The same in every process."""
    return str(place.absolute() if isinstance(place, Path) else place)


class Tail:
    """Keeps what has been seen of the writer: how far it is, and when it was last heard from."""

    def __init__(
        self, place: Place, image: Image, planes: Planes, following: Following | None, watch: Watch, store: str
    ) -> None:
        self._place, self._path, self._planes, self._watch = place, image.array_place, planes, watch
        self._follows, self._timing = following is not None, following or Following()
        self._store = store
        if image.closed:
            self._timing.signed_off.add(store)
        self._files = ArrayFiles(self._path, planes)
        self._blocks_writer = sharing.READERS_BLOCK_WRITERS and isinstance(self._path, Path)
        self._witness: tuple[int, Reading, PixelSample] | None = None
        """An early frame, which an acquisition that starts again would overwrite."""
        # A position that moves to another worker brings what is planned, which a store that is full no longer shows.
        self._first_length, self._preallocated = self._files.length, watch.planned == self._files.length
        self._last_block = -1
        self._sightings: deque[tuple[int, float]] = deque()
        """Each new last block that is still ahead of the reader, and when it was first seen."""
        self._waits_s = deque([0.0], maxlen=9)
        self._taken: tuple[int, Reading] | None = None
        self._blanks: dict[int, Reading] = {}
        """Files ahead that were found to hold no data yet."""
        self._next_survey, self._rewritten = 0.0, False
        self._group_stamp: Stamp = None
        self._telltales: list[Stamp] = []
        self._survey()
        newest = self._files.modified_s(self._last_block * self._files.frames_per_file)
        self._ended = image.closed or (not self._follows and time.time() - newest > self._timing.grace_s)
        if self._follows and not image.closed and self._files.frames_per_file > 1:
            watch.warnings.append(
                f"Each file of the store holds {self._files.frames_per_file} frames, so results may come that "
                "many frames late. For live use, write one frame per chunk and per shard."
            )

    def wait_for(self, t: int) -> Generator[None, None, Reading | None]:
        """Frame t once it is settled, without pixels if it was skipped or is unreadable. None if there are no more."""
        watch, timing = self._watch, self._timing
        reading, seen, watch.due = Reading(), None, t
        began = changed = time.monotonic()
        while True:
            # What permits taking a frame is judged before the read, never after it.
            doubted = bool(reading.problem) or t >= min(self._files.length, watch.available if self._ended else t + 1)
            length_is_unsure = self._files.frames_per_file > 1 and self._has_rested_long(time.monotonic() - changed)
            trouble = self._survey(force=doubted, reread=length_is_unsure)
            if not self._check_witness():
                yield None
                continue
            now = time.monotonic()
            overtaken_s = self._overtaken_s(t, now)
            reading = Reading(problem=trouble) if trouble else self._read(t, reading, now - changed, overtaken_s)
            before, seen = seen, (self._files.length, self._last_block, reading.stamps, bool(trouble))
            if before != seen:
                changed = now
                timing.hear()
            if not reading.problem:
                if self._is_complete(t, reading, now - changed, overtaken_s):
                    watch.read_s, watch.waiting_for = time.monotonic() - now, ""
                    watch.available = max(watch.available, t + 1)
                    if now - began > timing.poll_s / 2:
                        self._waits_s.append(now - began)
                    self._take(t, reading)
                    return reading
                if self._ended or (not self._follows and t >= self._files.length):
                    return None
            elif trouble and self._ended and now - changed >= timing.grace_s:
                raise Lost.at(f"{self._place}: {trouble}")
            elif doubted and not trouble and self._is_lost(now - changed, overtaken_s):
                return reading

            if not self._ended and self._seems_over(t, now - changed):
                self._survey(force=True, reread=True)
                self._ended = seen[:2] == (self._files.length, self._last_block)
                continue
            partial = "the rest of " if reading.pixels is not None else ""
            watch.waiting_for = f"{partial}frame {t}" + (f": {reading.problem}" if reading.problem else "")
            yield from self._doze(t, min((now - changed) / 5, LONGEST_DOZE_S))

    def _read(self, t: int, last: Reading, rested_s: float, overtaken_s: float) -> Reading:
        """Where an open file would make the writer fail, files stay closed until it seems to be done with them."""
        if self._blocks_writer and not self._ended and overtaken_s < 0:
            look = self._files.look(t)
            is_written_once = self._files.one_plane_per_file
            has_rested = rested_s >= sharing.QUIET_S if is_written_once else self._has_rested_long(rested_s)
            if self._taken and self._taken[1].stamps == look.stamps:  # they did so for the frame before
                has_rested = True
            if not has_rested or look.stamps != last.stamps:
                return look
        return self._files.read(t, last)

    def _has_rested_long(self, rested_s: float) -> bool:
        return rested_s >= LONG_REST_GRACES * self._timing.grace_s

    def _check_witness(self) -> bool:
        """Raise an error if the early frame now holds another picture. False if it is still being written."""
        if self._witness is None or self._rewritten:  # a writer that saves every frame twice is only warned of
            return True
        t, before, sample = self._witness
        stamps = self._files.look(t).stamps
        if stamps == before.stamps:
            return True
        if any(map(sharing.is_busy, stamps)):
            return False
        again = self._files.read(t, before)
        if again.problem:  # the new array may have another shape or type
            self._survey(force=True, reread=True)
            again = self._files.read(t, before)
        if again.pixels is not None and sample.differs_from(again.pixels):
            raise restarted(self._place, t)
        self._witness = t, replace(again, pixels=None), sample
        return True

    def _doze(self, t: int, seconds: float) -> Generator[None, None, None]:
        """A full look costs milliseconds, so between frames only a few files are watched, until one changes."""
        files, until = self._files.telltales(t), time.monotonic() + seconds
        poll_s = 0 if isinstance(self._path, Path) else REMOTE_POLLS * self._timing.poll_s
        yield None
        with contextlib.suppress(OSError):
            # They are compared with how they stood before the last full look, so no change slips between the two.
            while time.monotonic() < until and not self._timing.idle:
                before, self._telltales = self._telltales, [stamp(file) for file in files]
                if before != self._telltales:
                    break
                yield None
                yield from pause(poll_s)
        yield from pause(poll_s)

    def _is_lost(self, rested_s: float, overtaken_s: float) -> bool:
        grace_s = self._timing.grace_s
        return rested_s >= grace_s / 5 and (self._ended or overtaken_s >= RETRY_GRACES * grace_s)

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
        if self._taken and self._follows and isinstance(self._path, Path):
            earlier, before = self._taken
            again = self._files.read(earlier, before).pixels
            differs = again is not before.pixels and not np.array_equal(
                np.asarray(again), np.asarray(before.pixels), True
            )
            if differs and again is not None and not self._rewritten:
                self._rewritten = True
                self._watch.warnings.append(f"Frame {earlier} {REWRITTEN}")
        self._taken = t, reading
        # By frame 1 it is known whether the writer saves frames twice.
        if self._witness is None and self._follows and t > 0 and not reading.blank:
            sample = PixelSample.of(reading.pixels, self._files.fill_value)
            self._witness = t, replace(reading, pixels=None), sample

    def _seems_over(self, t: int, rested_s: float) -> bool:
        timing = self._timing
        if not self._follows:
            return rested_s >= timing.grace_s
        if timing.idle or (rested_s >= timing.grace_s and self._signed_off()):
            return True
        # A writer that allocates in batches would grow the array by the time its next frame is due.
        full = self._preallocated and t >= self._files.length and timing.idle_timeout_s is None
        return full and rested_s >= timing.grace_s + 2 * statistics.median_high(self._waits_s)

    def _signed_off(self) -> bool:
        with contextlib.suppress(NotYet, OSError):
            group_stamp = stamp(self._place / "zarr.json")
            if sharing.is_busy(group_stamp):
                return False
            if self._place != self._path and group_stamp != self._group_stamp and find_image(self._place).closed:
                self._timing.signed_off.add(self._store)
            self._group_stamp = group_stamp
        return self._store in self._timing.signed_off

    def _overtaken_s(self, t: int, now: float) -> float:
        while self._sightings and self._sightings[0][0] <= t // self._files.frames_per_file:
            self._sightings.popleft()
        return now - self._sightings[0][1] if self._sightings else -1.0

    def _survey(self, force: bool = False, reread: bool = False) -> str:
        """See how far the writer is, and now and then list the files. Returns what went wrong, or ""."""
        now = time.monotonic()
        if now < self._next_survey and not force:
            return ""
        try:
            files_tell_length = isinstance(self._path, Path) and self._files.frames_per_file == 1
            if reread or not (files_tell_length or self._blocks_writer):
                self._files = ArrayFiles(self._path, self._planes)
            else:
                self._files.check_metadata()
            files = self._files
            files.grow_to(self._last_block)
            knows_of_all = self._watch.available >= files.length
            if now < self._next_survey and knows_of_all and not files.may_have_grown:
                return ""
            block, due = self._last_block, now >= self._next_survey or not isinstance(self._path, Path)
            if not self._follows and files.begun(files.length - 1):
                block = files.probed_block(max(block, (files.length - 1) // files.frames_per_file))
            elif due or ((block := files.probed_block(block)) == self._last_block and not knows_of_all):
                block = files.last_block(block)
                # Listing takes longer as the store grows, so it is done ever more rarely.
                self._next_survey = now + max(self._timing.poll_s, 25 * (time.monotonic() - now))
        except (NotYet, OSError) as reason:
            return str(reason)
        self._next_survey = max(self._next_survey, now + self._timing.grace_s * (not self._follows))
        if block > self._last_block:
            self._last_block, self._ended = block, False  # a writer that was only resting is back
            self._sightings.append((block, time.monotonic()))
        files.grow_to(self._last_block)
        begun = min(files.length, (self._last_block + 1) * files.frames_per_file)
        if not self._follows and not isinstance(self._path, Path):
            begun = files.length  # probing can miss frames after a long hole, so each is asked for
        require_countable(begun, self._place)
        self._preallocated = files.length == self._first_length and (self._preallocated or files.length > begun + 1)
        self._watch.available = max(self._watch.available, begun)
        self._watch.planned = files.length if self._preallocated or not self._follows else None
        return ""
