import json

import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from streamtrack import Detections, Settings, StreamtrackError, Tracker, open_run, track
from streamtrack.cli.app import app
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.runs import writer
from streamtrack.runs.export import export
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs, save_zarr, streamtrack


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def plate(tmp_path):
    for k in (2, 10, 3):
        save_zarr(tmp_path / "plate.zarr" / f"site{k}", [discs(cells) for cells in division_at(k, 14)])
    return tmp_path / "plate.zarr"


def test_each_position_is_tracked_as_if_alone(plate, tmp_path):
    run = track(None, tmp_path / "run", labels=plate)
    assert list(run.positions()) == ["site2", "site3", "site10"]
    for name in run.positions():
        alone = track(None, tmp_path / name, labels=plate / name).table().assign(position=name)
        assert_frame_equal(open_run(run.path, name).table(), alone)
    with pytest.raises(StreamtrackError, match="Choose with position=: site2, site3, site10"):
        run.position()


def test_some_positions_first_and_a_stop_in_the_middle_end_in_the_same_run(plate, tmp_path):
    assert list(track(None, tmp_path / "run", labels=plate, positions="site3").positions()) == ["site3"]
    with Session(Job(None, tmp_path / "run", plate)) as session:
        session.run(lambda update: (update.position, update.frame) == ("site10", 11) and session.stop())
    assert not open_run(tmp_path / "run").finished()
    assert_same_runs(track(None, tmp_path / "run", labels=plate), track(None, tmp_path / "whole", labels=plate))
    with pytest.raises(StreamtrackError, match="no position 'site4'"):
        track(None, tmp_path / "run", labels=plate, positions=["site4"])


def test_a_position_that_fails_stops_no_other(tmp_path):
    labels = [discs(cells) for cells in division_at(3, 8)]
    for name in ("Pos0", "Pos1", "Pos2"):
        save_tiffs(tmp_path / name, [one[:200] if name == "Pos1" and t >= 4 else one for t, one in enumerate(labels)])
    with pytest.raises(StreamtrackError, match=r"Position Pos1: Frame 4 has shape"):
        track(None, tmp_path / "run", labels=tmp_path / "Pos*")
    run = open_run(tmp_path / "run")
    assert run.frames().groupby("position").size().tolist() == [8, 4, 8]
    assert run.warnings()[-1].startswith("Pos1: This position is no longer tracked.")


def test_more_positions_than_open_files_take_turns(plate, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "OPEN_FILES", 1)
    opened = []

    def count(_):
        opened.append(sum(file.path.endswith("-wal") for file in psutil.Process().open_files()))

    run = track(None, tmp_path / "run", count, labels=plate, follow=True, frames=14)
    assert np.median(opened) <= 2
    assert_same_runs(run, track(None, tmp_path / "whole", labels=plate))


def test_exports_keep_positions_apart_and_their_names_harmless(tmp_path):
    names = ["=cmd()", "../up", "__/UP"]
    lines = [f"{name},{t},50,60,20" for name in names for t in range(3)]
    (tmp_path / "d.csv").write_text("\n".join(["position,frame,x,y,diameter", *lines]))
    export(track(None, tmp_path / "run", detections=tmp_path / "d.csv"), "csv", tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv").position.unique().tolist() == ["../up", "'=cmd()", "__/UP"]
    export(open_run(tmp_path / "run"), "mot", tmp_path / "mot")
    assert {file.stem for file in (tmp_path / "mot").glob("*[!k].txt")} == {"_up", "_cmd_", "___UP"}


def test_the_challenges_format_gets_a_folder_for_each_position(plate, tmp_path):
    track(None, tmp_path / "run", labels=plate)
    for arguments, files in [((), "site10/res_track.txt"), (("--position", "site10"), "res_track.txt")]:
        out = tmp_path / f"ctc{len(arguments)}"
        assert command("export", tmp_path / "run", "--format", "ctc", "-o", out, *arguments).exit_code == 0
        assert (out / files).read_text().startswith("1 0 9 0")


def test_status_shows_a_run_from_another_process(plate, tmp_path):
    def look(update):
        if (update.position, update.frame) == ("site3", 9):
            seen.append(json.loads(streamtrack("status", tmp_path / "run", "--json").stdout))

    seen = []
    track(None, tmp_path / "run", look, labels=plate)
    assert (seen[0]["state"], seen[0]["device"]) == ("tracking", "CPU (your labels)")
    assert [(position["name"], position["frames"], position["committed"]) for position in seen[0]["positions"]][:2] == [
        ("site2", 14, 14),
        ("site3", 10, 4),
    ]
    said = command("status", tmp_path / "run", "--watch").stdout
    assert "run: finished" in said
    assert "position site10: 14 frames, 14 committed, 3 cells, 1 division, finished" in said


@pytest.mark.parametrize("gives", ["labels", "a tuple", "detections"])
def test_any_callable_can_be_the_detector(gives, tmp_path):
    def detector(image):
        labels = image // 100
        if gives == "detections":
            found = Detections.from_labels(labels)
            return Detections.from_ellipses(found.centre_px, found.covariance_px2)
        return labels if gives == "labels" else (labels, {"prob": None})

    movie = [100 * discs(cells) + 7 for cells in division_at(5, 12)]
    run = track(save_zarr(tmp_path / "m.zarr", movie), tmp_path / "run", detector=detector)
    assert run.tracks().parent_id.tolist() == [0, 0, 1, 1]
    assert run.position().metadata().shape == (300, 400)
    assert len(Tracker(Settings(), detector=detector).step(movie[9]).provisional) == 3
