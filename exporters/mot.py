"""MOTChallenge's result format, with the lineage file that CTMC adds. Frames and pixels count from 1."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamtrack.errors import StreamtrackError
from streamtrack.runs.export import file_names
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

from .spots import spots


def write(run: Run, path: Path, margin_px: int) -> None:
    path.mkdir()
    positions = run.positions() or {"0": run.position()}
    for position, name in zip(positions.values(), file_names(positions, "_track"), strict=True):
        if position.metadata().ndim == 3:
            raise StreamtrackError("MOTChallenge's format has no z. Use geff, trackmate or csv.")
        _write(position, path / f"{name}.txt", path / f"{name}_track.txt", margin_px)


def _write(position: Position, boxes: Path, lineage: Path, margin_px: int) -> None:
    spans: dict[int, list[int]] = {}
    with boxes.open("wb") as file:
        for part in spots(position, margin_px):
            width, height = (4 * np.sqrt(part[f"covariance_{axes}"]) for axes in ("xx", "yy"))
            left, top = part["x_px"] + 1.5 - width / 2, part["y_px"] + 1.5 - height / 2
            columns = [part["frame"] + 1, part["track_id"], *(own.round(2) for own in (left, top, width, height))]
            columns += [part["frame"] * 0 - 1] * 4
            table = pa.table([own.to_numpy() for own in columns], names=list("0123456789"))
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
            seen = part.groupby("track_id").agg(a=("frame", "min"), b=("frame", "max"), parent=("parent_id", "first"))
            for track, first, last, parent in seen.itertuples():
                spans.setdefault(track, [first + 1, 0, parent])[1] = last + 1
    lines = (f"{track} {a} {b} {parent if parent in spans else 0}\n" for track, (a, b, parent) in sorted(spans.items()))
    lineage.write_text("".join(lines), newline="\n")
