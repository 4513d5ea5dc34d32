"""A folder of pictures as it stands, and how the files came that are there."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.anchoring import anchored
from streamtrack.sources.folder.names import TIME, likeness, plain
from streamtrack.sources.folder.series import Series, arrange
from streamtrack.sources.locations import Stamp, folders_in, stamp
from streamtrack.sources.movies import tiff
from streamtrack.sources.protocol import Following

SUFFIXES = (*tiff.SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp")


def files_in(folder: Path, pattern: str, suffixes: tuple[str, ...]) -> set[str]:
    """The names that fit the pattern and have one of these suffixes, without hidden files."""
    names = (name for name in os.listdir(folder) if name.lower().endswith(suffixes) and name[0] != ".")  # noqa: PTH208
    return {name for name in names if pattern == "*" or fnmatch(name, pattern)}


class Listing:
    """The files of one folder, sorted into positions and frames. The folder's positions share it.

    A frame keeps its place after its files have been moved away, so archiving them changes no number.
    """

    def __init__(
        self, folder: Path, pattern: str, following: Following | None, siblings: list["Listing"], nested: bool = False
    ) -> None:
        """`siblings` are the folders of the other positions. If `nested`, each time point has a folder."""
        self.folder = folder
        self.finished = following is None
        self.lost = False
        """The folder was out of reach when waiting for it ended."""
        self.present: set[str] = set()
        self.series: dict[str, Series] = {}
        self.warnings: list[str] = []
        self.disorder_s = 0.0
        """When a file last came after one of a later frame, as they do while a folder is copied."""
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
        self._placed: dict[str, tuple[Series, Series]] = {}
        """For each position, its series as the names alone give it, and as `series_of` does."""
        self._seen: dict[str, tuple[Stamp, float]] = {}
        self._folder_stamp: Stamp = None
        self._folder_identity: tuple[int, int] | None = None
        self._listed_s = 0.0
        self._took_s = 0.0
        if following:
            self.refresh()
        else:
            self._take_in(self._names())

    def refresh(self) -> None:
        """Look for new files. A folder that is out of reach is waited for, until following ends."""
        following = self._following
        if self.finished or not following:
            return
        began_s = time.monotonic()
        is_last_look = following.idle
        try:
            if not is_last_look and not self._is_due(following):
                return
            self._folder_stamp = stamp(self.folder)
            names = self._names()
            self._require_same_folder(names)
        except OSError:
            self.finished = self.lost = is_last_look
            return
        if names - self.present:
            following.hear()
        self.finished = following.idle
        self._take_in(names)
        self._listed_s = began_s
        self._took_s = time.monotonic() - began_s

    def is_empty(self) -> bool:
        """Whether the folder holds no picture now, or is out of reach."""
        try:
            return not self._names()
        except OSError:
            return True

    def series_of(self, position: str) -> Series:
        """A position's frames. One that starts late keeps its place among its siblings."""
        named = self.series.get(position) or Series({}, {}, False)
        if position not in self._placed or self._placed[position][0] is not named:
            series = named
            if named.first is not None and len(self._siblings) > 1:
                every = (one for sibling in self._siblings for one in sibling.series.values())
                series = named.later(named.first - min(one.first for one in every if one.first is not None))
            self._placed[position] = named, anchored(series, self._tracked[position], self._stored_times_s[position])
        return self._placed[position][1]

    def mark_tracked(self, position: str, frame: int, names: Iterable[str]) -> None:
        """From now on these files are that frame."""
        for name in names:
            self._tracked[position][name] = frame
            self._tracked_likenesses.add(likeness(name))

    def recall(self, position: str, files: Mapping[int, Sequence[str]], times_s: Mapping[int, float]) -> None:
        """Take over the frames that a run already holds, with their files and timestamps."""
        newest = files[max(files)] if files else ()
        if not set(map(likeness, newest)) & set(map(likeness, self.present)):
            files = {}  # all have been renamed, or this is another movie: the pixels will tell
        for frame, names in files.items():
            self.mark_tracked(position, frame, names)
        self._moved_away |= self._tracked[position].keys() - self.present
        self._take_in(self.present)

        # A run need not have the names of its files. Their times then say which frames they are.
        self._stored_times_s[position] = times_s
        named = self.series.get(position)
        if named and named.by_time:
            frame_at = {time_s: frame for frame, time_s in times_s.items() if frame not in files}
            for t, time_s in named.times_s.items():
                if time_s in frame_at and t in named.files:
                    self.mark_tracked(position, frame_at[time_s], named.files[t].values())
        self._placed.pop(position, None)

    def rested_s(self, name: str) -> float:
        """For how long a file has not changed. Its own time cannot tell, since a copy keeps that of the original."""
        now = time.monotonic()
        current = None
        with contextlib.suppress(OSError):
            current = stamp(self.folder / name)
        if name not in self._seen or self._seen[name][0] != current:
            self._seen[name] = current, now
            if self._following:
                self._following.hear()
        return now - self._seen[name][1]

    def _is_due(self, following: Following) -> bool:
        """Listing takes longer as the folder grows, so it is done only if that changed, and ever more rarely."""
        waited_s = time.monotonic() - self._listed_s
        if self._folder_stamp != stamp(self.folder):
            return waited_s >= 5 * self._took_s
        # A folder's own time is coarse, and on a share it can be stale.
        return waited_s >= max(following.grace_s, 100 * self._took_s)

    def _names(self) -> set[str]:
        if not self._nested:
            return files_in(self.folder, self._pattern, SUFFIXES)
        moments = (name for name in folders_in(self.folder) if TIME.search(plain(name)))
        return {f"{moment}/{name}" for moment in moments for name in files_in(self.folder / moment, "*", SUFFIXES)}

    def _require_same_folder(self, names: set[str]) -> None:
        """A disk that is unmounted leaves an empty folder behind, which is not the folder that held the frames."""
        status = self.folder.stat()
        identity = status.st_dev, status.st_ino
        if names:
            self._folder_identity = identity
        elif self._folder_identity not in (None, identity):
            raise FileNotFoundError(self.folder)

    def _take_in(self, present: set[str]) -> None:
        now = time.monotonic()
        # Other files that vanish, such as a writer's temporary ones, were never frames.
        self._moved_away |= {name for name in self.present - present if likeness(name) in self._tracked_likenesses}
        self.present = present
        names = present | self._moved_away
        if names == self._seen.keys() and not (self.finished and self._following):
            return
        new = names - self._seen.keys()
        self._seen = {name: self._seen.get(name) or (self._first_stamp(name), now) for name in names}
        self._arrange(names, new & present, now)

    def _first_stamp(self, name: str) -> Stamp:
        with contextlib.suppress(OSError):
            return stamp(self.folder / name) if self._following else None
        return None

    def _arrange(self, names: set[str], new: set[str], now: float) -> None:
        before = self.series
        try:
            self.series, self.warnings = arrange(self.folder, names, self.finished)
        except StreamtrackError:
            if self.finished or len(names) > 20:  # the first few files may not show their pattern yet
                raise
            return
        for position in self.series.keys() & before.keys():
            fresh = [[file in new for file in files.values()] for files in self.series[position].files.values()]
            last_old = max((k for k, are_new in enumerate(fresh) if not all(are_new)), default=0)
            if any(map(any, fresh[:last_old])):
                self.disorder_s = now
