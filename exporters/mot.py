"""MOTChallenge's result format, with the lineage file that CTMC adds. Frames and pixels count from 1."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from streamtrack import StreamtrackError
from streamtrack.exporting import Position, Run, file_names

UNUSED_COLUMNS = ("confidence", "world_x", "world_y", "world_z")


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a folder that has NAME.txt and NAME_track.txt for each position."""
    path.mkdir()
    positions = run.positions() or {"0": run.position()}
    for position, name in zip(positions.values(), file_names(positions, "_track"), strict=True):
        if position.metadata().ndim == 3:
            raise StreamtrackError("MOTChallenge's format has no z. Use geff, trackmate or csv.")
        _write(position, path / f"{name}.txt", path / f"{name}_track.txt", margin_px)


def _write(position: Position, boxes_file: Path, lineage_file: Path, margin_px: int) -> None:
    first_rows = []
    last_rows = []
    with boxes_file.open("wb") as file:
        for part in position.table_parts(margin_px, covariance=True):
            pyarrow.csv.write_csv(_boxes(part), file, pyarrow.csv.WriteOptions(include_header=False))
            rows = part[["track_id", "frame", "parent_id"]]
            first_rows.append(rows.drop_duplicates("track_id", keep="first"))
            last_rows.append(rows.drop_duplicates("track_id", keep="last"))
    tracks = pd.concat(first_rows + last_rows).groupby("track_id")
    lineage = pd.DataFrame({"first": tracks["frame"].min() + 1, "last": tracks["frame"].max() + 1})
    parent_ids = tracks["parent_id"].first()
    lineage["parent"] = parent_ids.where(parent_ids.isin(lineage.index), 0)  # the margin may leave a mother out
    lineage.to_csv(lineage_file, sep=" ", header=False, lineterminator="\n")


def _boxes(part: pd.DataFrame) -> pa.Table:
    """The box around each row's ellipse. In this format, the first pixel reaches from 1 to 2."""
    width = 4 * np.sqrt(part["covariance_xx"])
    height = 4 * np.sqrt(part["covariance_yy"])
    columns = {
        "frame": part["frame"] + 1,
        "id": part["track_id"],
        "left": (part["x_px"] + 1.5 - width / 2).round(2),
        "top": (part["y_px"] + 1.5 - height / 2).round(2),
        "width": width.round(2),
        "height": height.round(2),
    }
    return pa.table(columns | dict.fromkeys(UNUSED_COLUMNS, np.full(len(part), -1)))
