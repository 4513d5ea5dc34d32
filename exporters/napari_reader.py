"""A napari plug-in: opens a run as images, labels and tracks. Frames are read as they are looked at."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamtrack import open_run
from streamtrack.exporting import RUN_FILE, Array, Position, PositionImages, Run, is_run, require_shape

from .napari_tracks import scale_of, track_rows

CONTRAST_FRAMES = 12
"""A channel may be absent from the first frames, so its contrast is taken from the first of so many that has it."""


class Layer(NamedTuple):
    """The arguments of one of napari's layers."""

    data: Any
    options: dict[str, Any]
    kind: str


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """The function that opens a run's folder or its file run.json.

    napari offers a reader of folders for all folders, whatever they hold. So any other goes to napari's own reader.
    """
    if isinstance(path, str) and is_run(_folder(path)):
        return read
    from napari_builtins.io import napari_get_reader

    reader: Callable[[Any], list[Any]] | None = napari_get_reader(path)
    return reader


def read(path: str) -> list[Layer]:
    """The layers of all positions. Only those of the first start out visible."""
    run = open_run(_folder(path))
    positions = run.positions()
    layers = []
    for number, (name, position) in enumerate(positions.items()):
        for layer in _layers(run, position):
            if len(positions) > 1:
                layer.options["name"] = f"{name} {layer.options['name']}"
            layer.options.update(scale=scale_of(position), visible=number == 0)
            layers.append(layer)
    return layers


def _folder(path: str) -> Path:
    return Path(path).parent if Path(path).name == RUN_FILE else Path(path)


def _layers(run: Run, position: Position) -> list[Layer]:
    layers = []
    if position.metadata().shape:
        layers += _image_layers(position, PositionImages(run, position))
        labels = _lazy_movie(position, functools.partial(_labels, position), np.uint32)
        layers.append(Layer(labels, {"name": "cells"}, "labels"))
    graph: dict[int, int] = {}
    places, features = zip(*track_rows(position, 0, graph), strict=True)
    if any(map(len, places)):  # napari refuses an empty layer of tracks
        options = {
            "name": "tracks",
            "graph": {daughter_id: [mother_id] for daughter_id, mother_id in graph.items()},
            "features": pd.concat(features, ignore_index=True).dropna(axis=1, how="all"),
        }
        layers.append(Layer(np.concatenate(places), options, "tracks"))
    return layers


def _image_layers(position: Position, images: PositionImages) -> list[Layer]:
    """The raw channels, and the previews too if the source is gone or its first or last frames are."""
    readers: list[tuple[str, Callable[[int], Array]]] = [
        (channel, functools.partial(images.raw, channel)) for channel in images.channels
    ]
    taken_frames = [frame for frame, _ in position.cell_counts()]
    if any(images.is_lost(frame) for frame in taken_frames[:1] + taken_frames[-1:]):
        readers.append(("preview", images.preview))
    layers = []
    for name, read_frame in readers:
        limits = _contrast_limits(read_frame, taken_frames[:CONTRAST_FRAMES] + taken_frames[-1:])
        options = {"name": name, "contrast_limits": limits, "blending": "additive", "rgb": False}
        layers.append(Layer(_lazy_movie(position, read_frame, np.float32), options, "image"))
    return layers


def _contrast_limits(read_frame: Callable[[int], Array], frames: list[int]) -> tuple[float, float]:
    """The darkest and the brightest value of the first of these frames that is not blank."""
    for frame in frames:
        image = read_frame(frame)
        darkest = float(np.nanmin(image))
        brightest = float(np.nanmax(image))
        if brightest > darkest:
            return darkest, brightest
    return 0.0, 1.0


def _labels(position: Position, frame: int) -> Array:
    (frame_slice,) = position.slices(masks=True, start=frame, stop=frame + 1)
    return frame_slice.paint(frame_slice.rows.track_id.astype(np.uint32))


def _lazy_movie(position: Position, read_frame: Callable[[int], Array], dtype: type[np.generic]) -> Any:
    """A Dask array of all frames, each of which is read when it is needed."""
    import dask.array

    metadata = position.metadata()
    shape = require_shape(metadata.shape)
    chunks = ((1,) * metadata.frame_count, *shape)
    empty = np.empty((0,) * len(chunks), dtype)
    return dask.array.map_blocks(lambda block_id: read_frame(block_id[0])[None], chunks=chunks, meta=empty)
