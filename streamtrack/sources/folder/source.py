"""One position of a folder of pictures, finished or still being filled."""

import itertools
import re
import time
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import imagecodecs
import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Planes, Stack, choose_planes
from streamtrack.sources.folder.listing import Listing
from streamtrack.sources.folder.restart import PixelSample, restarted
from streamtrack.sources.folder.series import Series
from streamtrack.sources.limits import require_countable
from streamtrack.sources.locations import Stamp, stamp
from streamtrack.sources.movies import tiff
from streamtrack.sources.movies.source import Lost, retried
from streamtrack.sources.protocol import RETRY_GRACES, Following, Frames, Past, Watch
from streamtrack.sources.sharing import read_shared

Waiting = Generator[None, None, None]
Files = dict[tuple[str, str], str]
"""The names of one frame's files, by channel and plane."""


def read_picture(file: Path, described: bool = False) -> tuple[Stack, Array]:
    if file.suffix.lower() in tiff.SUFFIXES:
        return tiff.read_time_point(file, described)
    content = read_shared(file)
    if content.startswith(b"\xff\xd8") and b"\xff\xd9" not in content[-4096:]:
        raise ValueError("the JPEG is cut short")  # its decoder would fill in grey
    kind = file.suffix.lower()[1:].replace("jpg", "jpeg")
    pixels = _decode_bmp(content) if kind == "bmp" else imagecodecs.imread(content, [kind])
    return Stack(str(file), pixels.shape, str(pixels.dtype), "yxs"[: pixels.ndim]), pixels


def _decode_bmp(content: bytes) -> Array:
    """imagecodecs believes the header, and crashes the process on a file that holds less."""
    if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("the BMP is cut short or damaged")
    return pixels[..., 2::-1] if pixels.ndim == 3 else pixels


@dataclass
class Witness:
    """A tracked file that is kept an eye on, since an acquisition that starts again would overwrite it."""

    frame: int
    name: str
    stamp: Stamp
    sample: PixelSample


