"""Which field of view and which frame each row of a table belongs to."""

import numpy as np
import pandas as pd
import pytest

from streamtrack import Settings, StreamtrackError, open_run, track
from streamtrack.sources.given import GivenTable
from streamtrack.sources.tables.source import DetectionTable
from tests.sources.reading import Said, poll_frames, poll_positions


def read(table, folder, encoding="utf-8", **settings):
    """{position: [(frame, time, the x of its cells)]}"""
    file = folder / "cells.csv"
    pd.DataFrame(table).assign(y=5, diameter=10).to_csv(file, index=False, encoding=encoding)
    positions = poll_positions(DetectionTable(file, Settings(**settings)))
    return {
        name: [(f.index, f.time_s, *f.detections.centre_px[:, 1]) for f in poll_frames(source)]
        for name, source in positions
    }


def four_fields(**columns):
    """The cell of field k lies at x = k, in frames 0 and 1."""
    return {"frame": [0] * 4 + [1] * 4, "x": [0, 1, 2, 3] * 2} | {name: list(v) * 2 for name, v in columns.items()}


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"well": "AABB", "site": "1212"}, "A_1 A_2 B_1 B_2"),
        ({"FOV": [1.0, 2.0, 1.0, 2.0], "Well": "AABB"}, "A_1 A_2 B_1 B_2"),
        ({"Metadata_Well": "ABCD", "Metadata_Series": "0000"}, "A B C D"),
        ({"Metadata_Plate": "PPQQ", "Metadata_Well": "AAAA", "Metadata_Site": "1212"}, "P_1 P_2 Q_1 Q_2"),
        ({"position": "1212", "well_id": "AABB"}, "A_1 A_2 B_1 B_2"),
        ({"position": "abcd", "well": "AABB", "condition": "xxyy"}, "a b c d"),
        ({"Row": "2233", "Column": "4444", "Field": "1212"}, "2_1 2_2 3_1 3_2"),
        ({"site": ["1", "01", "1.1", "1.10"]}, "1 01 1.1 1.10"),
        ({"treatment": "ccdd", "fov": "1212"}, "c_1 c_2 d_1 d_2"),
        ({"filename": "abcd"}, "a b c d"),
        ({"FileName_DAPI": "abcd"}, "a b c d"),
        ({"Metadata_FileLocation": "abcd"}, "a b c d"),
        ({"Well No.": "1122", "XY Position": "1212"}, "1_1 1_2 2_1 2_2"),
        ({"Stage Label": "abcd"}, "a b c d"),
        ({"Multipoint Index": "1234"}, "1 2 3 4"),
    ],
)
def test_every_column_that_tells_fields_apart_is_used(columns, names, tmp_path):
    expected = {name: [(0, None, k), (1, None, k)] for k, name in enumerate(names.split())}
    assert read(four_fields(**columns), tmp_path) == expected


@pytest.mark.parametrize(
    "columns",
    [{"treatment": ["before", "after"]}, {"file": ["t0.tif", "t1.tif"]}, {"row": [200, 201], "col": [7.5, 8]}],
)
def test_a_column_that_only_changes_with_time_splits_no_movie(columns, tmp_path):
    assert list(read({"frame": [0, 1], "x": [7, 8]} | columns, tmp_path)) == ["0"]


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 5, 6], [1, 3, 5, 2, 4, 6]])
def test_cellprofiler_numbers_its_images_across_wells(numbers, tmp_path):
    table = {"ImageNumber": numbers, "Metadata_Frame": 0, "Metadata_Well": list("AAABBB"), "Location_Center_X": 9}
    frames = [(t, None, 9) for t in range(3)]
    assert read(table, tmp_path) == {"A": frames, "B": frames}


