"""GEFF, the graph exchange format of the live image tracking tools. Places are in pixels, with a scale if known."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamtrack.columns import Array
from streamtrack.runs.export import each_position, file_names
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

from .spots import spots

CHUNK_ROWS = 50_000
RENAMED = {"frame": "t", "z_px": "z", "y_px": "y", "x_px": "x"}
LEFT_OUT = ("position", "node", "before", "parent_id")


def write(run: Run, path: Path, margin_px: int) -> None:
    for position, store in each_position(run, path, ".geff"):
        _write(position, store, margin_px)


def _write(position: Position, store: Path, margin_px: int) -> None:
    root, axes = zarr.create_group(store, zarr_format=2), position.metadata().axes
    arrays: dict[str, zarr.Array[Any]] = {}
    described: dict[str, dict[str, str]] = {}
    root.create_group("edges/props")

    def append(name: str, values: Array) -> None:
        if name not in arrays:
            shape = values.shape[1:]
            arrays[name] = root.create_array(name, shape=(0, *shape), chunks=(CHUNK_ROWS, *shape), dtype=values.dtype)
        arrays[name].append(values)

    for part in spots(position, margin_px):
        append("nodes/ids", part["node"].to_numpy(np.uint64))
        append("edges/ids", part.loc[part["before"] >= 0, ["before", "node"]].to_numpy(np.uint64))
        numeric = part.select_dtypes(["number", "bool"])
        names = [name for name in numeric if name not in LEFT_OUT and not str(name).startswith("covariance_")]
        props = {RENAMED.get(str(name), str(name)): part[name].to_numpy() for name in names}
        # Its eigenvalues are the squared semi-axes.
        entries = [part[f"covariance_{max(a, b)}{min(a, b)}"] for a in axes for b in axes]
        props["ellipsoid"] = (len(axes) + 2) * np.column_stack(entries).reshape(-1, len(axes), len(axes))
        for (name, values), key in zip(props.items(), file_names(props), strict=True):
            described[key] = {"identifier": key, "dtype": str(values.dtype), "name": name}
            append(f"nodes/props/{key}/values", values)
            if values.dtype.kind == "f" and name not in (*axes, "ellipsoid"):
                append(f"nodes/props/{key}/missing", np.isnan(values))

    calibration = position.calibration()
    steps = [("t", "time", "frame", calibration.interval_s, "second")]
    steps += [(axis, "space", "pixel", calibration.step_um(axis), "micrometer") for axis in axes]
    # A margin or a correction may leave a mother one daughter only, and the two would have to be one tracklet.
    sole_daughters = (
        position.correction_count() and 1 in Counter(r.parent_id for r in position.records() if r.parent_id).values()
    )
    root.attrs["geff"] = {
        "geff_version": "1.3",
        "directed": True,
        "axes": [
            {"name": name, "type": kind, "unit": unit} | ({"scale": step, "scaled_unit": scaled} if step else {})
            for name, kind, unit, step, scaled in steps
        ],
        "node_props_metadata": described,
        "edge_props_metadata": {},
        "ellipsoid": "ellipsoid",
        "track_node_props": {"lineage": "lineage"} | ({} if margin_px or sole_daughters else {"tracklet": "track_id"}),
        "extra": {"streamtrack": {"position": position.name}},
    }
