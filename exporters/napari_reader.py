"""A napari plug-in: opens a run's folder as images, labels and tracks. Frames are read as they are looked at."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamtrack.columns import Array
from streamtrack.footage import Recall
from streamtrack.runs.format import is_run
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run

from .napari_tracks import scale_of, track_rows

Layer = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str], list[Layer]] | None:
    return read if isinstance(path, str) and is_run(Path(path)) else None


def read(path: str) -> list[Layer]:
    """Of several positions, only the first starts out visible."""
    run, layers = open_run(path), list[Layer]()
    for k, (name, position) in enumerate(run.positions().items()):
        for data, options, kind in _layers(position, Recall(run, name)):
            title = f"{name} " * (len(run.positions()) > 1) + options.pop("name")
            layers.append((data, options | {"name": title, "scale": scale_of(position), "visible": not k}, kind))
    return layers


def _layers(position: Position, recall: Recall) -> list[Layer]:
    metadata, graph, layers = position.metadata(), dict[int, int](), list[Layer]()
    shape = tuple(metadata.shape or ())

    def painted(t: int) -> Array:
        with contextlib.closing(position.slices(masks=True, start=t, stop=t + 1)) as pieces:
            piece = next(pieces)
        return piece.paint(piece.rows.track_id.astype(np.uint32))

    def movie(frame: Callable[[int], Array], dtype: Any) -> Any:
        import dask.array

        chunks, meta = ((1,) * (metadata.frame_count), *shape), np.empty((0,) * (len(shape) + 1), dtype)
        return dask.array.map_blocks(lambda block_id: frame(block_id[0])[None], chunks=chunks, meta=meta)

    for name in recall.channels():
        images = movie(functools.partial(recall.image, name), np.float32)
        some = (recall.image(name, t) for t, _ in position.cell_counts()[:12])  # it may be absent from the first
        first = next((own for own in some if np.nanmax(own) > np.nanmin(own)), np.array([0, 1]))
        limits = float(np.nanmin(first)), float(np.nanmax(first))
        layers.append(
            (images, {"name": name, "contrast_limits": limits, "blending": "additive", "rgb": False}, "image")
        )
    if shape:
        layers.append((movie(painted, np.uint32), {"name": "cells"}, "labels"))
    data, features = zip(*track_rows(position, 0, graph), strict=True)
    if len(rows := np.concatenate(data)):  # napari refuses an empty one
        mothers = {child: [parent] for child, parent in graph.items()}
        measured = pd.concat(features, ignore_index=True).dropna(axis=1, how="all")
        layers.append((rows, {"name": "tracks", "graph": mothers, "features": measured}, "tracks"))
    return layers