@pytest.mark.parametrize(
    ("column", "values", "frames", "times_s"),
    [
        ("time", [0, 300, 601], [0, 1, 2], [None] * 3),
        ("Time", [0, 300, 600, 7800], [0, 1, 2, 3], [None] * 4),
        ("t", [0, 300, 601], [0, 1, 2], [None] * 3),
        ("time", [-0.25, 0, 0.25], [0, 1, 2], [None] * 3),
        ("timestamp", [1_700_000_000, 1_700_000_300, 1_700_000_601], [0, 1, 2], [None] * 3),
        ("time", [1, 2, 4], [1, 2, 4], [None] * 3),
        ("t", [0, 5, 15], [0, 1, 3], [None] * 3),
        ("Metadata_Time", [0, 1, 2], [0, 1, 2], [None] * 3),
        ("ElapsedTime-ms", [0, 5000, 11_000], [0, 1, 2], [0, 5, 11]),
        ("Time (min)", [0, 5, 11], [0, 1, 2], [0, 300, 660]),
        ("time", ["01/03/2024 23:55", "02/03/2024 00:00", "02/03/2024 00:05"], [0, 1, 2], [0, 300, 600]),
        ("time", ["3/1/24 11:55 PM", "3/2/24 12:00 AM", "3/2/24 1:00 AM"], [0, 1, 2], [0, 300, 3900]),
        ("time", ["12.03.2024 10:00", "13.03.2024 10:00"], [0, 1], [0, 86_400]),
        ("time", ["29 Feb 2024 23:55:30", "1 Mar 2024 0:00:30"], [0, 1], [0, 300]),
        ("time", ["0:00:00", "12:30:00", "25:00:01"], [0, 1, 2], [0, 45_000, 90_001]),
        ("time", ["2024-03-01 23:55", "2024/03/02 00:00", "2024-03-02T00:05:01"], [0, 1, 2], [0, 300, 601]),
    ],
)
def test_times_are_never_taken_for_frame_numbers(column, values, frames, times_s, tmp_path):
    found = read({column: values, "x": 9}, tmp_path)["0"]
    assert [frame for frame in found if len(frame) == 3] == [(t, s, 9) for t, s in zip(frames, times_s, strict=True)]


@pytest.mark.parametrize("times", [[45352.41, 45352.42], ["01/03/2024 10:00", "02/03/2024 10:00"]])
def test_times_beside_frame_numbers_are_not_dropped_silently(times):
    rows = pd.DataFrame({"frame": [0, 1], "time": times, "x": 9, "y": 9, "diameter": 9})
    said = Said()
    list(poll_positions(DetectionTable(GivenTable(rows), Settings()), said))
    (warning,) = said.warnings
    assert "in the column time are not used" in warning


def test_a_frame_has_the_time_of_any_of_its_rows(tmp_path):
    assert read({"frame": [0, 0], "time_s": [None, 60], "x": [1, 50]}, tmp_path) == {"0": [(0, 60, 1, 50)]}


@pytest.mark.parametrize(("label_rows", "labels"), [(False, [8, 7]), (True, [2, 1])])
def test_detections_can_be_labelled_by_row_in_place_of_their_ids(label_rows, labels, tmp_path):
    (tmp_path / "cells.csv").write_text("frame,x,y,id\n1,5,5,7\n0,5,5,8\n")
    _, source = next(poll_positions(DetectionTable(tmp_path / "cells.csv", Settings(), label_rows)))
    assert [frame.detections.label[0] for frame in poll_frames(source)] == labels


def test_the_interval_gives_times_their_unit(tmp_path):
    found = read({"time": [0, 5, 10, 130], "x": 9}, tmp_path, interval_min=5)["0"]
    assert [time_s for _, time_s, _ in found] == [0, 300, 600, 7800]


