"""A folder of pictures as it stands, and how the files came that are there."""

import contextlib
import os
import time
from fnmatch import fnmatch
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.sources import tiff
from streamtrack.sources.names import TIME, plain
from streamtrack.sources.places import Stamp, folders_in, stamp
from streamtrack.sources.series import Series, arrange
from streamtrack.sources.source import Following

SUFFIXES = (*tiff.SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp")


def files_in(folder: Path, pattern: str, suffixes: tuple[str, ...]) -> set[str]:
    names = (name for name in os.listdir(folder) if name.lower().endswith(suffixes) and name[0] != ".")  # noqa: PTH208
    return {name for name in names if pattern == "*" or fnmatch(name, pattern)}


class Listing:
    """Shared by the folder's positions."""

    def __init__(
        self, folder: Path, pattern: str, following: Following | None, siblings: list["Listing"], nested: bool = False
    ) -> None:
        """`siblings` are the folders of the other positions. If `nested`, each time point has a folder."""
        self._siblings, self._nested = siblings, nested
        self._shifted: dict[str, tuple[Series, Series]] = {}
        siblings.append(self)
        self.folder, self._pattern, self._following = folder, pattern, following
        self.finished = following is None
        self.series: dict[str, Series] = {}
        self.warnings: list[str] = []
        self.disorder_s = 0.0
        """When a file last came after one of a later frame, as they do while a folder is copied."""
        self._seen: dict[str, tuple[Stamp, float]] = {}
        self._folder_stamp: Stamp = None
        self._listed_s, self._took_s, self._settled = 0.0, 0.0, False
        self.refresh()

    def refresh(self) -> None:
        """A share that goes away in the middle of it is waited for."""
        with contextlib.suppress(*[OSError] * (not self.finished)):
            self._list()

    def _list(self) -> None:
        """Listing takes longer as the folder grows, so it is done only if that changed, and ever more rarely."""
        following, now = self._following, time.monotonic()
        if self._settled or not (self.folder.is_dir() or self.finished):
            return
        if following and not following.idle:
            # A folder's own time is coarse, and on a share it can be stale.
            changed = self._folder_stamp != stamp(self.folder)
            if now - self._listed_s < (5 * self._took_s if changed else max(following.grace_s, 100 * self._took_s)):
                return
        self._folder_stamp = stamp(self.folder)
        names = files_in(self.folder, self._pattern, SUFFIXES)
        if self._nested:
            moments = (name for name in folders_in(self.folder) if TIME.search(plain(name)))
            names = {f"{own}/{name}" for own in moments for name in files_in(self.folder / own, "*", SUFFIXES)}
        if new := names - self._seen.keys():
            self._seen = {
                name: self._seen.get(name) or (stamp(self.folder / name) if following else None, now) for name in names
            }
            if following:
                following.hear()
        self._settled = self.finished = not following or following.idle
        if new or self.finished:
            self._arrange(names, new, now)
        self._listed_s, self._took_s = now, time.monotonic() - now

    def series_of(self, position: str) -> Series:
        """A position that starts late keeps its place among its siblings."""
        own = self.series.get(position) or Series({}, {}, False)
        if own.first is None or len(self._siblings) < 2:
            return own
        if self._shifted.get(position, [None])[0] is not own:
            firsts = (one.first for other in self._siblings for one in other.series.values() if one.first is not None)
            self._shifted[position] = own, own.later(own.first - min(firsts))
        return self._shifted[position][1]

    def rested_s(self, name: str) -> float:
        """For how long a file has not changed. Its own time cannot tell, since a copy keeps that of the original."""
        now, current = time.monotonic(), None
        with contextlib.suppress(OSError):
            current = stamp(self.folder / name)
        if self._following and self._seen[name][0] != current:
            self._seen[name] = current, now
            self._following.hear()
        return now - self._seen[name][1]

    def _arrange(self, names: set[str], new: set[str], now: float) -> None:
        before = self.series
        try:
            self.series, self.warnings = arrange(self.folder, names, self.finished)
        except StreamtrackError:
            if self.finished or len(names) > 20:  # the first few files may not show their pattern yet
                raise
            return
        for position in self.series.keys() & before.keys():
            fresh = [[file in new for file in own.values()] for own in self.series[position].files.values()]
            last_old = max((k for k, own in enumerate(fresh) if not all(own)), default=0)
            if any(map(any, fresh[:last_old])):
                self.disorder_s = now
