"""One position of a folder of pictures, finished or still being filled."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.folder.assembly import Assembly, NamedAxes
from streamtrack.sources.folder.listing import Listing
from streamtrack.sources.folder.pictures import read_picture
from streamtrack.sources.folder.rewrites import RewriteCheck
from streamtrack.sources.folder.series import Files, Series
from streamtrack.sources.limits import require_countable
from streamtrack.sources.locations import Stamp, stamp
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import (
    Archived,
    Description,
    Item,
    Notice,
    Past,
    ReadFrame,
    Reading,
    Unreadable,
    Waiting,
)
from streamtrack.sources.retrying import Lost, cannot_read_yet, retried

Result = TypeVar("Result")


@dataclass(frozen=True)
class FolderSource:
    """One position of a folder. Time runs across the files, and so do channels and z planes if the names say so."""

    listing: Listing
    position: str
    choice: Choice
    following: Following | None
    last_picture: dict[tuple[Path, Stamp], tuple[Stack, Array]] = field(default_factory=dict)
    """The file that was read last. The sources of a position's channels share it, as it may hold them all."""

    def read(self, start: int, past: Past) -> Reading:
        """Yield the frames from `start` on."""
        try:
            yield from _FolderReader(self, past).read(start)
        finally:
            self.last_picture.clear()

    def picture(self, name: str) -> tuple[Stack, Array]:
        """Read a file of the folder, unless it is the last one that was read and has not changed."""
        file = self.listing.folder / name
        key = file, stamp(file)
        picture = self.last_picture.get(key)
        if picture is None:
            self.last_picture.clear()
            picture = self.last_picture[key] = read_picture(file)
        return picture


