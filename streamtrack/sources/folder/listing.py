"""A folder of pictures as it stands, and how the files came that are there."""

import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.anchoring import anchored, matched_in_order
from streamtrack.sources.folder.names import likeness, names_a_time
from streamtrack.sources.folder.series import Series, arrange
from streamtrack.sources.locations import Stamp, folders_in, stamp
from streamtrack.sources.movies import npy, tiff
from streamtrack.sources.polling import Backoff, Following

SUFFIXES = (*tiff.SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp")
MOST_FILES_WITHOUT_PATTERN = 20
"""The first few files of a growing folder may not show yet how they are named."""


def files_in(folder: Path, pattern: str, suffixes: tuple[str, ...]) -> set[str]:
    """Return the names that fit the pattern and have one of these suffixes, without hidden files."""
    names = (name for name in os.listdir(folder) if name.lower().endswith(suffixes) and name[0] != ".")  # noqa: PTH208
    return {name for name in names if pattern == "*" or fnmatch(name, pattern)}


def frames_in(folder: Path, pattern: str = "*") -> set[str]:
    """Return the names of a folder's pictures or, if it has none, of its NumPy files."""
    names = files_in(folder, pattern, (*SUFFIXES, npy.SUFFIX))
    return {name for name in names if not name.lower().endswith(npy.SUFFIX)} or names


class _LastChange(NamedTuple):
    stamp: Stamp
    noticed_s: float


class _Placed(NamedTuple):
    by_name: Series
    """A position's frames as the names alone give them."""
    final: Series
    """As `Listing.series_of` gives them."""


class Listing:
    """The files of one folder, sorted into positions and frames. The folder's positions share it, from any thread.

    A frame keeps its place after its files have been moved away, so archiving them changes no number.
    """

    def __init__(
        self, folder: Path, pattern: str, following: Following | None, siblings: list["Listing"], nested: bool = False
    ) -> None:
        """`siblings` are the folders of the other positions, which this joins. If `nested`, each time has a folder."""
        self.folder = folder
        self.lost = False
        """The folder was out of reach when waiting for it ended."""
        self.present: set[str] = set()
        self.series: dict[str, Series] = {}
        """By position, as the names alone give them."""
        self.warnings: list[str] = []
        self.disorder_s = 0.0
        """When a file last came after one of a later frame, as they do while a folder is copied."""
        self._lock = threading.RLock()
        self._finished = following is None
        self._pattern = pattern
        self._following = following
        self._nested = nested
        self._siblings = siblings
        siblings.append(self)
        self._tracked: dict[str, dict[str, int]] = defaultdict(dict)
        """For each position, the frame of each file that has been tracked."""
        self._stored_times_s: dict[str, Mapping[int, float]] = defaultdict(dict)
        self._tracked_likenesses: set[str] = set()
        self._moved_away: set[str] = set()
        self._placed: dict[str, _Placed] = {}
        self._changes: dict[str, _LastChange] = {}
        self._file_times_s: dict[str, float] = {}
        self._folder_stamp: Stamp = None
        self._folder_identity: tuple[int, int] | None = None
        self._backoff_if_changed = Backoff(5)
        # A folder's own time is coarse, and on a share it can be stale, so it is listed now and then in any case.
        self._backoff_if_unchanged = Backoff(100, (following or Following()).grace_s)
        self._due_if_changed_s = 0.0
        self._due_if_unchanged_s = 0.0
        if following:
            self.refresh()
        else:
            self._take_in(self._names())

    @property
    def finished(self) -> bool:
        """Whether the listing is final."""
        with self._lock:
            return self._finished

    def refresh(self) -> None:
        """Look for new files. A folder that is out of reach is waited for, until following ends."""
        with self._lock:
            if self._following and not self._finished:
                self._refresh(self._following)

    def is_empty(self) -> bool:
        """Whether the folder holds no picture now, or is out of reach."""
        try:
            return not self._names()
        except OSError:
            return True

    def series_of(self, position: str) -> Series:
        """Return a position's frames, numbered so that those which have been tracked keep their numbers."""
        with self._lock:
            by_name = self.series.get(position) or Series({}, {}, counted=False)
            placed = self._placed.get(position)
            if placed is None or placed.by_name is not by_name:
                in_step = self._in_step_with_siblings(by_name)
                final = anchored(in_step, self._tracked[position], self._stored_times_s[position])
                placed = self._placed[position] = _Placed(by_name, final)
            return placed.final

    def mark_tracked(self, position: str, frame: int, names: Iterable[str]) -> None:
        """Note that these files are that frame from now on."""
        with self._lock:
            for name in names:
                self._tracked[position][name] = frame
                self._tracked_likenesses.add(likeness(name))

    def recall(
        self, position: str, files: Mapping[int, Sequence[str]], times_s: Mapping[int, float], frames: Sequence[int]
    ) -> None:
        """Take over the `frames` that a run already holds, with those files and timestamps that it has of them."""
        with self._lock:
            unnamed_frames = [frame for frame in frames if frame not in files]
            newest = files[max(files)] if files else ()
            if not set(map(likeness, newest)) & set(map(likeness, self.present)):
                files = {}  # all have been renamed, or this is another movie: the pixels will tell
            for frame, names in files.items():
                self.mark_tracked(position, frame, names)
            self._moved_away |= self._tracked[position].keys() - self.present
            self._take_in(self.present)

            # A run need not have the names of its files. Their times then say which frames they are.
            self._stored_times_s[position] = times_s
            by_name = self.series.get(position)
            if by_name and by_name.by_time:
                frame_at = {time_s: frame for frame, time_s in times_s.items() if frame not in files}
                for t, time_s in by_name.times_s.items():
                    if time_s in frame_at and t in by_name.files:
                        self.mark_tracked(position, frame_at[time_s], by_name.files[t].values())
            if by_name:
                for frame, matched in matched_in_order(by_name, unnamed_frames, self._tracked[position]).items():
                    self.mark_tracked(position, frame, matched.values())
            self._placed.pop(position, None)

    def rested_s(self, name: str) -> float:
        """Return for how long a file has not changed. Its own time cannot tell, since a copy keeps the original's."""
        with self._lock:
            now_s = time.monotonic()
            current = self._stamp_of(name)
            if name not in self._changes or self._changes[name].stamp != current:
                self._changes[name] = _LastChange(current, now_s)
                if self._following:
                    self._following.hear()
            return now_s - self._changes[name].noticed_s

    def _refresh(self, following: Following) -> None:
        began_s = time.monotonic()
        is_last_look = following.idle
        try:
            folder_stamp = stamp(self.folder)
            due_s = self._due_if_unchanged_s if folder_stamp == self._folder_stamp else self._due_if_changed_s
            if began_s < due_s and not is_last_look:
                return
            self._folder_stamp = folder_stamp
            names = self._names()
            self._require_same_folder(names)
        except OSError:
            self._finished = self.lost = is_last_look
            return
        if names - self.present:
            following.hear()
        self._finished = following.idle
        self._take_in(names)
        took_s = time.monotonic() - began_s
        self._due_if_changed_s = began_s + self._backoff_if_changed.pause_after(took_s)
        self._due_if_unchanged_s = began_s + self._backoff_if_unchanged.pause_after(took_s)

    def _in_step_with_siblings(self, series: Series) -> Series:
        """A position that starts late begins with missing frames."""
        if series.first is None or len(self._siblings) == 1:
            return series
        firsts = [other.first for sibling in self._siblings for other in sibling.series.values()]
        return series.later(series.first - min(first for first in firsts if first is not None))

    def _names(self) -> set[str]:
        if not self._nested:
            return frames_in(self.folder, self._pattern)
        moments = filter(names_a_time, folders_in(self.folder))
        return {f"{moment}/{name}" for moment in moments for name in frames_in(self.folder / moment)}

    def _require_same_folder(self, names: set[str]) -> None:
        """A disk that is unmounted leaves an empty folder behind, which is not the folder that held the frames."""
        status = self.folder.stat()
        identity = status.st_dev, status.st_ino
        if names:
            self._folder_identity = identity
        elif self._folder_identity not in (None, identity):
            raise FileNotFoundError(self.folder)

    def _take_in(self, present: set[str]) -> None:
        now_s = time.monotonic()
        # Other files that vanish, such as a writer's temporary ones, were never frames.
        self._moved_away |= {name for name in self.present - present if likeness(name) in self._tracked_likenesses}
        self.present = present
        names = present | self._moved_away
        has_following_ended = self._finished and self._following
        if names == self._changes.keys() and not has_following_ended:
            return
        new = names - self._changes.keys()
        self._changes = {name: change for name, change in self._changes.items() if name in names}
        for name in new:
            self._changes[name] = _LastChange(self._stamp_of(name) if self._following else None, now_s)
        self._arrange(names, new & present, now_s)

    def _stamp_of(self, name: str) -> Stamp:
        with contextlib.suppress(OSError):
            return stamp(self.folder / name)
        return None

    def _modified_s(self, name: str) -> float | None:
        """Return when a file was written. That is asked once, and remembered after the file has been moved away."""
        if name not in self._file_times_s and (current := self._stamp_of(name)):
            self._file_times_s[name] = current.modified_ns / 1e9
        return self._file_times_s.get(name)

    def _arrange(self, names: set[str], new: set[str], now_s: float) -> None:
        """Sort the names into `series`. `new` are the files that have just come."""
        known_positions = self.series.keys()
        try:
            self.series, self.warnings = arrange(self.folder, names, self._finished, self._modified_s)
        except StreamtrackError:
            if self._finished or len(names) > MOST_FILES_WITHOUT_PATTERN:
                raise
            return
        if any(_came_out_of_order(self.series[position], new) for position in self.series.keys() & known_positions):
            self.disorder_s = now_s


def _came_out_of_order(series: Series, new: set[str]) -> bool:
    """Whether a new file belongs to an earlier frame than some file that was there before."""
    has_new_file_before = False
    for files in series.files.values():
        if has_new_file_before and not new.issuperset(files.values()):
            return True
        has_new_file_before = has_new_file_before or not new.isdisjoint(files.values())
    return False
