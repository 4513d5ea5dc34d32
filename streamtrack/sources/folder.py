"""One position of a folder of pictures, finished or still being filled."""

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
from streamtrack.sources import tiff
from streamtrack.sources.axes import Choice, Planes, Stack, choose_planes
from streamtrack.sources.limits import require_countable
from streamtrack.sources.listing import Listing
from streamtrack.sources.movie import Lost, retried
from streamtrack.sources.places import Stamp, stamp
from streamtrack.sources.series import Series
from streamtrack.sources.source import RETRY_GRACES, Following, Frames, Watch

Waiting = Generator[None, None, None]


def read_picture(file: Path, described: bool = False) -> tuple[Stack, Array]:
    if file.suffix.lower() in tiff.SUFFIXES:
        return tiff.read_time_point(file, described)
    content = file.read_bytes()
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

    @property
    def _series(self) -> Series:
        return self.listing.series_of(self.position)

    def frames(self, start: int, watch: Watch) -> Frames:
        try:
            yield from self._frames(start, watch)
        finally:
            self.recent.clear()

    def _frames(self, start: int, watch: Watch) -> Frames:
        yield from self._wait_for_numbering(watch)
        self._planes, self._along, self._surveyed = None, ([], self._series.along(1)), None
        self._choice = self.choice
        t, taken, passed = start, dict[int, str](), list[int]()
        while (yield from self._wait_for(t, watch)):
            self._check_past(taken, passed, watch)
            files = self._series.files.get(t, {})
            if self._planes is None or all(key in files for key in self._wanted):
                choosing = self._planes is None
                frame = (yield from self._read_patiently(t, files, watch)) if files else None
                if choosing and self._planes and not all(key in files for key in self._wanted):
                    continue  # only now is it known which files to wait for
                if frame:
                    taken = {t: files[self._wanted[0]]}
                    yield frame
            if t not in taken and not all(key in files for key in self._wanted):
                passed.append(t)
            t += 1
        self._check_past(taken, passed, watch)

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
        listing, grace_s, overtaken = self.listing, self._timing.grace_s, None
        watch.due = t
        while True:
            series, now = self._series, time.monotonic()
            if series is not self._surveyed and (channels := series.along(0)) != self._along[0]:  # one may start late
                self._planes, self._along = None, (channels, self._along[1])
                self._wanted = [(channel, plane) for channel in channels for plane in self._along[1]]
            self._surveyed = series
            watch.available = next(reversed(series.files), -1) + 1
            require_countable(watch.available, listing.folder)
            watch.planned = watch.available if listing.finished else None
            files = series.files.get(t, {})
            # Until a file has been read and the channel picked, any file will do.
            whole = all(key in files for key in self._wanted) if self._planes else bool(files)
            overtaken = overtaken or (now if watch.available > t + 1 else None)
            if listing.finished or (whole and min(map(listing.rested_s, files.values())) >= grace_s):
                break
            if not whole and overtaken and now - max(overtaken, listing.disorder_s) >= RETRY_GRACES * grace_s:
                break
            watch.waiting_for = f"{'the rest of ' if files else ''}frame {t}"
            yield None
            listing.refresh()
        watch.waiting_for = ""
        return t < watch.available

    def _read_patiently(
        self, t: int, files: dict[tuple[str, str], str], watch: Watch
    ) -> Generator[None, None, Frame | None]:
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
                frame = yield from retried(read, t, file, watch if last else trial)
                if last or not trial.unreadable:
                    return frame
                watch.waiting_for = f"frame {t}, which cannot be read yet"
            except Lost:
                if listing.finished:
                    raise
                watch.waiting_for = f"{listing.folder.name}, which has gone"
            listing.refresh()

    def _read(self, t: int, files: dict[tuple[str, str], str], watch: Watch) -> Frame | None:
        began, folder = time.monotonic(), self.listing.folder
        planes = self._planes = self._planes or self._choose(folder / min(files.values()), watch)
        if not all(key in files for key in self._wanted):
            return None
        stacks, arrays = zip(*(self._picture(folder / files[key]) for key in self._wanted), strict=True)
        inner = planes.index(0)[len(planes.axes) - self._file_ndim :]
        if arrays[0].ndim != self._file_ndim:
            raise ValueError(f"its shape is {arrays[0].shape}, unlike that of the other files")
        pixels = np.stack([array[inner] for array in arrays]) if len(arrays) > 1 else arrays[0][inner]
        time_s = stacks[0].times_s.get(0, self._series.times_s.get(t))
        frame = Frame(t, planes.frame(pixels), time_s=time_s, stage_um=stacks[0].stage_um)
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

    def _check_past(self, taken: dict[int, str], passed: list[int], watch: Watch) -> None:
        files = self._series.files
        for t, name in taken.items():
            if name not in files.get(t, {}).values() and (self.listing.folder / name).exists():
                raise StreamtrackError(
                    f"Files have come into {self.listing.folder} that change which frame {name} is. "
                    "Once all are there, track it into a new folder."
                )
        for t in [t for t in passed[-100:] if all(key in files.get(t, ()) for key in self._wanted)]:
            passed.remove(t)
            watch.warnings.append(f"Frame {t} came after it was given up. To have it, track into a new folder.")
