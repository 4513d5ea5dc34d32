"""An array as an acquisition. Only one frame is read at a time, so a lazy array may be larger than memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import UNNAMED, Choice, Index, Stack, choose_axes, default_axes, letter_for
from streamtrack.sources.given import GivenArray
from streamtrack.sources.measured_channels import WithChannels
from streamtrack.sources.movies.source import position_names, read_frames
from streamtrack.sources.protocol import SOLE_POSITION, FoundPosition, Past, Reading, Search
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert


@dataclass(frozen=True)
class ArrayAcquisition:
    """A NumPy, Dask, xarray or zarr array. It has several positions if it has the axis p."""

    given: GivenArray
    choice: Choice

    def positions(self) -> Search:
        """Yield each position. They are named by an xarray's coordinates, or else by their numbers."""
        array = self.given.array
        name = "The array of labels" if self.choice.kind == "labels" else "The array"
        shape = tuple(map(int, array.shape))
        stack = Stack(name, shape, str(array.dtype), _stated_axes(array))
        axes = choose_axes(stack, self.choice)
        if not shape[axes.index("t")] or ("p" in axes and not shape[axes.index("p")]):
            raise StreamtrackError(f"{name} has shape {shape}, and so holds no frames.")
        coordinates = _coordinates(array, axes)
        stack = _with_coordinates(stack, coordinates)
        names = [""]
        if "p" in axes:
            labels = _labels(coordinates.get("p")) or [""] * shape[axes.index("p")]
            names = position_names(labels)
        for number, position in enumerate(names):
            source = _ArrayPosition(array, stack, self.choice, number)
            yield FoundPosition(position or SOLE_POSITION, WithChannels(source))


@dataclass(frozen=True, eq=False)
class _ArrayPosition:
    array: Any
    stack: Stack
    choice: Choice
    position: int

    def read(self, start: int, past: Past) -> Reading:
        return read_frames(self.stack, self._copy_of, self.choice, self.position, start, where="the array")

    def _copy_of(self, index: Index) -> Array:
        """Copy a frame's pixels, so that a detector which works in place leaves the caller's array alone."""
        return np.asarray(self.array[index]).copy()


def _stated_axes(array: Any) -> str | None:
    """Return the axes by the names that xarray and zarr keep. Names that say nothing, such as dim_0, do not count."""
    names = (
        getattr(array, "dims", None)
        or getattr(getattr(array, "metadata", None), "dimension_names", None)
        or getattr(array, "attrs", {}).get("_ARRAY_DIMENSIONS")
    )
    letters = [letter_for(name) for name in names] if isinstance(names, tuple | list) else []
    if not any(letters):
        return default_axes(array.shape)
    axes = ""
    for letter, size in zip(letters, array.shape, strict=True):
        if letter is None and size > 1:
            return None
        axes += letter or UNNAMED
    return axes


def _coordinates(array: Any, axes: str) -> dict[str, Any]:
    """Return an xarray's coordinates by the letter of their axis. Other arrays have none."""
    if not hasattr(array, "dims") or not hasattr(array, "coords"):
        return {}
    return {axis: array.coords[name] for axis, name in zip(axes, array.dims, strict=True) if name in array.coords}


def _with_coordinates(stack: Stack, coordinates: dict[str, Any]) -> Stack:
    times_s = _times_s(coordinates.get("t"))
    calibration = Calibration(
        pixel_size_um=_usual_step(_in_unit(coordinates.get("x"), MICROMETRES)),
        z_step_um=_usual_step(_in_unit(coordinates.get("z"), MICROMETRES)),
        interval_s=_usual_step(times_s),
    )
    known_times_s = {t: time_s for t, time_s in enumerate(times_s.tolist()) if np.isfinite(time_s)}
    channel_names = tuple(_labels(coordinates.get("c")))
    return replace(stack, channel_names=channel_names, calibration=calibration, times_s=known_times_s)


def _labels(coordinate: Any) -> list[str]:
    return [] if coordinate is None else [str(label) for label in coordinate.values]


def _times_s(coordinate: Any) -> Floats:
    """Dates count from the first. Plain numbers need a unit, since they may only count the frames."""
    if coordinate is None or coordinate.dtype.kind not in "mM":
        return _in_unit(coordinate, SECONDS)
    times = coordinate.values
    elapsed = times - times[0] if times.dtype.kind == "M" else times
    return np.asarray(elapsed / np.timedelta64(1, "s"), float)


def _in_unit(coordinate: Any, units: dict[str, float]) -> Floats:
    """Convert a coordinate by its attribute `units`. The result is empty if it has none that is known."""
    factor = None if coordinate is None else convert(1, coordinate.attrs.get("units"), units)
    if factor is None or coordinate.dtype.kind not in "uif":
        return np.zeros(0)
    return np.asarray(coordinate.values * factor, float)


def _usual_step(values: Floats) -> float | None:
    steps = np.abs(np.diff(values))
    steps = steps[np.isfinite(steps)]
    return float(np.median(steps)) if len(steps) else None
