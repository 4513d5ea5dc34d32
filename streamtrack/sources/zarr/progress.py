"""Keeps up with how far the writer of a zarr array has come.

The array's length is read off its files where it can be, because opening its metadata can make a writer fail.
"""

import math
import time
from collections import deque
from pathlib import Path

from streamtrack.sources import sharing
from streamtrack.sources.limits import require_countable
from streamtrack.sources.locations import Place
from streamtrack.sources.planes import Planes
from streamtrack.sources.polling import Backoff, Following
from streamtrack.sources.zarr.chunks import ArrayFiles
from streamtrack.sources.zarr.ome import NotYet

NOT_OVERTAKEN = -math.inf


class WriterProgress:
    """What has been seen of the writer of one array. `survey` brings it up to date."""

    def __init__(self, path: Place, planes: Planes, following: Following | None, planned_before: int | None) -> None:
        """`planned_before` is the number of frames that was planned when the array was last read, if it was."""
        self.files = ArrayFiles(path, planes)
        self.last_block = -1
        """The highest block that has been begun."""
        self.available = 0
        self.planned = planned_before
        self.ended = False
        """The acquisition is taken to have ended. A new block withdraws that."""
        self.preallocated = planned_before == self.files.length
        """The array got its full length before its frames were written."""
        self.is_local = isinstance(path, Path)
        self.blocks_writer = sharing.READERS_BLOCK_WRITERS and self.is_local
        """A file that is open here would make the writer fail."""
        self._path = path
        self._planes = planes
        self._follows = following is not None
        self._timing = following or Following()
        self._first_length = self.files.length
        self._blocks_ahead: deque[tuple[int, float]] = deque()
        """Each new last block that is still ahead of the reader, and when it was first seen."""
        self._backoff = Backoff(25, self._timing.poll_s)
        self._next_listing_s = 0.0

    @property
    def has_first_length(self) -> bool:
        """Whether the array is as long as when it was opened."""
        return self.files.length == self._first_length

    def overtaken_s(self, t: int, now_s: float) -> float:
        """Return for how long a file after those of frame t has existed, or `NOT_OVERTAKEN`. t must never fall."""
        block = t // self.files.frames_per_file
        while self._blocks_ahead and self._blocks_ahead[0][0] <= block:
            self._blocks_ahead.popleft()
        return now_s - self._blocks_ahead[0][1] if self._blocks_ahead else NOT_OVERTAKEN

    def survey(self, force: bool = False, reread: bool = False) -> str:
        """See how far the writer is. Returns why the store cannot be reached, or "".

        Without `force` this is done only now and then. With `reread` the metadata is opened in any case.
        """
        now_s = time.monotonic()
        is_listing_due = now_s >= self._next_listing_s
        if not (is_listing_due or force):
            return ""
        try:
            self._update_length(reread)
            knows_all_frames = self.available >= self.files.length
            if knows_all_frames and not is_listing_due and not self.files.may_have_grown:
                return ""
            block = self._find_last_block(now_s, is_listing_due, knows_all_frames)
        except (NotYet, OSError) as reason:
            return str(reason)
        if not self._follows:
            self._next_listing_s = max(self._next_listing_s, now_s + self._timing.grace_s)
        if block > self.last_block:
            self.last_block = block
            self.ended = False  # a writer that was only resting is back
            self._blocks_ahead.append((block, time.monotonic()))
        self._count_frames()
        return ""

    def _update_length(self, reread: bool) -> None:
        files_tell_length = self.is_local and self.files.frames_per_file == 1
        if reread or not (files_tell_length or self.blocks_writer):
            self.files = ArrayFiles(self._path, self._planes)
        else:
            self.files.check_metadata()
        self.files.grow_to(self.last_block)

    def _find_last_block(self, began_s: float, is_listing_due: bool, knows_all_frames: bool) -> int:
        """Listing takes longer as the store grows, so a few files are probed instead wherever that will do."""
        files = self.files
        if not self._follows and files.is_begun(files.length - 1):
            return files.probed_block(max(self.last_block, (files.length - 1) // files.frames_per_file))
        if self.is_local and not is_listing_due:
            block = files.probed_block(self.last_block)
            if block > self.last_block or knows_all_frames:
                return block
        block = files.listed_block(self.last_block)
        self._next_listing_s = began_s + self._backoff.pause_after(time.monotonic() - began_s)
        return block

    def _count_frames(self) -> None:
        files = self.files
        files.grow_to(self.last_block)
        begun = min(files.length, (self.last_block + 1) * files.frames_per_file)
        if not self._follows and not self.is_local:
            begun = files.length  # probing can miss frames after a long hole, so each is asked for
        require_countable(begun, self._path)
        self.preallocated = self.has_first_length and (self.preallocated or files.length > begun + 1)
        self.available = max(self.available, begun)
        self.planned = files.length if self.preallocated or not self._follows else None
