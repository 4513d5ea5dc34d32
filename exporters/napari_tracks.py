"""The arguments of napari's `add_tracks`, as the arrays `data`, `features`, `graph` and `scale` of an .npz file."""

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Floats
from streamtrack.runs.export import each_position
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

PLACE = ["track_id", "frame", "z_px", "y_px", "x_px"]
LONG_ARRAYS = ("data", "features")


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a file for each position."""
    for position, file in each_position(run, path, ".npz"):
        graph: dict[int, int] = {}
        with zipfile.ZipFile(file, "w") as archive, contextlib.ExitStack() as opened:
            # An array's header states its length, so its rows are first gathered on disk.
            spills = {name: opened.enter_context(tempfile.TemporaryFile(dir=file.parent)) for name in LONG_ARRAYS}
            count = 0
            for data, features in track_rows(position, margin_px, graph):
                arrays: dict[str, Array] = {"data": data, "features": _records(features)}
                count += len(data)
                for name, array in arrays.items():
                    spills[name].write(array.tobytes())
            for name, array in arrays.items():
                header = np.lib.format.header_data_from_array_1_0(array) | {"shape": (count, *array.shape[1:])}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array_header_2_0(entry, header)
                    spills[name].seek(0)
                    shutil.copyfileobj(spills[name], entry)
            pairs = np.array(list(graph.items()), np.int64).reshape(-1, 2)
            for name, array in (("graph", pairs), ("scale", np.array(scale_of(position)))):
                with archive.open(f"{name}.npy", "w") as entry:
                    np.lib.format.write_array(entry, array)


def track_rows(position: Position, margin_px: int, graph: dict[int, int]) -> Iterator[tuple[Floats, pd.DataFrame]]:
    """Rows of id, t, (z), y, x, and the same rows' measurements.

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
    """Frames stay frames. Space is in µm if the pixel size is known."""
    depth, pixel = position.calibration().voxel_size()
    return [1.0, *[depth, pixel, pixel][-position.metadata().ndim :]]
