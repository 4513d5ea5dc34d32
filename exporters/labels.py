"""An OME-Zarr label image in which each cell holds its track id."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamtrack.errors import StreamtrackError
from streamtrack.report.colours import track_colours
from streamtrack.runs.export import each_position
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run
from streamtrack.runs.slices import SHAPELESS

CHUNK_PX, MOST_COLOURS = 2048, 20_000


def write(run: Run, path: Path, margin_px: int) -> None:
    for position, store in each_position(run, path, ".ome.zarr"):
        _write(position, store, margin_px)


def _write(position: Position, store: Path, margin_px: int) -> None:
    metadata, known, seen = position.metadata(), position.calibration(), set[int]()
    if not (shape := metadata.shape):
        raise StreamtrackError(SHAPELESS)
    names, frames = "t" + "zyx"[-len(shape) :], metadata.frame_count
    root, chunks = zarr.create_group(store), (1, *(min(side, CHUNK_PX) for side in shape))
    array = root.create_array("0", shape=(frames, *shape), chunks=chunks, dtype="uint32", dimension_names=list(names))
    for piece in position.slices(margin_px, masks=True, stop=frames):
        array[piece.frame] = piece.paint(piece.rows.track_id.astype(np.uint32))
        if len(seen) < MOST_COLOURS:
            seen.update(piece.rows.track_id.tolist())
    steps = [known.interval_s, *map(known.step_um, names[1:])]
    axes = [
        {"name": name, "type": "time" if name == "t" else "space"}
        | ({"unit": "second" if name == "t" else "micrometer"} if step else {})
        for name, step in zip(names, steps, strict=True)
    ]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [step or 1.0 for step in steps]}]}
    ids = sorted(seen)[:MOST_COLOURS]
    colours = [
        {"label-value": k, "rgba": [*rgb, 255]}
        for k, rgb in zip(ids, track_colours(np.array(ids)).tolist(), strict=True)
    ]
    multiscale = {"name": position.name, "axes": axes, "datasets": [dataset]}
    ome: Any = {"version": "0.5", "multiscales": [multiscale], "image-label": {"colors": colours} if colours else {}}
    root.attrs["ome"] = ome
