"""Decides when each frame of a growing zarr array is complete.

An array's shape proves nothing, and an absent file may be late, skipped or all zero. So a frame that reads
without error, from files that did not change meanwhile, is taken only when
  (a) every file is there and is known to hold its part of the frame, or
  (b) a later file has existed for a grace period, or
  (c) the acquisition has ended.
Writers that fill a file in pieces, or that write zeros first, defeat (a). Frames that look like that wait longer.
"""

import contextlib
import statistics
import time
from collections import deque
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from streamtrack.sources import sharing
from streamtrack.sources.locations import Place, Stamp, stamp
from streamtrack.sources.planes import Planes
from streamtrack.sources.polling import Following, pause
from streamtrack.sources.protocol import Description, Item, Notice, Waiting
from streamtrack.sources.retrying import Lost
from streamtrack.sources.zarr.chunks import Snapshot
from streamtrack.sources.zarr.ome import Image, NotYet, find_image
from streamtrack.sources.zarr.progress import NOT_OVERTAKEN, WriterProgress
from streamtrack.sources.zarr.rewrites import RewriteCheck

LONGEST_IDLE_S = 10.0
"""The longest time between two full looks at a frame."""
LONG_REST_GRACES = 7.3
"""On Windows, a file that its writer may come back to is opened after this rest. It is no usual frame interval."""
REMOTE_POLLS = 10
"""A server is asked this many times more rarely than a disk."""


def store_key(place: Place) -> str:
    """Return a name for a store that is the same in every process."""
    return str(place.absolute() if isinstance(place, Path) else place)


