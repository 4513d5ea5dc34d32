"""How `streamtrack acquire` saves images, where pymmcore-plus's writer needs help: position names and colour."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import ome_writers
import useq

from streamtrack.errors import StreamtrackError
from streamtrack.runs.export import WINDOWS_DEVICES, file_names
from streamtrack.sources.axes import COLOURS

NOT_PORTABLE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$|^\.|^ome$|^zarr\.json$|^.{61}')
"""A character or an ending that Windows forbids, a hidden name, one that the store uses itself, or a long one."""


def position_names(sequence: Any) -> dict[int, str]:
    """The names that a sequence gives its positions, by their index."""
    return {index: position.name for index, position in enumerate(sequence.stage_positions) if position.name}


def with_portable_names(sequence: Any) -> Any:
    """The sequence, with its positions renamed if a name could not be that of a folder on every system."""
    positions = sequence.stage_positions
    if isinstance(positions, useq.WellPlatePlan):
        return sequence
    names = [position.name or str(index) for index, position in enumerate(positions)]
    folders = set()
    for position, name in zip(positions, names, strict=True):
        folders.add((position.plate_row, position.plate_col, name.casefold()))
    are_distinct = len(folders) == len(positions)
    if are_distinct and all(_is_portable(name.casefold()) for name in names):
        return sequence
    _, *new_names = file_names(["OME", *names])  # the store keeps its metadata in a folder of that name
    renamed = [position.model_copy(update={"name": name}) for position, name in zip(positions, new_names, strict=True)]
    return sequence.model_copy(update={"stage_positions": tuple(renamed)})


def _is_portable(name: str) -> bool:
    return not NOT_PORTABLE.search(name) and not WINDOWS_DEVICES.fullmatch(name.partition(".")[0])


def is_colour(core: Any) -> bool:
    """Whether the camera gives red, green and blue for each pixel."""
    return bool(core.getNumberOfComponents() > 1)


def store_layout(sequence: Any, core: Any) -> dict[str, Any]:
    """The axes of the saved images, as ome-writers takes them. Raises if the plan has no regular axes."""
    if is_colour(core):
        sequence = _with_colours_as_channels(sequence)
    try:
        layout = ome_writers.useq_to_acquisition_settings(
            sequence, core.getImageWidth(), core.getImageHeight(), pixel_size_um=core.getPixelSizeUm() or None
        )
    except NotImplementedError as error:
        # pymmcore-plus would save such a plan as one heap of images, with nothing to say which is which.
        raise StreamtrackError(
            f"This plan cannot be saved with its axes: {error} Give every position and channel the same time points "
            "and planes, or save it from your own script and use streamtrack.attach."
        ) from error
    return dict(layout)


def _with_colours_as_channels(sequence: Any) -> Any:
    """The sequence as it is saved: with three channels for each of a colour camera's, and those as the last axis."""
    used_axes = [axis for axis in sequence.axis_order if axis in sequence.used_axes]
    order = (*(axis for axis in sequence.axis_order if axis != "c"), "c")
    if len(sequence.channels) > 1 and used_axes[-1] != "c":
        raise StreamtrackError(
            f"A colour camera's channels must be taken one after the other. Add axis_order: {''.join(order)}."
        )
    channels = []
    for channel in sequence.channels or [useq.Channel(config="")]:
        for colour in COLOURS:
            name = f"{channel.config} {colour}".strip()
            channels.append(channel.model_copy(update={"config": name}))
    return sequence.replace(channels=channels, axis_order=order)


class ColourWriter:
    """Saves each image of a colour camera as three channels, since OME-Zarr has no colour pixels.

    Connect `write` to the acquisition's `frameReady` signal, and call `close` at its end.
    """

    def __init__(self, path: Path, sequence: Any, core: Any) -> None:
        self._path = path
        self._sequence = sequence
        self._core = core
        self._stream: Any = None
        self._slots = (event.index for event in sequence if isinstance(event.action, useq.AcquireImage))

    def write(self, image: Any, event: Any, meta: Any) -> None:
        """Save an image in its slot. The slots of images that never came stay empty."""
        if self._stream is None:
            layout = store_layout(self._sequence, self._core)
            settings = ome_writers.AcquisitionSettings(root_path=str(self._path), dtype=str(image.dtype), **layout)
            self._stream = ome_writers.create_stream(settings)
        while next(self._slots) != event.index:
            self._stream.skip(frames=len(COLOURS))
        for colour in range(len(COLOURS)):
            self._stream.append(np.ascontiguousarray(image[..., colour]), frame_metadata=_frame_metadata(meta))

    def close(self) -> None:
        """Write what is buffered, and the metadata."""
        if self._stream is not None:
            self._stream.close()


def _frame_metadata(meta: dict[str, Any]) -> dict[str, Any]:
    """The time, the exposure and the stage position of an image, under the names that ome-writers has for them."""
    metadata = {"delta_t": meta["runner_time_ms"] / 1000, "exposure_time": meta["exposure_ms"] / 1000}
    for axis, place_um in meta.get("position", {}).items():
        if axis in ("x", "y", "z"):
            metadata[f"position_{axis}"] = place_um
    return metadata
