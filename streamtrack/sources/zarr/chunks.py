"""Reads one frame of a zarr array that another process may be writing, and says how far to trust it."""

import itertools
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.sources.limits import MAX_FRAME, MAX_FRAME_CHUNKS
from streamtrack.sources.locations import Place, Stamp, stamp
from streamtrack.sources.planes import Planes
from streamtrack.sources.sharing import is_busy
from streamtrack.sources.zarr.ome import explained, open_array

PROBES = (1, 2, 3, 4, 8, 16, 64)
"""Where files cannot be listed, these blocks after the last known one are asked for."""
FrameParts = dict[Place, tuple[slice, ...]]
"""Each file of a frame, with the part of the frame that it covers."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What a frame's files held at one moment."""

    stamps: tuple[Stamp, ...] = ()
    pixels: Array | None = None
    """None if nothing is written there, or if there is a problem."""
    whole: bool = False
    """Every file is there, and is known to hold its part of this frame."""
    blank: bool = False
    """The files hold only the fill value."""
    blank_edge: bool = False
    """The last row or column holds only the fill value, as it would if the plane were being written in pieces."""
    problem: str = ""
    unopened: bool = False
    """Only the stamps were taken."""

    @property
    def modified_ns(self) -> int:
        """When one of the files was last written, by the file system's clock. It is 0 if there is none."""
        return max((current.modified_ns for current in self.stamps if current), default=0)


