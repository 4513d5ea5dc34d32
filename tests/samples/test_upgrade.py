"""run-0.2.0 holds 18 simulated frames, less frame 5, and a run that 0.2.0 made of them with its bundled model.

The run was stopped after frame 11. Every track is in a gap at its frontier, one of them up to a confirmed
division. Another division is open.
"""

import json
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from streamtrack import Settings, StreamtrackError, open_run, track
from tests.scenes import assert_same_runs, discs, division_at, save_zarr, spans

HERE = Path(__file__).parent


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(HERE / "run-0.2.0", tmp_path / "old")


def test_an_unfinished_run_with_the_bundled_model_goes_on_with_new_frames(old):
    before = open_run(old / "run")
    committed = before.table().query("committed")
    logged = before.events(None)
    assert before.events().groupby("event_id").status.last().tolist() == ["confirmed", "provisional"]

    run = track(old / "frames", old / "run")
    table = run.table()
    assert run.finished()
    assert table.frame.max() == 17
    assert_frame_equal(table[: len(committed)], committed)
    assert_frame_equal(run.events(None)[: len(logged)], logged)
    tracks = spans(table.frame, table.track_id, table.parent_id)
    in_gap = set(committed.query("frame == 5").track_id)
    mothers = set(before.events().query("status == 'confirmed' and frame == 6").mother_id)
    assert in_gap & mothers
    assert in_gap - mothers == {track_id for track_id in in_gap if tracks[track_id][1] > 5}
    assert sorted(parent for first, _, parent in tracks.values() if first == 6 and parent) == sorted([*mothers] * 2)
    across = [track_id for track_id, (first, last, _) in tracks.items() if first <= 11 < last]
    assert len(across) >= 0.7 * (table.frame == 11).sum()
    for _, said in run.events().groupby("event_id").status:
        assert said.tolist() in (["provisional", "confirmed"], ["provisional", "retracted"])
    (message,) = run.events("warning").query("reason == 'upgrade'").message
    assert "after frame 11" in message
    assert len(run.facts()["upgrades"]) == 1


def test_a_stop_after_the_upgrade_changes_nothing(old, tmp_path):
    def stop(update):
        if update.frame == 13:
            raise InterruptedError

    other = shutil.copytree(old, tmp_path / "other")
    with pytest.raises(InterruptedError):
        track(old / "frames", old / "run", on_update=stop)
    run = track(old / "frames", old / "run")
    assert_same_runs(run, track(other / "frames", other / "run"))
    assert run.events("warning").reason.tolist().count("upgrade") == 1


def test_another_model_or_setting_is_still_refused(old):
    with pytest.raises(StreamtrackError, match="model was"):
        track(old / "frames", old / "run", model=HERE / "model-format-1.onnx")
    with pytest.raises(StreamtrackError, match="drop_odds was"):
        track(old / "frames", old / "run", settings=Settings(drop_odds=3))


def test_new_settings_and_new_defaults_do_not_stop_a_run(tmp_path):
    labels = save_zarr(tmp_path / "labels.zarr", [discs(cells) for cells in division_at(3, length=6)])
    file = track(None, tmp_path / "run", labels=labels, frames=3).path / "run.json"
    facts = json.loads(file.read_text())
    del facts["origin"]["solver_work"], facts["defaults"]["solver_work"]
    facts["origin"]["drop_odds"] = facts["defaults"]["drop_odds"] = 7
    facts["origin"]["link weights"]["sha256"] = "0" * 64
    file.write_text(json.dumps(facts))
    with pytest.raises(StreamtrackError, match="solver_work was not given"):
        track(None, tmp_path / "run", labels=labels, settings=Settings(solver_work=3))
    assert len(track(None, tmp_path / "run", labels=labels).frames()) == 6


def test_an_older_model_keeps_its_detector_and_the_run_says_that_its_link_weights_gave_way(old):
    run = track(old / "frames", old / "new", model=HERE / "model-format-1.onnx", frames=2)
    assert run.facts()["origin"]["model"]["name"] == "model-format-1.onnx"
    assert any("link weights of model-format-1.onnx" in warning for warning in run.warnings())
