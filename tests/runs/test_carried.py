"""The further columns of a user's table."""

import numpy as np
import pandas as pd
import pytest

from streamtrack import Settings, export, track


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two cells, listed backwards in time. The second is missed in frame 4, and each frame has a faint speck first."""
    folder = tmp_path_factory.mktemp("carried")
    lines = ["frame;x;y;diameter;score;Mean GFP;phase;track_id;=note"]
    for t in reversed(range(9)):
        lines.append(f"{t};200;{40 * t};20;0,1;0;speck;0;")
        lines += [f"{t};50;50;20;0,9;{t},123456789;G1;7;=1+1"]
        lines += [f"{t};{120 + t};50;20;0,8;;Sµ;8;"] * (t != 4)
    (folder / "cells.csv").write_text("\n".join(lines), "utf-8")
    return track(None, folder / "run", detections=folder / "cells.csv", settings=Settings(min_score=0.5))


def test_each_row_has_the_values_of_its_detection(run):
    table = run.table()
    still = table[table["x_px"] == 50]
    assert still["Mean GFP"].tolist() == [float(f"{t}.123456789") for t in range(9)]
    assert set(still["input_track_id"]) == {7}
    assert table[table["x_px"] > 100]["phase"].fillna("").tolist() == ["Sµ"] * 4 + [""] + ["Sµ"] * 4
    assert list(run.table(frames=range(0))) == list(table)


def test_they_survive_linking_again(run, tmp_path):
    again = track(None, tmp_path / "run", detections=run.path)
    assert again.table()["phase"].equals(run.table()["phase"])


def test_exports_keep_their_digits_and_run_no_formula(run, tmp_path):
    for format_name in ("csv", "cells", "parquet", "geff", "napari"):
        export(run, format_name, tmp_path / format_name)
    for name in ("csv", "cells"):
        first = pd.read_csv(tmp_path / name).query("x_px == 50").iloc[0]
        assert (first["Mean GFP"], first["'=note"]) == (0.123456789, "'=1+1")
    assert pd.read_parquet(tmp_path / "parquet")["=note"].dropna().tolist() == ["=1+1"] * 9
    with np.load(tmp_path / "napari") as saved:
        np.testing.assert_allclose(saved["features"]["Mean GFP"], run.table()["Mean GFP"], rtol=1e-6)
