"""GEFF, the graph exchange format of the live image tracking tools. Places are in pixels, with a scale if known."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from streamtrack.exporting import Array, Position, Run, each_position, file_names

from .spots import NO_NODE, spots

CHUNK_ROWS = 50_000
RENAMED = {"frame": "t", "z_px": "z", "y_px": "y", "x_px": "x"}
LEFT_OUT = ("position", "node", "before", "parent_id")


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a zarr store for each position."""
    for position, store in each_position(run, path, ".geff"):
        _write(position, store, margin_px)


def _write(position: Position, store: Path, margin_px: int) -> None:
    axes = position.metadata().axes
    root = zarr.create_group(store, zarr_format=2)
    for group in ("nodes/props", "edges/props"):
        root.create_group(group)
    arrays: dict[str, zarr.Array[Any]] = {}
    described: dict[str, dict[str, str]] = {}

    def append(name: str, values: Array) -> None:
        if name in arrays:
            arrays[name].append(values)
        else:
            arrays[name] = _new_array(store / name, values)

    for part in spots(position, margin_px):
        append("nodes/ids", part["node"].to_numpy(np.uint64))
        append("edges/ids", part.loc[part["before"] != NO_NODE, ["before", "node"]].to_numpy(np.uint64))
        properties = _node_properties(part, axes)
        for (name, values), key in zip(properties.items(), file_names(properties), strict=True):
            if key not in described:
                zarr.create_group(store / "nodes/props" / key, zarr_format=2)
            described[key] = {"identifier": key, "dtype": str(values.dtype), "name": name}
            append(f"nodes/props/{key}/values", values)
            if values.dtype.kind == "f" and name not in (*axes, "ellipsoid"):
                append(f"nodes/props/{key}/missing", np.isnan(values))

    track_properties = {"lineage": "lineage"}
    # A margin or a correction may leave a mother one daughter only, and the two would have to be one tracklet.
    if not margin_px and not _has_sole_daughter(position):
        track_properties["tracklet"] = "track_id"
    root.attrs["geff"] = {
        "geff_version": "1.3",
        "directed": True,
        "axes": _axes(position),
        "node_props_metadata": described,
        "edge_props_metadata": {},
        "ellipsoid": "ellipsoid",
        "track_node_props": track_properties,
        "extra": {"streamtrack": {"position": position.name}},
    }


def _new_array(folder: Path, values: Array) -> "zarr.Array[Any]":
    """Make an array by its own path. Through a group, zarr would look at every group above it again."""
    return zarr.create_array(folder, data=values, chunks=(CHUNK_ROWS, *values.shape[1:]), zarr_format=2)


def _node_properties(part: pd.DataFrame, axes: str) -> dict[str, Array]:
    """The table's numbers by their names in GEFF, and an ellipsoid whose eigenvalues are the squared semi-axes."""
    properties = {}
    for name in part.select_dtypes(["number", "bool"]).columns:
        if name not in LEFT_OUT and not name.startswith("covariance_"):
            properties[RENAMED.get(name, name)] = part[name].to_numpy()
    entries = [part[f"covariance_{max(row, column)}{min(row, column)}"] for row in axes for column in axes]
    properties["ellipsoid"] = (len(axes) + 2) * np.column_stack(entries).reshape(-1, len(axes), len(axes))
    return properties


def _axes(position: Position) -> list[dict[str, Any]]:
    calibration = position.calibration()
    time: dict[str, Any] = {"name": "t", "type": "time", "unit": "frame"}
    if calibration.interval_s:
        time |= {"scale": calibration.interval_s, "scaled_unit": "second"}
    axes = [time]
    for name in position.metadata().axes:
        axis: dict[str, Any] = {"name": name, "type": "space", "unit": "pixel"}
        if calibration.step_um(name):
            axis |= {"scale": calibration.step_um(name), "scaled_unit": "micrometer"}
        axes.append(axis)
    return axes


def _has_sole_daughter(position: Position) -> bool:
    if not position.correction_count():
        return False
    daughter_counts = Counter(record.parent_id for record in position.records() if record.parent_id)
    return 1 in daughter_counts.values()
