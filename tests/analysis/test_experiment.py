"""From tracked runs to the tables of an experiment."""

import codecs
import itertools

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from streamtrack import Analysis, Live, Settings, StreamtrackError, export, open_run, track
from streamtrack.analysis.export import TABLES
from streamtrack.cli.commands import export as export_command
from streamtrack.report.page import write_report
from streamtrack.runs import cell_table
from streamtrack.simulation.movie import observations
from streamtrack.simulation.scene import FLAWLESS, Scene
from tests.scenes import discs, division_at, save_zarr, streamtrack

CONDITIONS = "well,drug,cells,replicate\nA1,DMSO,HeLa,1\nA2,DMSO,HeLa,2\nB1,=drug,HeLa,1\nB2,=drug,HeLa,2\n"


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """A cell divides in row A, and none in row B. The reporter is 3 times as bright in nuclei as around them."""
    folder = tmp_path_factory.mktemp("plate")
    (folder / "plate.csv").write_text(CONDITIONS)
    settings = Settings(pixel_size_um=0.5, interval_min=30)
    divisions = {"A1_s1": 8, "A1_s2": 8, "A2_s1": 6, "B1_s1": 99, "B2_s1": 99}
    with Live(folder / "run", channel="nuclei", detector=lambda image: image, settings=settings) as live:
        for name, frame in divisions.items():
            for cells in division_at(frame, 14):
                nuclei = discs(cells, (250, 150))
                cytoplasm = discs([(y, x, diameter + 12) for y, x, diameter in cells], (250, 150))
                reporter = np.select([nuclei > 0, cytoplasm > 0], [400, 200], 100).astype(np.uint16)
                live.push({"nuclei": nuclei, "KTR": reporter}, name)
    return live.wait()


def test_the_true_cycle_and_doubling_come_back_from_a_movie_of_two_cycles(tmp_path):
    scene = Scene(shape=(900, 900), cells=110, capacity=1e4, interval_min=30, death_share=0, clustering=0)
    frames = itertools.islice(observations(scene, FLAWLESS), 2 * 40 + 1)
    tables = [
        pd.DataFrame(seen.detections.centre_px, columns=["y", "x"]).assign(frame=t, area=seen.detections.area_px)
        for t, seen in enumerate(frames)
    ]
    pd.concat(tables).to_csv(tmp_path / "cells.csv", index=False)
    run = track(None, tmp_path / "run", detections=tmp_path / "cells.csv", settings=Settings(interval_min=30))
    summary = Analysis(run).summary().iloc[0]
    assert summary["cycle_median_min"] == pytest.approx(scene.cycle_min, rel=0.03)
    assert summary["doubling_min"] == pytest.approx(scene.cycle_min, rel=0.05)


def test_the_summary_has_a_row_for_each_position_with_its_conditions(plate, tmp_path):
    conditions = plate.path.with_name("plate.csv")
    done = streamtrack(
        "export", plate.path, "--format", "summary", "--conditions", conditions, "-o", tmp_path / "s.csv"
    )
    assert (done.returncode, done.stderr) == (0, "")
    summary = pd.read_csv(tmp_path / "s.csv")
    assert list(summary)[:5] == ["position", "well", "drug", "cells", "replicate"]
    assert summary["drug"].tolist() == ["DMSO"] * 3 + ["'=drug"] * 2
    assert summary["growth"].tolist() == ["growing"] * 3 + ["arrested"] * 2
    assert summary["doubling_min"].notna().tolist() == [True] * 3 + [False] * 2
    assert summary["ratio_KTR"].tolist() == pytest.approx([3] * 5)


