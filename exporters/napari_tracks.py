"""The arguments of napari's `add_tracks`, as the arrays `data`, `graph` and `scale` of an .npz file."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamtrack.columns import Floats
from streamtrack.runs.export import each_position
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run


def write(run: Run, path: Path, margin_px: int) -> None:
    for position, file in each_position(run, path, ".npz"):
        graph: dict[int, int] = {}
        with zipfile.ZipFile(file, "w") as archive, tempfile.TemporaryFile(dir=file.parent) as rows:
            count = sum(rows.write(part.tobytes()) for part in track_rows(position, margin_px, graph)) // 8
            width = 2 + position.facts()["ndim"]
            with archive.open("data.npy", "w", force_zip64=True) as entry:
                header = {"descr": "<f8", "fortran_order": False, "shape": (count // width, width)}
                np.lib.format.write_array_header_1_0(entry, header)
                rows.seek(0)
                shutil.copyfileobj(rows, entry)
            pairs = np.array(list(graph.items()), np.int64).reshape(-1, 2)
            for name, array in (("graph", pairs), ("scale", np.array(scale_of(position)))):
                with archive.open(f"{name}.npy", "w") as entry:
                    np.lib.format.write_array(entry, array)


def track_rows(position: Position, margin_px: int, graph: dict[int, int]) -> Iterator[Floats]:
    """Rows of id, t, (z), y, x. `graph` gains each daughter's mother, if she has rows: napari refuses any other."""
    seen: set[int] = set()
    for part in position.table_parts(margin_px):
        pairs = part[["track_id", "parent_id"]].drop_duplicates().to_numpy().tolist()
        seen.update(track for track, _ in pairs)
        graph.update((track, parent) for track, parent in pairs if parent in seen)
        yield np.ascontiguousarray(part.filter(["track_id", "frame", "z_px", "y_px", "x_px"]).to_numpy("<f8"))


def scale_of(position: Position) -> list[float]:
    """Frames stay frames. Space is in µm if the pixel size is known."""
    depth, pixel = position.calibration().voxel_size()
    return [1.0, *[depth, pixel, pixel][-position.facts()["ndim"] :]]