class Tail:
    """Follows the end of one array, as `tail -f` follows a text file. Its frames are asked for in order.

    In its methods, `rested_s` is for how long nothing about the frame has changed, and `overtaken_s` for how long a
    later file has existed.
    """

    def __init__(
        self, place: Place, image: Image, planes: Planes, following: Following | None, store: str, planned: int | None
    ) -> None:
        """`store` is the key of the store whose writer may sign off. `planned` is as in `Past`."""
        self.read_s = 0.0
        """How long reading the last frame took."""
        self._place = place
        self._image = image
        self._layout = planes.layout
        self._follows = following is not None
        self._timing = following or Following()
        self._store = store
        if image.closed:
            self._timing.signed_off.add(store)
        self._writer = WriterProgress(image.array_place, planes, following, planned)
        self._rewrites = RewriteCheck(place, self._writer)
        self._recent_waits_s = deque([0.0], maxlen=9)
        self._last_taken: tuple[int, Snapshot] | None = None
        self._blanks_ahead: dict[int, Snapshot] = {}
        """Later frames whose files were found to hold no data yet."""
        self._group_stamp: Stamp = None
        self._sample_stamps: list[Stamp] = []

        self._writer.survey()
        files = self._writer.files
        age_s = time.time() - files.modified_s(self._writer.last_block * files.frames_per_file)
        self._writer.ended = image.closed or (not self._follows and age_s > self._timing.grace_s)

    @property
    def description(self) -> Description:
        """What is known of the array by now."""
        return Description(self._layout, self._image.stack, self._writer.available, self._writer.planned)

    def warnings_of_layout(self) -> list[Notice]:
        """Warn if the way in which the store is cut into files delays a live run."""
        count = self._writer.files.frames_per_file
        if not self._follows or self._image.closed or count == 1:
            return []
        message = (
            f"Each file of the store holds {count} frames, so results may come that many frames late. "
            "For live use, write one frame per chunk and per shard."
        )
        return [Notice(message)]

    def wait_for(self, t: int) -> Generator[Item, None, Snapshot | None]:
        """Return frame t once it is settled, or None if there are no more. A skipped or damaged one has no pixels."""
        writer = self._writer
        snapshot = Snapshot()
        state = None
        began_s = changed_s = time.monotonic()
        while True:
            # What permits taking a frame is judged before the read, never after it.
            is_in_doubt = bool(snapshot.problem) or t >= writer.files.length or (writer.ended and t >= writer.available)
            is_length_unsure = writer.files.frames_per_file > 1 and self._is_long_rest(time.monotonic() - changed_s)
            store_problem = writer.survey(force=is_in_doubt, reread=is_length_unsure)
            if not self._rewrites.check_for_restart():
                yield Waiting(f"frame {t}", t)
                continue
            now_s = time.monotonic()
            overtaken_s = writer.overtaken_s(t, now_s)
            if store_problem:
                snapshot = Snapshot(problem=store_problem)
            else:
                snapshot = self._read(t, snapshot, now_s - changed_s, overtaken_s)
            reach = writer.files.length, writer.last_block
            previous_state = state
            state = reach, snapshot.stamps, bool(store_problem)
            if state != previous_state:
                changed_s = now_s
                self._timing.hear()
            rested_s = now_s - changed_s

            if store_problem:
                if writer.ended and rested_s >= self._timing.grace_s:
                    raise Lost.at(f"{self._place}: {store_problem}")
            elif snapshot.problem:
                if is_in_doubt and self._is_beyond_hope(rested_s, overtaken_s):
                    return snapshot
            elif self._is_complete(t, snapshot, rested_s, overtaken_s):
                self.read_s = time.monotonic() - now_s
                yield from self._take(t, snapshot, waited_s=now_s - began_s)
                return snapshot
            elif writer.ended or (not self._follows and t >= writer.files.length):
                return None

            if not writer.ended and self._seems_over(t, rested_s):
                writer.survey(force=True, reread=True)
                writer.ended = reach == (writer.files.length, writer.last_block)
                continue
            yield self.description
            yield from self._idle(_waiting_for(t, snapshot), min(rested_s / 5, LONGEST_IDLE_S))

    def _read(self, t: int, previous: Snapshot, rested_s: float, overtaken_s: float) -> Snapshot:
        """Where an open file would make the writer fail, files stay closed until it seems to be done with them."""
        files = self._writer.files
        if self._writer.blocks_writer and not self._writer.ended and overtaken_s < 0:
            unopened = files.look(t)
            has_rested = rested_s >= sharing.QUIET_S if files.one_plane_per_file else self._is_long_rest(rested_s)
            if self._last_taken and self._last_taken[1].stamps == unopened.stamps:  # they did so for the frame before
                has_rested = True
            if not has_rested or unopened.stamps != previous.stamps:
                return unopened
        return files.read(t, previous)

    def _is_long_rest(self, rested_s: float) -> bool:
        return rested_s >= LONG_REST_GRACES * self._timing.grace_s

    def _is_complete(self, t: int, snapshot: Snapshot, rested_s: float, overtaken_s: float) -> bool:
        """Apply the rules at the top of this file to a frame that was read without error."""
        if snapshot.pixels is None and t >= self._writer.available:
            return False
        if self._writer.ended:
            return True
        # Zeros that are no newer than the frame before may have been written in advance, and so may later files.
        is_newer = self._last_taken is not None and snapshot.modified_ns > self._last_taken[1].modified_ns
        is_placeholder = snapshot.blank and not is_newer and self._writer.has_first_length
        if (is_placeholder or self._blanks_ahead) and not self._has_data_after(t):
            if is_placeholder:
                return False
            overtaken_s = NOT_OVERTAKEN
        grace_s = self._timing.grace_s
        is_at_rest = not snapshot.blank_edge or rested_s >= grace_s or overtaken_s >= 0
        return (snapshot.whole and is_at_rest) or overtaken_s >= grace_s

    def _has_data_after(self, t: int) -> bool:
        for later in range(t + 1, self._writer.available):
            snapshot = self._writer.files.read(later, self._blanks_ahead.get(later, Snapshot()))
            if snapshot.blank:
                self._blanks_ahead[later] = replace(snapshot, pixels=None)
            elif snapshot.pixels is not None:
                return True
        return False

    def _is_beyond_hope(self, rested_s: float, overtaken_s: float) -> bool:
        """Whether to give up a frame that cannot be read."""
        has_writer_gone_on = self._writer.ended or overtaken_s >= self._timing.patience_s
        return has_writer_gone_on and rested_s >= self._timing.grace_s / 5

    def _take(self, t: int, snapshot: Snapshot, waited_s: float) -> Generator[Notice, None, None]:
        """Note a complete frame. Also look back at the one before, which by now would show if it was taken too soon."""
        self._writer.available = max(self._writer.available, t + 1)
        if waited_s > self._timing.poll_s / 2:
            self._recent_waits_s.append(waited_s)
        self._blanks_ahead.pop(t, None)
        if snapshot.pixels is None:
            return
        if self._follows:
            warning = self._rewrites.look_back(*self._last_taken) if self._last_taken else None
            if warning:
                yield warning
            self._rewrites.remember(t, snapshot)
        self._last_taken = t, snapshot

    def _seems_over(self, t: int, rested_s: float) -> bool:
        """Whether the acquisition seems to have ended before frame t."""
        timing = self._timing
        if not self._follows:
            return rested_s >= timing.grace_s
        if timing.idle or (rested_s >= timing.grace_s and self._has_signed_off()):
            return True
        # A writer that allocates in batches would grow the array by the time its next frame is due.
        is_full = self._writer.preallocated and t >= self._writer.files.length and timing.idle_timeout_s is None
        return is_full and rested_s >= timing.grace_s + 2 * statistics.median_high(self._recent_waits_s)

    def _has_signed_off(self) -> bool:
        """Whether the writer has closed the store, by the metadata of this image or of another."""
        with contextlib.suppress(NotYet, OSError):
            group_stamp = stamp(self._place / "zarr.json")
            if sharing.is_busy(group_stamp):
                return False
            is_group = self._place != self._image.array_place
            if is_group and group_stamp != self._group_stamp and find_image(self._place).closed:
                self._timing.signed_off.add(self._store)
            self._group_stamp = group_stamp
        return self._store in self._timing.signed_off

    def _idle(self, waiting: Waiting, seconds: float) -> Generator[Waiting, None, None]:
        """A full look costs milliseconds, so between frames only a few files are watched, until one changes."""
        files = [self._writer.files.metadata_file, *self._writer.files.sample_files(waiting.due)]
        until_s = time.monotonic() + seconds
        poll_s = 0 if self._writer.is_local else REMOTE_POLLS * self._timing.poll_s
        yield waiting
        with contextlib.suppress(OSError):
            # They are compared with how they stood before the last full look, so no change slips between the two.
            while time.monotonic() < until_s and not self._timing.idle:
                before = self._sample_stamps
                self._sample_stamps = [stamp(file) for file in files]
                if self._sample_stamps != before:
                    break
                yield waiting
                yield from pause(poll_s, waiting)
        yield from pause(poll_s, waiting)


def _waiting_for(t: int, snapshot: Snapshot) -> Waiting:
    if snapshot.problem:
        return Waiting(f"frame {t}: {snapshot.problem}", t)
    if snapshot.pixels is not None:
        return Waiting(f"the rest of frame {t}", t)
    return Waiting(f"frame {t}", t)
