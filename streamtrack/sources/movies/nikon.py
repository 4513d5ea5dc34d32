"""Nikon's ND2 files, through the nd2 library."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nd2
import numpy as np
from nd2.structures import FrameMetadata, NETimeLoop, TimeLoop, XYPosLoop

from streamtrack.columns import Array
from streamtrack.sources.axes import Choice, Index, Stack
from streamtrack.sources.movies.source import Movie, PixelReader, must_open, position_names
from streamtrack.units import Calibration

IN_PICTURE = "CYXS"
"""The axes of one stored picture. The others, such as time, position and z, count the pictures."""


def nd2_movies(file: Path, choice: Choice) -> dict[str, Movie]:
    """Return the positions of a file, by name."""
    with must_open(file):
        shared = _SharedFile(file)
    names = position_names(shared.position_names)
    return {
        name: Movie(file, partial(shared.open_position, number), choice, stated_axes=shared.axes.lower())
        for number, name in enumerate(names)
    }


class _SharedFile:
    """One file for all its positions and channels, so that its metadata is read once. It is open while any is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._readers = 0
        self._stacks: dict[int, Stack] = {}
        with nd2.ND2File(path) as self._file:
            self._sizes = dict(self._file.sizes)
            self.axes = "".join(axis for axis in "TCZYXS" if axis in self._sizes)
            loops = [loop for loop in self._file.experiment if isinstance(loop, XYPosLoop)]
        points = [point for loop in loops for point in loop.parameters.points]
        self.position_names = [point.name or f"XYPos:{number}" for number, point in enumerate(points)] or [""]

    @contextlib.contextmanager
    def open_position(self, position: int) -> Iterator[tuple[Stack, PixelReader]]:
        """Give what the file says about a position, and a function that reads its pixels."""
        with self._lock:
            self._file.open()
            self._readers += 1
        try:
            if position not in self._stacks:
                self._stacks[position] = self._describe(position)
            yield self._stacks[position], partial(self._read, position)
        finally:
            with self._lock:
                self._readers -= 1
                if not self._readers:
                    self._file.close()

    def _picture_number(self, **at: int) -> int:
        """Return the number of the picture at these indices, such as P=2, T=5. One that is left out is 0."""
        number = 0
        for axis, size in self._sizes.items():
            if axis not in IN_PICTURE:
                number = number * size + at.get(axis, 0)
        return number

    def _read(self, position: int, index: Index) -> Array:
        """Only the pictures that the index picks are read."""
        picked = dict(zip(self.axes, index, strict=True))
        times, planes = (np.arange(self._sizes.get(axis, 1))[picked.get(axis, 0)] for axis in "TZ")
        within = tuple(picked[axis] for axis in IN_PICTURE if axis in picked)
        with self._lock:
            pictures = np.stack(
                [
                    self._file.read_frame(self._picture_number(P=position, T=int(t), Z=int(z)))[within]
                    for t, z in itertools.product(times.flat, planes.flat)
                ]
            )
        pixels = pictures.reshape(times.shape + planes.shape + pictures.shape[1:])
        kept = [axis for axis in "TZ" + IN_PICTURE if isinstance(picked.get(axis), slice)]
        return pixels.transpose([kept.index(axis) for axis in self.axes if axis in kept])

    def _describe(self, position: int) -> Stack:
        times_s: dict[int, float] = {}
        stage_um = None
        with self._lock, contextlib.suppress(IndexError):  # an acquisition that was cancelled has fewer pictures
            for t in range(self._sizes.get("T", 1)):
                metadata = self._file.frame_metadata(self._picture_number(P=position, T=t))
                if not isinstance(metadata, FrameMetadata):  # the oldest files have none
                    break
                channel = metadata.channels[0]
                times_s[t] = channel.time.relativeTimeMs / 1000
                stage_um = stage_um or tuple(channel.position.stagePositionUm[:2])
        return Stack(
            name=str(self._path),
            shape=tuple(self._sizes[axis] for axis in self.axes),
            dtype=str(self._file.dtype),
            axes=self.axes.lower(),
            channel_names=tuple(channel.channel.name for channel in self._file.metadata.channels or ()),
            calibration=self._calibration(),
            times_s=times_s if len(set(times_s.values())) > 1 else {},
            stage_um=stage_um,
        )

    def _calibration(self) -> Calibration:
        """The library gives 1 µm for a pixel that was never calibrated."""
        voxel = self._file.voxel_size()
        channels = self._file.metadata.channels
        is_calibrated = voxel.x != 1 and (not channels or channels[0].volume.axesCalibrated[0])
        periods_ms = set()
        for loop in self._file.experiment:
            if isinstance(loop, TimeLoop):
                periods_ms.add(loop.parameters.periodMs)
            elif isinstance(loop, NETimeLoop):
                periods_ms.update(phase.periodMs for phase in loop.parameters.periods)
        return Calibration(
            pixel_size_um=voxel.x if is_calibrated else None,
            z_step_um=abs(voxel.z) if "Z" in self.axes else None,
            interval_s=periods_ms.pop() / 1000 if len(periods_ms) == 1 else None,
        )
