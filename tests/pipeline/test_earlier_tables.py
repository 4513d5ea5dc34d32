"""Unfinished runs of version 0.2.0 go on with tables that it read in another way, unless their tracks are wrong."""

import json

import pandas as pd
import pytest

from streamtrack import Settings, StreamtrackError, track


def rows(moments, column="frame", y=50.3, **columns):
    cells = [(moment, 40.1 + 37.3 * cell + 1.7 * step) for step, moment in enumerate(moments) for cell in range(3)]
    return pd.DataFrame(cells, columns=[column, "x"]).assign(y=y, **columns)


def resumed(folder, as_it_was_read, table, last_frame, **options):
    """Stop a run as version 0.2.0 would have left it, and give the frames of each track after two resumes."""

    def stop(update):
        if update.frame == last_frame:
            raise InterruptedError

    as_it_was_read.to_csv(folder / "cells.csv", index=False)
    with pytest.raises(InterruptedError):
        track(None, folder / "run", detections=folder / "cells.csv", on_update=stop, **options)
    facts = json.loads((folder / "run/run.json").read_text())
    del facts["defaults"]
    (folder / "run/run.json").write_text(json.dumps(facts))
    table.to_csv(folder / "cells.csv", index=False)
    for _ in range(2):
        run = track(None, folder / "run", detections=folder / "cells.csv", **options)
    return run.table().query("not estimated").groupby(["position", "track_id"]).frame.agg(list)


@pytest.mark.parametrize("last_frame", [4, 6])
def test_a_time_column_that_skips_a_point_keeps_its_frame_numbers(last_frame, tmp_path):
    frames = [1, 2, 3, 5, 6, 7, 8]
    tracks = resumed(tmp_path, rows(frames), rows([5 * frame for frame in frames], "time"), last_frame)
    assert tracks.tolist() == [frames] * 3


def test_a_well_with_one_site_keeps_its_name(tmp_path):
    first = rows(range(6), well="A", site=1)
    table = pd.concat([first, rows(range(6), well="B", site=1), rows(range(6), y=59, well="B", site=2)])
    tracks = resumed(tmp_path, first, table, 3)
    assert tracks.index.unique("position").tolist() == ["A", "B_1", "B_2"]
    assert tracks.tolist() == [list(range(6))] * 9


def test_a_run_that_has_mixed_two_sites_is_refused(tmp_path):
    table = pd.concat([rows(range(6), well="B", site=1), rows(range(6), y=99, well="B", site=2)])
    with pytest.raises(StreamtrackError, match=r"position 'B'.*mixed several fields.*new folder"):
        resumed(tmp_path, table.drop(columns="site"), table, 3)


def test_a_run_whose_tracks_have_ended_in_empty_frames_is_refused(tmp_path):
    times = [0, 10, 21, 30]
    with pytest.raises(StreamtrackError, match=r"times for frame numbers.*9 empty frames.*new folder"):
        resumed(tmp_path, rows(times), rows(times, "time"), 12)


def test_rows_that_score_too_low_to_be_stored_are_no_change(tmp_path):
    table = pd.concat([rows([0, 1, 3, 4, 5], score=0.9), rows(range(6), y=99, score=0.1)])
    assert resumed(tmp_path, table, table, 3, settings=Settings(min_score=0.5)).tolist() == [[0, 1, 3, 4, 5]] * 3
