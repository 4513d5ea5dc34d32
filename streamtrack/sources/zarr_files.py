"""Reads one plane of a zarr array that another process may be writing, and says how far to trust it."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamtrack.columns import Array
from streamtrack.sources.axes import Planes
from streamtrack.sources.ome import NotYet, open_node

Stamp = tuple[int, int, int] | None
"""A file's inode, size and modification time in ns; None if it is absent."""


@dataclass(frozen=True, eq=False)
class Reading:
    stamps: tuple[Stamp, ...] = ()
    pixels: Array | None = None
    """None if nothing is written there, or if there is a problem."""
    whole: bool = False
    """Every file is there, and is known to hold its part of this plane."""
    blank: bool = False
    """Its files hold only the fill value."""
    fringed: bool = False
    """Its last row or column does, as it would if the plane were being written in pieces."""
    problem: str = ""

    @property
    def modified_ns(self) -> int:
        return max((stamp[2] for stamp in self.stamps if stamp), default=0)


class ArrayFiles:
    """An array as its metadata stands now. Its files are its shards or, if it has none, its chunks."""

    def __init__(self, path: Path, planes: Planes) -> None:
        self._path, self._planes = path, planes
        self._array = open_array(path)
        self._file_shape = self._array.shards or self._array.chunks
        self._time_axis = planes.axes.index("t")
        self.length: int = self._array.shape[self._time_axis]
        self.frames_per_file: int = self._file_shape[self._time_axis]

    def read(self, t: int, last: Reading) -> Reading:
        """Plane t. If its files have not changed since the `last` reading of it, that one is returned."""
        if t >= self.length:
            return Reading()
        files = self._files(t)
        stamps = tuple(map(_stamp, files))
        if stamps == last.stamps and not last.problem:
            return last
        if not any(stamps):
            return Reading(stamps)
        if any(stamp and not stamp[1] for stamp in stamps):  # an empty shard would read as zeros
            return Reading(stamps, problem="one of its files is empty")
        try:
            pixels = np.asarray(self._array[self._planes.index(t)])
        except Exception as error:  # each codec has errors of its own
            return Reading(stamps, problem=f"one of its files is cut short or damaged ({error})")
        if tuple(map(_stamp, files)) != stamps:
            return Reading(stamps, problem="its files keep changing")
        sizes = zip(self._planes.axes, self._file_shape, self._array.shape, strict=True)
        single = all(step == 1 or (size == 1 and axis != "t") for axis, step, size in sizes if axis not in "yx")
        fill = self._array.fill_value or 0
        written = ~np.isnan(pixels) if fill != fill else pixels != fill
        blank, fringed = not written.any(), not (written[-1].any() and written[:, -1].any())
        if blank and not (single and all(stamps)):
            return Reading(stamps)
        whole = all(stamps) and (single or all(written[part].any() for part in files.values()))
        return Reading(stamps, pixels, whole, blank, fringed)

    def last_block(self) -> int:
        """The highest file number along time that has been begun, for any channel; -1 if none."""
        key = self._array.metadata.encode_chunk_key((0,) * self._array.ndim)
        prefix, separator = key[: key.index("0")], "/" if "/" in key else "."
        pattern = prefix + f"*{separator}" * self._time_axis + "[0-9]*"
        names = (path.relative_to(self._path).as_posix()[len(prefix) :] for path in self._path.glob(pattern))
        numbers = (re.split("[./]", name)[self._time_axis] for name in names)
        return max((int(number) for number in numbers if number.isdecimal()), default=-1)

    def modified_s(self, t: int) -> float:
        """When a file of plane t was last written, by the file system's clock; 0 if it has none."""
        return max((stamp[2] for stamp in map(_stamp, self._files(t)) if stamp), default=0) / 1e9

    def _files(self, t: int) -> dict[Path, tuple[slice, ...]]:
        """Each file of plane t, with the part of the plane that it covers."""
        along = [
            range(-(-size // step)) if isinstance(index, slice) else [index // step]
            for index, size, step in zip(self._planes.index(t), self._array.shape, self._file_shape, strict=True)
        ]
        steps = [(k, self._file_shape[k]) for k in map(self._planes.axes.index, "yx")]
        return {
            self._path / self._array.metadata.encode_chunk_key(place): tuple(
                slice(place[k] * step, (place[k] + 1) * step) for k, step in steps
            )
            for place in itertools.product(*along)
        }


def open_array(path: Path) -> "zarr.Array[Any]":
    node = open_node(path)
    if not isinstance(node, zarr.Array):
        raise NotYet("its metadata names a group where the pixels should be")
    return node


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