def test_fields_of_one_well_are_one_observation(plate, tmp_path):
    analysis = Analysis(plate, plate.path.with_name("plate.csv"))
    wells = analysis.wells()
    assert wells[["well", "positions", "divisions"]].to_numpy().tolist()[:2] == [["A1", 2, 2], ["A2", 1, 1]]
    divisions = analysis.conditions().query("measure == 'divisions'")
    assert divisions[["drug", "wells", "mean"]].to_numpy().tolist() == [["DMSO", 2, 1.5], ["=drug", 2, 0]]
    assert divisions["difference"].tolist()[1] == -1.5
    assert analysis.growth()["condition_cells"].unique().tolist() == ["HeLa"]
    write_report(analysis, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "its difference from DMSO, HeLa" in page
    assert "Heat maps of the plate" in page


def test_conditions_can_be_a_data_frame(plate):
    file = plate.path.with_name("plate.csv")
    expected = Analysis(plate, file).layout
    assert_frame_equal(Analysis(plate, pd.read_csv(file)).layout, expected)
    assert_frame_equal(Analysis(plate, pd.read_csv(file, index_col="well")).layout, expected)


def test_wells_listed_without_a_drug_are_not_grouped_with_unlisted_ones(plate):
    analysis = Analysis(plate, pd.DataFrame({"well": ["A1", "B1"], "drug": [None, "taxol"]}), control="none")
    assert list(analysis.labels.values()) == ["none", "none", "not listed", "taxol", "not listed"]


@pytest.mark.parametrize("shape", [(200, 200), None])
def test_cells_at_the_edge_do_not_slow_the_growth(shape, tmp_path):
    """Every 20 frames each cell has doubled. That is not seen of those that stand along the edge, where some leave."""
    inner = [(y, x, 5 * (k % 4) + 2) for k, (y, x) in enumerate(itertools.product(range(40, 170, 40), repeat=2))]
    at_edge = [(y, x) for y in (1, 198) for x in range(1, 200, 39)]
    rows = []
    for t in range(21):
        rows += [(t, y, x, 80) for y, x in at_edge[: 12 if t < 10 else 8]]
        for y, x, division in inner:
            rows += [(t, y, x, 120)] if t < division else [(t, y, x - 6, 60), (t, y, x + 6, 60)]
    table = pd.DataFrame(rows, columns=["frame", "y", "x", "area"])
    table.to_csv(tmp_path / "cells.csv", index=False)
    images = save_zarr(tmp_path / "m.zarr", np.ones((21, *shape), np.uint8)) if shape else None
    growth = Analysis(track(images, tmp_path / "run", detections=tmp_path / "cells.csv")).growth()
    assert (growth["divisions"].sum(), growth["left"].sum(), growth["deaths"].sum()) == (16, 4, 0)
    assert growth["fold_growth"].iloc[-1] == pytest.approx(2)


def test_reporters_are_aligned_to_birth_and_division(plate):
    traces = Analysis(open_run(plate.path, "A1_s1")).traces().query("channel == 'KTR'").set_index("aligned_to")
    assert traces["offset_min"]["division"].tolist() == list(range(-240, 0, 30))
    assert traces["offset_frames"]["birth"].tolist() == list(range(6))
    assert traces["cells"]["birth"].tolist() == [2] * 6
    assert traces["ratio"].tolist() == pytest.approx([3] * 14)


def test_filters_leave_out_tracks_by_length_and_by_size(plate):
    run = open_run(plate.path, "A1_s1")
    walker = Analysis(run, min_frames=9).motion()
    assert walker[["frames", "path_um", "directionality"]].to_numpy().tolist() == [[14, 13, 1]]
    assert walker["speed_um_per_min"].tolist() == pytest.approx([1 / 30])
    small = Analysis(run, max_area_px=250)
    assert small.motion()["start_reason"].tolist() == ["born", "born"]
    assert set(small.msd()["track_id"]) == set(small.cells()["track_id"]) == set(small.motion()["track_id"])


def test_tables_do_not_depend_on_how_the_rows_are_read(plate, monkeypatch):
    run = open_run(plate.path, "A1_s1")
    whole = Analysis(run)
    expected = {name: getattr(whole, name)() for name in ("motion", "msd", "traces")}
    monkeypatch.setattr(cell_table, "PART_FRAMES", 3)
    in_parts = Analysis(run)
    for name, table in expected.items():
        assert_frame_equal(getattr(in_parts, name)(), table)


def test_the_cells_are_written_in_parts_also_if_the_positions_differ(tmp_path, monkeypatch):
    """The first position has no cell and no condition, and only the last has a reporter and text beyond ASCII."""
    with Live(tmp_path / "run", channel="nuclei", detector=lambda image: image) as live:
        for cells in division_at(4, 8):
            nuclei = discs(cells, (250, 150))
            live.push({"nuclei": np.zeros_like(nuclei)}, "A1")
            live.push({"nuclei": nuclei}, "A2")
            live.push({"nuclei": nuclei, "KTR": nuclei}, "A3")
    run = live.wait()
    conditions = pd.DataFrame({"well": ["A2", "A3"], "drug": ["DMSO", "5 µM taxol"], "cells": [100, 200]})
    expected = Analysis(run, conditions).cells()
    monkeypatch.setattr(cell_table, "PART_FRAMES", 3)
    export(run, "cells", tmp_path / "cells.csv", conditions=conditions)
    assert (tmp_path / "cells.csv").read_bytes().startswith(codecs.BOM_UTF8)
    written = pd.read_csv(tmp_path / "cells.csv")
    assert written["signal_KTR"].notna().groupby(written["drug"]).all().to_dict() == {"DMSO": False, "5 µM taxol": True}
    assert_frame_equal(written, expected, check_dtype=False)


def test_every_table_is_an_export_also_of_a_run_without_cells(tmp_path):
    with Live(tmp_path / "run", detector=lambda image: image) as live:
        live.push(np.zeros((20, 20), np.uint8))
    for name in TABLES:
        export(live.wait(), name, tmp_path / f"{name}.csv")
        assert len(pd.read_csv(tmp_path / f"{name}.csv").columns) > 3
    assert export_command.TABLES.split(", ") == list(TABLES)


def test_units_can_be_given_afterwards(plate):
    run = open_run(plate.path, "A1_s1", interval_min=10, pixel_size_um=2)
    table = run.table()
    assert (table["time_s"] == 600 * table["frame"]).all()
    assert (table["x_um"] == 2 * table["x_px"]).all()
    stored = Analysis(open_run(plate.path, "A1_s1")).summary()
    assert Analysis(run).summary()["doubling_min"][0] == pytest.approx(stored["doubling_min"][0] / 3)


@pytest.mark.parametrize(
    ("format_name", "options", "message"),
    [
        ("csv", {"min_frames": 3}, "These formats take them: summary"),
        ("summary", {"margin_px": 5}, "Leave out margin_px="),
        ("summary", {"group_by": "drug"}, "Give the conditions"),
        ("summary", {"control": "water"}, "not one condition"),
        ("sumary", {}, "Choose from: csv.*summary"),
    ],
)
def test_options_that_would_have_no_effect_are_refused(plate, format_name, options, message, tmp_path):
    with pytest.raises(StreamtrackError, match=message):
        export(plate, format_name, tmp_path / "t.csv", **options)
    assert not list(tmp_path.iterdir())