def test_positions_that_have_their_own_clock_readings_get_no_empty_frames(tmp_path):
    found = read({"time_s": [0, 300, 600, 4, 304, 604, 300, 600], "well": list("AAABBBCC"), "x": 9}, tmp_path)
    assert found["B"] == [(0, 4, 9), (1, 304, 9), (2, 604, 9)]
    assert found["C"] == [(1, 300, 9), (2, 600, 9)]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (four_fields(well=["A", "Bä", "Bö", "C"]), "Line 3 .* not UTF-8"),
        ({"frame": [0], "x (µm)": [1]}, "not UTF-8"),
        (four_fields(well=["A", "", "B", ""]), "Line 3 .* has no well"),
        (four_fields() | {"image": list("abcdefgh")}, "Add a column position"),
        ({"time": ["23:50:00", "23:55:00", "00:00:00"], "x": 9}, "midnight"),
        ({"time": ["01/03/2024 10:00", "02/03/2024 10:00"], "x": 9}, "Line 2 .* like 01:30:00 or 2024-03-01"),
        ({"time": ["00:00:00", "5:00"], "x": 9}, "Line 3 .* like 01:30:00"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(table, words, tmp_path):
    with pytest.raises(StreamtrackError, match=words):
        read(table, tmp_path, encoding="cp1252")


def test_two_sites_of_a_well_are_tracked_apart(tmp_path):
    time, site = np.indices((6, 2)).reshape(2, -1)
    table = pd.DataFrame({"well": "B2", "site": site + 1, "time": 300 * time + time % 2, "x": 50 + site, "y": 50})
    table.to_csv(tmp_path / "cells.csv", index=False)
    run = track(None, tmp_path / "run", detections=tmp_path / "cells.csv", settings=Settings(diameter_px=20))
    assert run.table().groupby(["position", "track_id"]).frame.agg(list).to_dict() == {
        ("B2_1", 1): list(range(6)),
        ("B2_2", 1): list(range(6)),
    }


def test_a_run_does_not_get_the_same_cells_again_under_other_names(tmp_path):
    """Version 0.2.0 took all sites of a well for one position."""
    file = tmp_path / "cells.csv"
    rows = pd.DataFrame(four_fields(well="AABB", site="1212")).assign(x=[20, 60] * 4, y=9, diameter=9)
    rows.query("well == 'A'").drop(columns="site").to_csv(file, index=False)
    track(None, tmp_path / "run", detections=file)
    rows.drop(columns="site").to_csv(file, index=False)
    track(None, tmp_path / "run", detections=file, positions=["B"])
    rows.to_csv(file, index=False)
    with pytest.raises(StreamtrackError, match=r"has the position 'A'.*such as 'A_1'"):
        track(None, tmp_path / "run", detections=file)
    assert list(open_run(tmp_path / "run").positions()) == ["A", "B"]


def colonies(count=2, cells=30, frames=4, shared=False):
    """One table after another, of cells that keep clear of each other. If `shared`, all lie in one field."""
    random = np.random.default_rng(0)
    grid = 30.0 * np.indices((8, 8)).reshape(2, -1).T
    places = random.permutation(grid)
    parts = []
    for group in range(count):
        group_places = places[group * cells :][:cells] if shared else random.permutation(grid)[:cells] + group
        parts += [
            pd.DataFrame(group_places + t, columns=["y", "x"]).assign(frame=t, group=group + 1) for t in range(frames)
        ]
    return pd.concat(parts, ignore_index=True).assign(diameter=20)


def cell_counts(table):
    positions = poll_positions(DetectionTable(GivenTable(table), Settings()))
    return {name: [len(frame.detections) for frame in poll_frames(source)] for name, source in positions}


@pytest.mark.parametrize(
    ("column", "shared", "shuffled"),
    [("embryo", True, False), ("ROI", False, True), ("Sample ID", True, True), ("Versuch", False, False)],
)
def test_a_column_with_a_free_name_tells_fields_apart_if_the_table_shows_it(column, shared, shuffled):
    table = colonies(shared=shared).rename(columns={"group": column})
    table["bright"] = np.tile(np.arange(30) % 2, 8)
    assert cell_counts(table.sample(frac=1, random_state=0) if shuffled else table) == {"1": [30] * 4, "2": [30] * 4}


def test_samples_that_take_turns_with_their_own_times_are_fields():
    table = colonies().rename(columns={"group": "sample"})
    table["time_s"] = 300 * table.pop("frame") + 150 * table["sample"]
    assert cell_counts(table) == {"1": [30] * 4, "2": [30] * 4}


@pytest.mark.parametrize(("column", "order"), [("cell_type", []), ("GFP class", []), ("colour", ["frame", "x"])])
def test_a_column_that_describes_cells_makes_no_positions(column, order):
    table = colonies(shared=True).rename(columns={"group": column}).sort_values(order)
    table["particle"] = (table.y - table.frame) * 1000 + table.x - table.frame
    assert cell_counts(table) == {"0": [60] * 4}
    assert cell_counts(table.drop(columns=column).sort_values(["particle", "frame"])) == {"0": [60] * 4}


@pytest.mark.parametrize("order", [["group", "frame"], ["frame", "group"]])
def test_a_column_that_may_do_either_is_refused(order):
    with pytest.raises(StreamtrackError, match=r"column group may tell fields.*position.*cell_group"):
        cell_counts(colonies(shared=True).sort_values(order))


@pytest.mark.parametrize(("column", "per_s"), [("time_s", 1), ("time_ms", 1000), ("time", 1000), ("t", 1 / 60)])
@pytest.mark.parametrize("steps_ms", [[1], [3, 0, 7, 1, 40]])
def test_rows_with_times_of_their_own_are_gathered_into_frames(column, per_s, steps_ms):
    table = colonies(count=1).drop(columns="group")
    starts_s = np.array([0, 300, 600, 7800])[table.pop("frame")]
    table[column] = np.round((starts_s + np.tile(np.resize(steps_ms, 30).cumsum(), 4) / 1000) * per_s, 9)
    assert cell_counts(table) == {"0": [30] * 4}


def test_quick_frames_between_pauses_stay_frames():
    times_s = np.add.outer([0, 600, 1200], [0, 0.01, 0.02, 0.03]).ravel()
    assert cell_counts(pd.DataFrame({"time_s": times_s, "x": 6 * np.arange(12), "y": 9})) == {"0": [1] * 12}
    table = colonies(count=1, frames=12)
    assert cell_counts(table.assign(time_s=times_s[table.pop("frame")])) == {"0": [30] * 12}


def test_rows_whose_own_times_have_no_gaps_are_refused():
    with pytest.raises(StreamtrackError, match="Add a column frame"):
        cell_counts(colonies(count=1).drop(columns="frame").assign(time_s=np.arange(120)))


def test_the_keys_of_joined_dataframes_and_tuples_of_names_tell_fields_apart():
    table = colonies()
    parts = {f"e{group}": part.drop(columns="group") for group, part in table.groupby("group")}
    assert list(cell_counts(pd.concat(parts))) == ["e1", "e2"]
    assert list(cell_counts(table.assign(position=[("A", group) for group in table.pop("group")]))) == ["A_1", "A_2"]


@pytest.mark.parametrize(
    ("frames", "images", "words"),
    [([1, 2, 3], 3, "from 1, subtract 1"), ([0, 2, 4], 5, "just the images"), ([0, 2, 4], 3, ""), ([0, 1, 2], 5, "")],
)
def test_a_table_is_never_measured_on_the_images_of_other_frames(frames, images, words, tmp_path):
    movie = np.ones((images, 32, 32), np.uint8) * np.arange(1, images + 1, dtype=np.uint8)[:, None, None]
    table = pd.DataFrame({"frame": frames, "x": 16, "y": 16, "diameter": 10})
    if words:
        with pytest.raises(StreamtrackError, match=words):
            track(movie, tmp_path / "run", detections=table)
    else:
        assert track(movie, tmp_path / "run", detections=table).table().mean_c0.tolist() == [1, 2, 3]


@pytest.mark.parametrize("column", ["treatment", "light"])
def test_a_column_that_alternates_from_frame_to_frame_splits_no_movie(column):
    table = colonies(count=1, frames=8)
    assert cell_counts(table.assign(**{column: table.frame % 2})) == {"0": [30] * 8}