@dataclass
class FolderSource:
    """Time runs across the files. So do channels and z planes, if the names say so."""

    listing: Listing
    position: str
    choice: Choice
    following: Following | None
    recent: dict[tuple[Path, Stamp], tuple[Stack, Array]] = field(default_factory=dict)
    """The file that was read last. The sources of a position's channels share it, as it may hold them all."""

    def __post_init__(self) -> None:
        self._timing = self.following or Following()
        self._planes: Planes | None = None
        self._along: tuple[list[str], list[str]] = [], []
        self._surveyed: Series | None = None
        self._wanted: list[tuple[str, str]] = []
        self._kind = "labels" if self.choice.kind == "labels" else "images"
        self._past_files: dict[int, list[str]] = {}
        self._witnesses: list[Witness] = []
        """The first frame that was read, and the newest."""
        self._reported_late: set[str] = set()

    @property
    def _series(self) -> Series:
        return self.listing.series_of(self.position)

    def frames(self, start: int, watch: Watch) -> Frames:
        try:
            yield from self._frames(start, watch)
        finally:
            self.recent.clear()

    def _frames(self, start: int, watch: Watch) -> Frames:
        self._recall(watch.past)
        yield from self._wait_for_numbering(watch)
        self._planes = self._surveyed = None
        self._along = [], self._series.along(1)
        self._choice = self.choice
        self._witnesses = []
        passed: list[int] = []
        t = start
        while (yield from self._wait_for(t, watch)):
            self._report_latecomers(passed, watch)
            files = self._series.files.get(t, {})
            if self._is_archived(t):
                watch.archived.add(t)
                t += 1
                continue
            if files and (self._planes is None or self._has_wanted(files)):
                choosing = self._planes is None
                frame = yield from self._read_patiently(t, files, watch)
                if choosing and self._planes and not self._has_wanted(files):
                    continue  # only now is it known which files to wait for
                if frame:
                    self.listing.mark_tracked(self.position, t, files.values())
                    watch.files = {self._kind: sorted(files.values())}
                    watch.timed_by_name = self._series.by_time
                    yield frame
            if not self._has_wanted(files):
                passed.append(t)
            t += 1
        self._report_latecomers(passed, watch)

    def _recall(self, past: Past) -> None:
        self._past_files = {t: files[self._kind] for t, files in past.files.items() if self._kind in files}
        if past.files or past.times_s:
            self.listing.recall(self.position, self._past_files, past.times_s)

    def _has_wanted(self, files: Files) -> bool:
        return all(key in files for key in self._wanted)

    def _has_gone(self, t: int) -> bool:
        """Whether frame t is in the run already, and a file of it is no longer in the folder."""
        stored = set(self._past_files.get(t, ())) & set(self._series.files.get(t, {}).values())
        return not stored <= self.listing.present

    def _is_archived(self, t: int) -> bool:
        """Files are archived oldest first. If only earlier ones are there, the acquisition may have begun again."""
        if not self._has_gone(t):
            return False
        files = self._series.files
        later = itertools.takewhile(lambda frame: frame > t, reversed(files))
        return any(not self.listing.present.isdisjoint(files[frame].values()) for frame in later)

    def _wait_for_numbering(self, watch: Watch) -> Waiting:
        """Names cannot be numbered before a few are there, least of all while they come in any order."""
        first, since = None, time.monotonic()
        while not self.listing.finished:
            series, now = self._series, time.monotonic()
            if first != (first := [(t, sorted(own.values())) for t, own in series.files.items()][:3]):
                since = now
            calm = now - max(since, self.listing.disorder_s) >= RETRY_GRACES * self._timing.grace_s
            if (series.counted and not self.listing.disorder_s) or (len(first) == 3 and calm):
                return
            watch.waiting_for = "enough files to see how they are numbered"
            yield None
            self.listing.refresh()

    def _wait_for(self, t: int, watch: Watch) -> Generator[None, None, bool]:
        """Until frame t's files are there and at rest, or are given up. False if there are no more frames."""
        listing = self.listing
        watch.due = t
        overtaken_s = None
        checked_s = time.monotonic()
        while True:
            now = time.monotonic()
            self._survey(watch)
            if overtaken_s is None and watch.available > t + 1:
                overtaken_s = now
            is_settled = listing.finished or self._is_settled(t, overtaken_s)
            if is_settled or now - checked_s >= self._timing.grace_s:
                checked_s = now
                if self._check_witnesses() and is_settled:
                    break
            watch.waiting_for = f"the rest of frame {t}" if t in self._series.files else f"frame {t}"
            yield None
            listing.refresh()
        watch.waiting_for = ""
        if listing.lost:
            raise Lost.at(listing.folder)
        return t < watch.available

    def _survey(self, watch: Watch) -> None:
        """Take note of what the listing has gained."""
        series = self._series
        if series.early:
            raise StreamtrackError(
                f"The source has changed: {series.early[0]} has come into {self.listing.folder}, and belongs before "
                "the first frame that was tracked. Once all files are there, choose a new folder with -o."
            )
        if series is not self._surveyed and (channels := series.along(0)) != self._along[0]:  # one may start late
            self._planes = None
            self._along = channels, self._along[1]
            self._wanted = [(channel, plane) for channel in channels for plane in self._along[1]]
        self._surveyed = series
        watch.available = next(reversed(series.files), -1) + 1
        require_countable(watch.available, self.listing.folder)
        watch.planned = watch.available if self.listing.finished else None

    def _is_settled(self, t: int, overtaken_s: float | None) -> bool:
        """Whether to stop waiting for frame t. `overtaken_s` is when a later frame was first seen."""
        if self._has_gone(t):
            return self._is_archived(t)
        listing = self.listing
        now = time.monotonic()
        patience_s = RETRY_GRACES * self._timing.grace_s
        files = self._series.files.get(t, {})
        # Until a file has been read and the channel picked, any file will do.
        is_whole = self._has_wanted(files) if self._planes else bool(files)
        if not is_whole:
            return overtaken_s is not None and now - max(overtaken_s, listing.disorder_s) >= patience_s
        rested_s = min(map(listing.rested_s, files.values()))
        if self._series.follows_a_pause(t):
            return min(rested_s, now - listing.disorder_s) >= patience_s
        return rested_s >= self._timing.grace_s

    def _check_witnesses(self) -> bool:
        """Raise an error if a tracked file now holds another picture. False if one is still being written."""
        listing = self.listing
        for witness in self._witnesses:
            file = listing.folder / witness.name
            try:
                current = stamp(file)
                if current in (None, witness.stamp):
                    continue
                if not listing.finished and listing.rested_s(witness.name) < self._timing.grace_s:
                    return False
                witness.stamp = current
                pixels = read_picture(file)[1]
            except Exception:  # each codec has errors of its own, and a damaged file shows nothing either way
                continue
            if witness.sample.differs_from(pixels):
                raise restarted(listing.folder, witness.frame)
        return True

    def _read_patiently(self, t: int, files: Files, watch: Watch) -> Generator[None, None, Frame | None]:
        """A copy can stall, so an unreadable file is given until a later frame is there and it has long been still."""
        listing, read = self.listing, partial(self._read, t, files, watch)
        while True:
            # What permits giving up is judged before the read, never after it.
            still = (
                not listing.finished
                and min(map(listing.rested_s, files.values())) >= RETRY_GRACES * self._timing.grace_s
            )
            last = listing.finished or (still and next(reversed(self._series.files), -1) > t)
            trial, file = Watch(), listing.folder / files.get(self._wanted[0], min(files.values()))
            try:
                frame = yield from retried(read, t, file, watch if last else trial, listing.is_empty)
                if last or not trial.unreadable:
                    return frame
                watch.waiting_for = f"frame {t}, which cannot be read yet"
            except Lost:
                if listing.finished:
                    raise
                watch.waiting_for = f"{listing.folder.name}, which has gone"
            listing.refresh()

    def _read(self, t: int, files: Files, watch: Watch) -> Frame | None:
        began, folder = time.monotonic(), self.listing.folder
        planes = self._planes = self._planes or self._choose(folder / min(files.values()), watch)
        if not self._has_wanted(files):
            return None
        name = files[self._wanted[0]]
        stamp_before = stamp(folder / name)
        stacks, arrays = zip(*(self._picture(folder / files[key]) for key in self._wanted), strict=True)
        inner = planes.index(0)[len(planes.axes) - self._file_ndim :]
        if arrays[0].ndim != self._file_ndim:
            raise ValueError(f"its shape is {arrays[0].shape}, unlike that of the other files")
        pixels = np.stack([array[inner] for array in arrays]) if len(arrays) > 1 else arrays[0][inner]
        time_s = stacks[0].times_s.get(0, self._series.times_s.get(t))
        frame = Frame(t, planes.frame(pixels), time_s=time_s, stage_um=stacks[0].stage_um)
        self._witnesses[1:] = [Witness(t, name, stamp_before, PixelSample.of(arrays[0]))]
        watch.read_s = time.monotonic() - began
        return frame

    def _picture(self, file: Path) -> tuple[Stack, Array]:
        if (key := (file, stamp(file))) not in self.recent:
            self.recent.clear()
            self.recent[key] = read_picture(file)
        return self.recent[key]

    def _choose(self, file: Path, watch: Watch) -> Planes:
        """As if the files were one array: time, then the axes that their names give, then their own."""
        one, choice = read_picture(file, described=True)[0], self._choice
        named = {axis: labels for axis, labels in zip("cz", self._along, strict=True) if len(labels) > 1}
        outer = "t" + "".join(named)
        shape = (watch.available, *map(len, named.values()), *one.shape)
        watch.stack = replace(
            one,
            name=str(self.listing.folder),
            shape=shape,
            axes=one.axes and outer + one.axes,
            channel_names=tuple(named.get("c", one.channel_names)),
            times_s={},
        )
        word = (choice.channel or "").casefold()
        if (
            "c" not in (watch.stack.axes or "c")
            and word.isalpha()
            and word in re.split(r"[\W_\d]+", file.stem.casefold())
        ):
            watch.stack = replace(watch.stack, channel_names=(word,))  # the only channel so far
        if choice.axes:  # it may describe the whole, or one file
            axes = choice.axes.lower()
            choice = replace(choice, axes=outer + axes if len(axes) == len(one.shape) else axes)
        planes = choose_planes(watch.stack, choice)
        if not planes.axes.startswith(outer):
            raise StreamtrackError(f"The files' names give the axes {outer}, so --axes must begin with those.")
        picked = dict(zip(outer, planes.index(0), strict=False))
        channels, depths = (
            labels[own : own + 1] if isinstance(own := picked.get(axis, 0), int) else labels
            for axis, labels in zip("cz", self._along, strict=True)
        )
        self._wanted = [(channels[0], depth) for depth in depths]
        if "c" in named:  # its number would change if another channel came
            self._choice = replace(self._choice, channel=named["c"][planes.layout.tracked])
        self._file_ndim, watch.layout = len(one.shape), planes.layout
        return planes

    def _report_latecomers(self, passed: list[int], watch: Watch) -> None:
        """Warn of files that came too late to be tracked. `passed` are the frames that were given up."""
        series = self._series
        remedy = "To have it, track into a new folder."
        for t in [t for t in passed[-100:] if self._has_wanted(series.files.get(t, {}))]:
            passed.remove(t)
            watch.warnings.append(f"Frame {t} came after it was given up. {remedy}")
        for name in series.late:
            if name not in self._reported_late:
                self._reported_late.add(name)
                watch.warnings.append(f"{name} came after a later file had been tracked. {remedy}")