class _FolderReader:
    """One pass over a position's frames."""

    def __init__(self, source: FolderSource, past: Past) -> None:
        self._source = source
        self._listing = source.listing
        self._choice = source.choice
        self._timing = source.following or Following()
        self._kind = "labels" if source.choice.kind == "labels" else "images"
        self._past_files = {t: files[self._kind] for t, files in past.files.items() if self._kind in files}
        if past.files or past.times_s or past.frames:
            self._listing.recall(source.position, self._past_files, past.times_s, past.frames)
        self._description = Description()
        self._named = NamedAxes([], [])
        self._assembly: Assembly | None = None
        """None until a file has been read, and again when another channel appears or a frame cannot be read."""
        self._surveyed: Series | None = None
        self._rewrites = RewriteCheck(self._listing, self._timing.grace_s)
        self._given_up: list[int] = []
        """The frames that lacked a file when their turn came."""
        self._reported_late: set[str] = set()

    def read(self, start: int) -> Reading:
        yield from self._wait_for_numbering()
        self._named = NamedAxes([], self._series.planes())
        t = start
        while (yield from self._wait_for(t)):
            yield from self._warn_of_latecomers()
            files = self._series.files.get(t, {})
            if self._is_archived(t):
                yield Archived(t)
            elif files and self._assembly is None:
                yield from self._choose_planes(t, files)
                if self._assembly and not self._has_wanted(files):
                    continue  # only now is it known which files to wait for
                yield from self._take(t, files)
            else:
                yield from self._take(t, files)
            t += 1
        yield from self._warn_of_latecomers()

    @property
    def _series(self) -> Series:
        return self._listing.series_of(self._source.position)

    def _has_wanted(self, files: Files) -> bool:
        """Whether a frame has all the files that are to be read. Until the planes are chosen, that is all of them."""
        every_file = itertools.product(self._named.channels, self._named.planes)
        return all(key in files for key in (self._assembly.wanted if self._assembly else every_file))

    def _has_gone(self, t: int) -> bool:
        """Whether frame t is in the run already, and a file of it is no longer in the folder."""
        stored = set(self._past_files.get(t, ())) & set(self._series.files.get(t, {}).values())
        return not stored <= self._listing.present

    def _is_archived(self, t: int) -> bool:
        """Files are archived oldest first. If only earlier ones are there, the acquisition may have begun again."""
        if not self._has_gone(t):
            return False
        files = self._series.files
        later = itertools.takewhile(lambda frame: frame > t, reversed(files))
        return any(not self._listing.present.isdisjoint(files[frame].values()) for frame in later)

    def _wait_for_numbering(self) -> Generator[Waiting, None, None]:
        """Names cannot be numbered before a few are there, least of all while they come in any order."""
        listing = self._listing
        first_frames = None
        changed_s = time.monotonic()
        while not listing.finished:
            series = self._series
            now_s = time.monotonic()
            before = first_frames
            first_frames = list(itertools.islice(series.files.items(), 3))
            if first_frames != before:
                changed_s = now_s
            is_calm = now_s - max(changed_s, listing.disorder_s) >= self._timing.patience_s
            if (series.counted and not listing.disorder_s) or (len(first_frames) == 3 and is_calm):
                return
            yield Waiting("enough files to see how they are numbered")
            listing.refresh()

    def _wait_for(self, t: int) -> Generator[Item, None, bool]:
        """Wait until frame t's files are there and at rest, or are given up. Returns False if there are no more."""
        listing = self._listing
        overtaken_at_s = None
        checked_s = time.monotonic()
        while True:
            now_s = time.monotonic()
            is_finished = listing.finished  # asked first, since another position's thread may refresh the listing
            self._survey(is_finished)
            yield self._description
            if overtaken_at_s is None and self._description.available > t + 1:
                overtaken_at_s = now_s
            is_settled = is_finished or self._is_settled(t, overtaken_at_s)
            if is_settled or now_s - checked_s >= self._timing.grace_s:
                checked_s = now_s
                if self._rewrites.check_for_restart() and is_settled:
                    break
            yield Waiting(f"the rest of frame {t}" if t in self._series.files else f"frame {t}", t)
            listing.refresh()
        if listing.lost:
            raise Lost.at(listing.folder)
        return t < self._series.length

    def _survey(self, is_finished: bool) -> None:
        """Take note of what the listing has gained."""
        series = self._series
        if series.early:
            raise StreamtrackError(
                f"The source has changed: {series.early[0]} has come into {self._listing.folder}, and belongs before "
                f"the first frame that was tracked. Once all files are there, choose a new folder with {option('-o')}."
            )
        if series is not self._surveyed and series.channels() != self._named.channels:  # one may start late
            self._named = replace(self._named, channels=series.channels())
            self._assembly = None
        self._surveyed = series
        require_countable(series.length, self._listing.folder)
        planned = series.length if is_finished else None
        self._description = replace(self._description, available=series.length, planned=planned)

    def _is_settled(self, t: int, overtaken_at_s: float | None) -> bool:
        """Whether to stop waiting for frame t. `overtaken_at_s` is when a later frame was first seen."""
        if self._has_gone(t):
            return self._is_archived(t)
        listing = self._listing
        now_s = time.monotonic()
        patience_s = self._timing.patience_s
        files = self._series.files.get(t, {})
        # Until a file has been read and the channel picked, any file will do.
        is_whole = self._has_wanted(files) if self._assembly else bool(files)
        if not is_whole:
            return overtaken_at_s is not None and now_s - max(overtaken_at_s, listing.disorder_s) >= patience_s
        rested_s = min(map(listing.rested_s, files.values()))
        if self._series.follows_a_pause(t):
            return min(rested_s, now_s - listing.disorder_s) >= patience_s
        return rested_s >= self._timing.grace_s

    def _choose_planes(self, t: int, files: Files) -> Reading:
        """Learn from a file of frame t what the folder holds, and which of it to read."""
        folder = self._listing.folder
        picture = yield from self._patiently(partial(self._usual_picture, t, files), t, files)
        if isinstance(picture, Unreadable):
            yield picture
            return
        stack = self._named.whole_stack(picture, folder, self._description.available, self._choice)
        yield replace(self._description, stack=stack)
        self._assembly = Assembly.choose(stack, self._named, self._choice)
        layout = self._assembly.planes.layout
        if "c" in self._named.labels:  # its number would change if another channel came
            self._choice = replace(self._choice, channel=self._named.channels[layout.tracked])
        self._description = replace(self._description, layout=layout, stack=stack)
        yield self._description

    def _usual_picture(self, t: int, files: Files) -> Stack:
        """Describe a file of frame t or, if that is a stray with other axes, one of two like frames near it."""
        stack, _ = read_picture(self._listing.folder / min(files.values()), described=True)
        series = self._series
        nearby = [series.files[near] for near in (t + 1, t + 2, t - 1, t - 2) if near in series.files]
        others = []
        for nearby_files in nearby[:2]:
            with contextlib.suppress(Exception):  # each codec has errors of its own
                other, _ = read_picture(self._listing.folder / min(nearby_files.values()), described=True)
                if len(other.shape) == len(stack.shape):
                    return stack
                others.append(other)
        return others[0] if len(others) == 2 and others[0].shape == others[1].shape else stack

    def _take(self, t: int, files: Files) -> Reading:
        """Yield frame t if it has its files."""
        if not self._has_wanted(files):
            self._given_up.append(t)
            return
        if self._assembly is None:
            return
        result = yield from self._patiently(partial(self._read, t, files, self._assembly), t, files)
        if isinstance(result, ReadFrame):
            self._listing.mark_tracked(self._source.position, t, files.values())
            layout = replace(self._assembly.planes.layout, shape=np.asarray(result.frame.image).shape)
            if layout != self._description.layout:  # a picture of another size
                self._description = replace(self._description, layout=layout)
                yield self._description
        else:
            self._assembly = None  # the frame that it was chosen by may have been the stray one
        yield result

    def _patiently(
        self, read: Callable[[], Result], t: int, files: Files
    ) -> Generator[Waiting, None, Result | Unreadable]:
        """A copy can stall, so an unreadable file is given until a later frame is there and it has long been still."""
        listing = self._listing
        name = files[self._assembly.wanted[0]] if self._assembly else min(files.values())
        waiting = cannot_read_yet(t)
        while True:
            # What permits giving up is judged before the read, never after it.
            is_last_try = listing.finished or self._is_left_behind(t, files)
            try:
                result = yield from retried(read, waiting, listing.folder / name, listing.is_empty)
                if is_last_try or not isinstance(result, Unreadable):
                    return result
                waiting = cannot_read_yet(t)
            except Lost:
                if listing.finished:
                    raise
                waiting = Waiting(f"{listing.folder.name}, which has gone", t)
            listing.refresh()

    def _is_left_behind(self, t: int, files: Files) -> bool:
        rested_s = min(map(self._listing.rested_s, files.values()))
        return rested_s >= self._timing.patience_s and self._series.length > t + 1

    def _read(self, t: int, files: Files, assembly: Assembly) -> ReadFrame:
        began_s = time.monotonic()
        names = [files[key] for key in assembly.wanted]
        stamp_before = stamp(self._listing.folder / names[0])
        stacks, pictures = zip(*map(self._source.picture, names), strict=True)
        image = assembly.image(list(pictures))
        series = self._series
        time_s = stacks[0].times_s.get(0, series.times_s.get(t))
        self._rewrites.remember(t, names[0], stamp_before, pictures[0])
        return ReadFrame(
            Frame(t, image, time_s=time_s, stage_um=stacks[0].stage_um),
            read_s=time.monotonic() - began_s,
            files={self._kind: sorted(files.values())},
            timed_by_name=series.by_time,
        )

    def _warn_of_latecomers(self) -> Iterator[Notice]:
        """Warn of files that came too late to be tracked."""
        series = self._series
        remedy = "To have it, track into a new folder."
        for t in self._given_up[-100:]:
            if self._has_wanted(series.files.get(t, {})):
                self._given_up.remove(t)
                yield Notice(f"Frame {t} came after it was given up. {remedy}")
        for name in series.late:
            if name not in self._reported_late:
                self._reported_late.add(name)
                yield Notice(f"{name} came after a later file had been tracked. {remedy}")
