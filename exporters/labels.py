"""An OME-Zarr label image in which each cell holds its track id."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamtrack.exporting import Position, Run, each_position, require_shape, track_colours

CHUNK_PX = 2048
MOST_COLOURS = 20_000


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a zarr store for each position."""
    for position, store in each_position(run, path, ".ome.zarr"):
        _write(position, store, margin_px)


def _write(position: Position, store: Path, margin_px: int) -> None:
    metadata = position.metadata()
    shape = require_shape(metadata.shape)
    root = zarr.create_group(store)
    array = root.create_array(
        "0",
        shape=(metadata.frame_count, *shape),
        chunks=(1, *(min(side, CHUNK_PX) for side in shape)),
        dtype="uint32",
        dimension_names=["t", *metadata.axes],
    )
    track_ids: set[int] = set()
    for frame_slice in position.slices(margin_px, masks=True, stop=metadata.frame_count):
        array[frame_slice.frame] = frame_slice.paint(frame_slice.rows.track_id.astype(np.uint32))
        if len(track_ids) < MOST_COLOURS:
            track_ids.update(frame_slice.rows.track_id.tolist())
    root.attrs["ome"] = {
        "version": "0.5",
        "multiscales": [_multiscale(position)],
        "image-label": _colours(sorted(track_ids)[:MOST_COLOURS]),
    }


def _multiscale(position: Position) -> dict[str, Any]:
    """The axes and their steps. An axis whose step is unknown has no unit."""
    calibration = position.calibration()
    steps = [("t", "time", "second", calibration.interval_s)]
    steps += [(name, "space", "micrometer", calibration.step_um(name)) for name in position.metadata().axes]
    axes = []
    scale = []
    for name, kind, unit, step in steps:
        axes.append({"name": name, "type": kind, "unit": unit} if step else {"name": name, "type": kind})
        scale.append(step or 1.0)
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": scale}]}
    return {"name": position.name, "axes": axes, "datasets": [dataset]}


def _colours(track_ids: list[int]) -> dict[str, Any]:
    if not track_ids:
        return {}
    colours = zip(track_ids, track_colours(np.array(track_ids)).tolist(), strict=True)
    return {"colors": [{"label-value": track_id, "rgba": [*rgb, 255]} for track_id, rgb in colours]}
