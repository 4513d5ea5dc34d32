"""The arguments of napari's `add_tracks`, as the arrays `data`, `features`, `graph` and `scale` of an .npz file."""

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.exporting import Array, Floats, Position, Run, each_position

PLACE = ["track_id", "frame", "z_px", "y_px", "x_px"]
LONG_ARRAYS = ("data", "features")


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a file for each position."""
    for position, file in each_position(run, path, ".npz"):
        with zipfile.ZipFile(file, "w") as archive:
            graph = _write_rows(position, margin_px, archive, file.parent)
            pairs = np.array(list(graph.items()), np.int64).reshape(-1, 2)
            for name, array in (("graph", pairs), ("scale", np.array(scale_of(position)))):
                with archive.open(f"{name}.npy", "w") as entry:
                    np.lib.format.write_array(entry, array)


def _write_rows(position: Position, margin_px: int, archive: zipfile.ZipFile, folder: Path) -> dict[int, int]:
    """Write the arrays `data` and `features`, and return each daughter's mother."""
    graph: dict[int, int] = {}
    with contextlib.ExitStack() as opened:
        # An array's header states its length, so its rows are first gathered on disk.
        gathered = {name: opened.enter_context(tempfile.TemporaryFile(dir=folder)) for name in LONG_ARRAYS}
        row_count = 0
        for places, features in track_rows(position, margin_px, graph):
            arrays: dict[str, Array] = {"data": places, "features": _records(features)}
            row_count += len(places)
            for name, array in arrays.items():
                gathered[name].write(array.tobytes())
        for name, array in arrays.items():
            header = np.lib.format.header_data_from_array_1_0(array) | {"shape": (row_count, *array.shape[1:])}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array_header_2_0(entry, header)
                gathered[name].seek(0)
                shutil.copyfileobj(gathered[name], entry)
    return graph


def track_rows(position: Position, margin_px: int, graph: dict[int, int]) -> Iterator[tuple[Floats, pd.DataFrame]]:
    """Yield, a part at a time, rows of id, t, (z), y, x, and the same rows' measurements.

    `graph` gains each daughter's mother, if she has rows: napari refuses any other.
    """
    seen: set[int] = set()
    for part in position.table_parts(margin_px):
        pairs = part[["track_id", "parent_id"]].drop_duplicates().to_numpy().tolist()
        seen.update(track for track, _ in pairs)
        graph.update((track, parent) for track, parent in pairs if parent in seen)
        features = part.drop(columns=PLACE, errors="ignore").select_dtypes(["number", "bool"]).astype("float32")
        yield np.ascontiguousarray(part.filter(PLACE).to_numpy("<f8")), features


def _records(features: pd.DataFrame) -> Array:
    """As an array with a field for each column. An .npy header holds only Latin-1, so other letters are escaped."""
    escaped = features.rename(columns=lambda name: str(name).encode("latin-1", "backslashreplace").decode("latin-1"))
    return np.asarray(escaped.to_records(index=False)).view([(name, "float32") for name in escaped.columns])


def scale_of(position: Position) -> list[float]:
    """The step along each axis of a layer. Frames stay frames, and space is in µm if the pixel size is known."""
    voxel_depth, pixel_width = position.calibration().voxel_size()
    return [1.0, *(voxel_depth if axis == "z" else pixel_width for axis in position.metadata().axes)]
