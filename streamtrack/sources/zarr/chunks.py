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
from streamtrack.sources.axes import Planes
from streamtrack.sources.limits import MAX_FRAME, MAX_FRAME_CHUNKS
from streamtrack.sources.locations import Place, Stamp, stamp
from streamtrack.sources.sharing import is_busy
from streamtrack.sources.zarr.ome import explained, open_array

PROBES = (1, 2, 3, 4, 8, 16, 64)
"""Where files cannot be listed, these blocks after the last known one are asked for."""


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
    unopened: bool = False
    """Only the stamps were taken."""

    @property
    def modified_ns(self) -> int:
        return max((own[2] for own in self.stamps if own), default=0)


class ArrayFiles:
    """An array as its metadata stood when this was made. Its files are its shards or, if it has none, its chunks."""

    def __init__(self, path: Place, planes: Planes) -> None:
        self._path, self._planes = path, planes
        before = {name: stamp(path / name) for name in ("zarr.json", ".zarray") if isinstance(path, Path)}
        self._array = open_array(path)
        self._file_shape = self._array.shards or self._array.chunks
        along = zip(planes.index(0), self._array.shape, self._array.chunks, strict=True)
        if (count := math.prod(-(-size // step) for own, size, step in along if own == slice(None))) > MAX_FRAME_CHUNKS:
            raise StreamtrackError(
                f"{path} has {count:,} chunks in a frame, and at most {MAX_FRAME_CHUNKS:,} are read. Save larger ones."
            )
        self._time_axis = planes.axes.index("t")
        self.length: int = self._array.shape[self._time_axis]
        self.frames_per_file: int = self._file_shape[self._time_axis]
        self.metadata_file = path / ("zarr.json" if self._array.metadata.zarr_format == 3 else ".zarray")
        self.fill_value = self._array.fill_value or 0
        sizes = zip(planes.axes, self._file_shape, self._array.shape, strict=True)
        self.one_plane_per_file = all(
            step == 1 or (size == 1 and axis != "t") for axis, step, size in sizes if axis not in "yxs"
        )
        self._metadata_stamp = before.get(self.metadata_file.name)
        self.may_have_grown = False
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
        """This file number along time has been begun. If the metadata has changed, the array reaches that far."""
        if self.may_have_grown:
            self.length = max(self.length, block * self.frames_per_file + 1)

    def _allow_growth(self) -> None:
        """From now on, frames beyond the stated shape can be read."""
        shape = list(self._array.shape)
        shape[self._time_axis] = max(self.length, MAX_FRAME)
        metadata: Any = self._array.metadata.update_shape(tuple(shape))
        self._array = zarr.Array(zarr.AsyncArray(metadata, self._array.store_path))
        self.may_have_grown = True

    def look(self, t: int) -> Reading:
        """The stamps of frame t's files, none of which is opened."""
        try:
            return Reading(tuple(map(stamp, self._files(t))), unopened=True) if t < self.length else Reading()
        except OSError as error:
            return Reading(problem=str(error))

    def read(self, t: int, last: Reading) -> Reading:
        """Frame t. If its files have not changed since the `last` reading of it, that one is returned."""
        try:
            return self._read(t, last) if t < self.length else Reading()
        except OSError as error:
            return Reading(problem=str(error))

    def last_block(self, known: int) -> int:
        """The highest file number along time that has been begun, for any channel; -1 if none."""
        if not isinstance(self._path, Path):
            return self.probed_block(known)
        key = self._array.metadata.encode_chunk_key((0,) * self._array.ndim)
        *folders, start = (key[: key.index("0")] + f"*{'/' if '/' in key else '.'}" * self._time_axis).split("/")
        timed = re.compile(re.escape(start).replace(r"\*", r"\d+") + r"(\d+)(?:\.|$)")
        holders = self._path.glob("/".join(folders)) if folders else [self._path]
        names = (name for holder in holders if holder.is_dir() for name in os.listdir(holder))  # noqa: PTH208
        return max((int(found[1]) for found in map(timed.match, names) if found), default=-1)

    def probed_block(self, known: int) -> int:
        """The same without listing. It can miss files after a long hole."""
        while ahead := [known + step for step in PROBES if self.begun((known + step) * self.frames_per_file)]:
            known = ahead[-1]
        return known

    def modified_s(self, t: int) -> float:
        """When a file of frame t was last written, by the file system's clock; 0 if it has none."""
        return max((own[2] for own in map(stamp, self._files(t)) if own), default=0) / 1e9

    def telltales(self, t: int) -> list[Place]:
        """A few files, one of which most likely changes as frame t is finished."""
        files = list(self._files(t))
        return list(dict.fromkeys([self.metadata_file, files[0], files[len(files) // 2], files[-1]]))

    def begun(self, t: int) -> bool:
        return 0 <= t < self._array.shape[self._time_axis] and any(map(stamp, self.telltales(t)[1:]))

    def _read(self, t: int, last: Reading) -> Reading:
        files = self._files(t)
        stamps = tuple(map(stamp, files))
        # A server may know a file's age only to the second.
        if stamps == last.stamps and not (last.problem or last.unopened) and isinstance(self._path, Path):
            return last
        if not any(stamps):
            return Reading(stamps, problem="" if stamp(self.metadata_file) else "the store has gone")
        if any(own and not own[1] for own in stamps):  # an empty shard would read as zeros
            return Reading(stamps, problem="one of its files is empty")
        try:
            with explained(self._path):
                pixels = np.asarray(self._array[self._planes.index(t)])
        except OSError:
            raise
        except Exception as error:  # each codec has errors of its own
            return Reading(stamps, problem=f"one of its files is cut short or damaged ({error})")
        if tuple(map(stamp, files)) != stamps:
            return Reading(stamps, problem="its files keep changing")
        # Writers put whole planes, so a file that holds only one is whole once it exists.
        single = self.one_plane_per_file
        fill = self.fill_value
        written = ~np.isnan(pixels) if fill != fill else pixels != fill
        kept = [axis for axis, k in zip(self._planes.axes, self._planes.index(t), strict=True) if isinstance(k, slice)]
        y, x = kept.index("y"), kept.index("x")
        blank, fringed = not written.any(), not (written.take(-1, y).any() and written.take(-1, x).any())
        if blank and not (single and all(stamps)):
            return Reading(stamps)
        in_plane = tuple(k for k, axis in enumerate(kept) if axis != "z")
        whole = all(stamps) and (single or all(written[part].any(in_plane).all() for part in files.values()))
        return Reading(stamps, pixels, whole, blank, fringed)

    def _files(self, t: int) -> dict[Place, tuple[slice, ...]]:
        """Each file of frame t, with the part of the frame that it covers."""
        index = self._planes.index(t)
        along = [
            range(-(-size // step)) if isinstance(own, slice) else [own // step]
            for own, size, step in zip(index, self._array.shape, self._file_shape, strict=True)
        ]
        steps = [(k, self._file_shape[k]) for k, own in enumerate(index) if isinstance(own, slice)]
        return {
            self._path / self._array.metadata.encode_chunk_key(place): tuple(
                slice(place[k] * step, (place[k] + 1) * step) for k, step in steps
            )
            for place in itertools.product(*along)
        }