class ArrayFiles:
    """An array as its metadata stood when this was made.

    Its files are its shards or, if it has none, its chunks. A block is the files that share one number along time.
    """

    def __init__(self, path: Place, planes: Planes) -> None:
        self._path = path
        self._planes = planes
        stamps_before = {name: stamp(path / name) for name in ("zarr.json", ".zarray") if isinstance(path, Path)}
        self._array = open_array(path)
        self._require_few_chunks()
        self._file_shape = self._array.shards or self._array.chunks
        self._time_axis = planes.axes.index("t")
        self.length: int = self._array.shape[self._time_axis]
        self.frames_per_file: int = self._file_shape[self._time_axis]
        self.metadata_file = path / ("zarr.json" if self._array.metadata.zarr_format == 3 else ".zarray")
        self.fill_value = self._array.fill_value or 0
        sizes = zip(planes.axes, self._file_shape, self._array.shape, strict=True)
        self.one_plane_per_file = all(
            step == 1 or (size == 1 and axis != "t") for axis, step, size in sizes if axis not in "yxs"
        )
        self._metadata_stamp = stamps_before.get(self.metadata_file.name)
        self.may_have_grown = False
        """The metadata has changed since it was read."""
        if is_busy(self._metadata_stamp):
            self._allow_growth()

    def check_metadata(self) -> None:
        """Note whether the writer has changed the metadata, without opening it. Raises OSError if it has gone."""
        current = stamp(self.metadata_file)
        if current is None:
            raise FileNotFoundError("the store has gone")
        if current != self._metadata_stamp and not self.may_have_grown:
            self._allow_growth()

    def grow_to(self, block: int) -> None:
        """Note that this block has been begun. If the metadata has changed, the array reaches that far."""
        if self.may_have_grown:
            self.length = max(self.length, block * self.frames_per_file + 1)

    def look(self, t: int) -> Snapshot:
        """Take the stamps of frame t's files, and open none of them."""
        if t >= self.length:
            return Snapshot()
        try:
            return Snapshot(self._stamps(t), unopened=True)
        except OSError as error:
            return Snapshot(problem=str(error))

    def read(self, t: int, previous: Snapshot) -> Snapshot:
        """Read frame t. If its files have not changed since the `previous` snapshot of it, that one is returned."""
        if t >= self.length:
            return Snapshot()
        try:
            return self._read(t, previous)
        except OSError as error:
            return Snapshot(problem=str(error))

    def listed_block(self, known: int) -> int:
        """List the files, and return the highest block that has been begun for any channel, if it is above `known`."""
        if not isinstance(self._path, Path):
            return self.probed_block(known)
        # For the key c/0/0/0/0 with time as the second axis, this is c/*/ and the block is the name inside that.
        first_key = self._array.metadata.encode_chunk_key((0,) * self._array.ndim)
        separator = "/" if "/" in first_key else "."
        before_time = first_key[: first_key.index("0")] + f"*{separator}" * self._time_axis
        folder_pattern, _, name_start = before_time.rpartition("/")
        with_block = re.compile(re.escape(name_start).replace(r"\*", r"\d+") + r"(\d+)(?:\.|$)")
        folders = self._path.glob(folder_pattern) if folder_pattern else [self._path]
        highest = known
        for folder in filter(Path.is_dir, folders):
            matches = filter(None, map(with_block.match, os.listdir(folder)))  # noqa: PTH208
            later = sorted(
                ((int(match[1]), match.string) for match in matches if int(match[1]) > highest), reverse=True
            )
            highest = next((block for block, name in later if _holds_a_file(folder / name)), highest)
        return highest

    def probed_block(self, known: int) -> int:
        """Return the highest block that has been begun, without listing. It can miss files after a long hole."""
        while ahead := [known + step for step in PROBES if self.is_begun((known + step) * self.frames_per_file)]:
            known = ahead[-1]
        return known

    def modified_s(self, t: int) -> float:
        """Return when a file of frame t was last written, by the file system's clock, or 0 if it has none."""
        return Snapshot(self._stamps(t)).modified_ns / 1e9

    def sample_files(self, t: int) -> list[Place]:
        """Return a few of frame t's files, one of which most likely changes as the frame is finished."""
        files = list(self._parts(t))
        return list(dict.fromkeys([files[0], files[len(files) // 2], files[-1]]))

    def is_begun(self, t: int) -> bool:
        """Whether one of frame t's sample files exists."""
        return 0 <= t < self._array.shape[self._time_axis] and any(map(stamp, self.sample_files(t)))

    def _require_few_chunks(self) -> None:
        along = zip(self._planes.index(0), self._array.shape, self._array.chunks, strict=True)
        count = math.prod(_pieces(size, step) for picked, size, step in along if isinstance(picked, slice))
        if count > MAX_FRAME_CHUNKS:
            raise StreamtrackError(
                f"{self._path} has {count:,} chunks in a frame, and at most {MAX_FRAME_CHUNKS:,} are read. "
                "Save larger ones."
            )

    def _allow_growth(self) -> None:
        """From now on, frames beyond the stated shape can be read."""
        shape = list(self._array.shape)
        shape[self._time_axis] = max(self.length, MAX_FRAME)
        metadata: Any = self._array.metadata.update_shape(tuple(shape))
        self._array = zarr.Array(zarr.AsyncArray(metadata, self._array.store_path))
        self.may_have_grown = True

    def _read(self, t: int, previous: Snapshot) -> Snapshot:
        parts = self._parts(t)
        stamps = tuple(map(stamp, parts))
        # A server may know a file's age only to the second.
        can_reuse = isinstance(self._path, Path) and not (previous.problem or previous.unopened)
        if can_reuse and stamps == previous.stamps:
            return previous
        if not any(stamps):
            return Snapshot(stamps, problem="" if stamp(self.metadata_file) else "the store has gone")
        if any(current and not current.size for current in stamps):  # an empty shard would read as zeros
            return Snapshot(stamps, problem="one of its files is empty")
        try:
            with explained(self._path):
                pixels = np.asarray(self._array[self._planes.index(t)])
        except OSError:
            raise
        except Exception as error:  # each codec has errors of its own
            return Snapshot(stamps, problem=f"one of its files is cut short or damaged ({error})")
        if tuple(map(stamp, parts)) != stamps:
            return Snapshot(stamps, problem="its files keep changing")
        return self._judged(pixels, stamps, parts)

    def _judged(self, pixels: Array, stamps: tuple[Stamp, ...], parts: FrameParts) -> Snapshot:
        """Say how much of a frame has been written, by where its pixels differ from the fill value."""
        is_fill_nan = self.fill_value != self.fill_value
        written = ~np.isnan(pixels) if is_fill_nan else pixels != self.fill_value
        blank = not written.any()
        has_all_files = all(stamps)
        if blank and not (self.one_plane_per_file and has_all_files):
            return Snapshot(stamps)
        axes = self._planes.read_axes
        blank_edge = not all(written.take(-1, axes.index(axis)).any() for axis in "yx")
        # Writers put whole planes, so a file that holds only one is whole once it exists.
        whole = has_all_files
        if whole and not self.one_plane_per_file:
            in_plane = tuple(number for number, axis in enumerate(axes) if axis != "z")
            whole = all(written[part].any(in_plane).all() for part in parts.values())
        return Snapshot(stamps, pixels, whole, blank, blank_edge)

    def _stamps(self, t: int) -> tuple[Stamp, ...]:
        return tuple(map(stamp, self._parts(t)))

    def _parts(self, t: int) -> FrameParts:
        """For each file that holds a part of frame t, where that part lies in the frame."""
        index = self._planes.index(t)
        file_numbers = [
            range(_pieces(size, step)) if isinstance(picked, slice) else [picked // step]
            for picked, size, step in zip(index, self._array.shape, self._file_shape, strict=True)
        ]
        steps = {axis: self._file_shape[axis] for axis, picked in enumerate(index) if isinstance(picked, slice)}
        parts: FrameParts = {}
        for numbers in itertools.product(*file_numbers):
            file = self._path / self._array.metadata.encode_chunk_key(numbers)
            slices = []
            for axis, step in steps.items():
                start = numbers[axis] * step
                slices.append(slice(start, start + step))
            parts[file] = tuple(slices)
        return parts


def _holds_a_file(path: Path) -> bool:
    """An empty folder shows nothing: acquire-zarr makes those of later frames while its writing lags behind."""
    return not path.is_dir() or any(files for _, _, files in os.walk(path))


def _pieces(size: int, step: int) -> int:
    """Return how many pieces of length `step` cover `size`."""
    return (size + step - 1) // step
