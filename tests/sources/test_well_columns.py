"""Wells that a table gives by row and column."""

import pandas as pd
import pytest

from streamtrack import Settings, track


@pytest.mark.parametrize("names", [("WellRow", "WellColumn"), ("Metadata_WellRow", "Metadata_WellCol")])
def test_each_well_is_a_position(names, tmp_path):
    rows = [(row, column, frame, 50 + frame, 50) for row in "AB" for column in (1, 2) for frame in range(3)]
    pd.DataFrame(rows, columns=[*names, "frame", "x", "y"]).to_csv(tmp_path / "cells.csv", index=False)
    run = track(None, tmp_path / "run", detections=tmp_path / "cells.csv", settings=Settings(diameter_px=10))
    assert list(run.positions()) == ["A_1", "A_2", "B_1", "B_2"]
