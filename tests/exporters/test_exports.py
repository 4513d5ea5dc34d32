import numpy as np
import pandas as pd
import pytest
import tifffile
from ctc_metrics import validate_sequence

from streamtrack import StreamtrackError, track
from streamtrack.runs.export import export
from tests.scenes import SHAPE, discs, division_at, save_tiffs


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A division, a gap, an empty frame, and a cell that dips into the margin and returns."""
    frames = [[*cells, (16 + abs(t - 10) * 2, 300, 16)] for t, cells in enumerate(division_at(8))]
    frames[4].pop(0)
    frames[15] = []
    folder = tmp_path_factory.mktemp("export")
    return track(None, folder / "run", labels=save_tiffs(folder / "labels", map(discs, frames)))


@pytest.mark.parametrize("margin", [0, 28])
def test_both_formats_hold_the_same_rows_and_the_challenges_checker_accepts_them(run, margin, tmp_path):
    export(run, "csv", tmp_path / "t.csv", margin)
    export(run, "ctc", tmp_path / "ctc", margin)
    assert validate_sequence(str(tmp_path / "ctc"), threads=1)["Valid"]
    table = pd.read_csv(tmp_path / "t.csv", dtype={"position": str})
    pd.testing.assert_frame_equal(table, run.table(margin), atol=1e-4, check_dtype=False)
    assert len(table) == len(run.table()) - (3 if margin else 0)
    for frame, rows in table.groupby("frame"):
        mask = tifffile.imread(tmp_path / "ctc" / f"mask{frame:03d}.tif")
        assert (mask.shape, mask.dtype) == (SHAPE, np.uint16)
        under = mask[rows.y_px.round().astype(int), rows.x_px.round().astype(int)]
        assert sorted(under) == np.unique(mask)[1:].tolist()
        assert margin or under.tolist() == rows.track_id.tolist()


def test_a_gap_is_no_division_and_a_return_from_the_margin_stays_linked(run, tmp_path):
    export(run, "ctc", tmp_path / "ctc", 28)
    lines = np.loadtxt(tmp_path / "ctc" / "res_track.txt", int).tolist()
    assert lines == [[1, 0, 8, 0], [2, 0, 7, 0], [3, 0, 19, 0], [4, 8, 19, 2], [5, 8, 19, 2], [6, 12, 19, 1]]
    assert run.table().query("estimated").area_px.isna().tolist() == [True] * 5


def test_a_movie_without_cells_exports(tmp_path):
    run = track(save_tiffs(tmp_path / "frames", np.full((3, 40, 50), 9, np.uint8)), tmp_path / "run")
    export(run, "csv", tmp_path / "t.csv")
    export(run, "ctc", tmp_path / "ctc")
    assert pd.read_csv(tmp_path / "t.csv").columns[:6].tolist() == [
        "position",
        "frame",
        "track_id",
        "parent_id",
        "y_px",
        "x_px",
    ]
    assert [tifffile.imread(file).max() for file in (tmp_path / "ctc").glob("*.tif")] == [0, 0, 0]


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(run, tmp_path):
    (tmp_path / "t.csv").write_text("mine")
    with pytest.raises(StreamtrackError, match="already exists"):
        export(run, "csv", tmp_path / "t.csv")
    with pytest.raises(StreamtrackError, match="Change margin_px="):
        export(run, "ctc", tmp_path / "ctc", 500)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.csv", "mine")]
