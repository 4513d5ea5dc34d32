"""The table of frames: when and where each was taken, and how its tracking went."""

from typing import TYPE_CHECKING

import pandas as pd

from streamtrack.runs import event_log
from streamtrack.runs.database import Database
from streamtrack.runs.tables import with_position

if TYPE_CHECKING:
    from streamtrack.runs.position import Position

STORED_COLUMNS = {
    "frame": "int64",
    "time_s": "float64",
    "stage_x_um": "float64",
    "stage_y_um": "float64",
    "stage_z_um": "float64",
    "device": "str",
    "cells": "Int64",
    "diameter_px": "float64",
    "drift_y_px": "float64",
    "drift_x_px": "float64",
    "sharpness": "float64",
    "lag_s": "float64",
    "fallback": "str",
}


def frame_table(position: "Position", database: Database) -> pd.DataFrame:
    """One row for each frame up to the last that was tracked or had a fault at the microscope."""
    stored = {row[0]: row for row in database.query(f"SELECT {', '.join(STORED_COLUMNS)} FROM frames")}
    faults = event_log.faults_by_frame(position.log("warning").values())
    calibration = position.calibration()
    frames = range(max([*stored, *faults], default=-1) + 1)
    rows = []
    for frame in frames:
        _, stamped_s, *values = stored.get(frame, [None] * len(STORED_COLUMNS))
        rows.append((frame, calibration.time_s(frame, stamped_s), *values))
    table = pd.DataFrame(rows, columns=list(STORED_COLUMNS)).astype(STORED_COLUMNS)
    table["missing"] = table["cells"].isna()
    table["fault"] = pd.Series([faults.get(frame, "") for frame in frames], dtype="str")
    return with_position(table, position.name)
