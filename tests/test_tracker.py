import subprocess
import sys

import numpy as np
import pytest

from streamtrack import Frame, StreamtrackError, Tracker, track
from streamtrack.simulation.movie import Truth
from streamtrack.simulation.score import score
from streamtrack.updates import Rows
from tests.scenes import shared_data, spans


def test_a_simulated_movie_gives_its_true_lineage(shots, model):
    tracker = Tracker(model=model)
    updates = [*(tracker.step(shot.image) for shot in shots), tracker.finish()]
    result = score(Rows.concat([u.committed for u in updates]), Truth.concat([s.truth for s in shots]), 22)
    assert result.divisions.true >= 5
    assert result.links.f1 > 0.96
    assert result.divisions.f1 > 0.8


def test_a_real_clip_is_tracked_with_no_option_given(tmp_path):
    run = track(shared_data("mitocheck-clip"), tmp_path / "run")
    table = run.table()
    tracks = spans(table.frame, table.track_id, table.parent_id)
    counts = table.groupby("frame").size()
    assert counts.index.tolist() == list(range(30))
    assert counts.between(16, 30).all()
    assert table.estimated.mean() < 0.02
    assert sum(last - first == 29 for first, last, _ in tracks.values()) >= 10
    assert 1 <= sum(parent > 0 for *_, parent in tracks.values()) // 2 <= 8


@pytest.mark.parametrize("image", [np.zeros((4, 32, 32)), np.zeros(9), np.full((32, 32), "a")])
def test_a_wrong_array_is_refused_and_harms_nothing(image, movie, model):
    tracker = Tracker(model=model)
    tracker.step(movie[0])
    with pytest.raises(StreamtrackError, match=r"Frame 1: .* grey plane"):
        tracker.step(image)
    assert tracker.step(movie[1]).frame == 1


def test_positions_are_not_mixed(movie, model):
    tracker = Tracker(model=model)
    tracker.step(Frame(0, movie[0], position="A1"))
    with pytest.raises(StreamtrackError, match="one Tracker for each position"):
        tracker.step(Frame(1, movie[1], position="B2"))


def test_linking_loads_no_onnxruntime_and_tracking_no_torch():
    program = """
import sys, numpy as np, streamtrack
streamtrack.Linker().step(streamtrack.Detections.from_labels(np.eye(9, dtype=int)))
assert not {"onnxruntime", "sqlite3", "zarr"} & set(sys.modules)
streamtrack.Tracker().step(np.eye(64))
assert not {"torch", "onnx"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
