"""Runs, models and edits as each released format stored them, from the simulator.

Never change one: add another for a new format.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from streamtrack import Live, Settings, export, open_run
from streamtrack.detection.loading import load_model
from streamtrack.footage import Footage
from streamtrack.review.annotation_backend import annotating
from streamtrack.sources.axes import Choice
from streamtrack.truth.ctmc import read_ctmc

HERE = Path(__file__).parent
RENAMED = {name: f"drift_free_{name}" for name in ("speed_px_per_frame", "speed_um_per_min")}
"""The columns that 0.2.0 knew by another name."""


@pytest.fixture
def stored(tmp_path):
    """Two positions and two channels, stopped with their last frames provisional."""
    return shutil.copytree(HERE / "run-format-1", tmp_path / "run")


def test_a_run_of_format_1_opens_whole(stored, tmp_path):
    run = open_run(stored)
    for name in ("table", "tracks", "events"):
        expected = pd.read_parquet(HERE / f"run-format-1-{name}.parquet")
        assert len(expected)
        expected = expected.rename(columns=RENAMED)
        assert_frame_equal(getattr(run, name)()[expected.columns], expected, check_dtype=False)
    export(run, "labels", tmp_path / "labels")
    assert all(position.preview_jpeg(0) for position in run.positions().values())


def test_a_run_of_format_1_can_be_resumed(stored):
    before = open_run(stored).table().query("committed")
    settings = Settings(pixel_size_um=0.65)
    live = Live(
        stored, resume=True, channel="nuclei", detector=labels_of, settings=settings, model=HERE / "model-format-1.onnx"
    )
    after = live.close().table()
    assert after.committed.all()
    assert_frame_equal(after.merge(before[["position", "frame", "track_id"]]), before.reset_index(drop=True))


def test_a_model_of_format_1_opens():
    model = load_model(HERE / "model-format-1.onnx")
    assert (model.card.format_version, bool(model.file.link_weights)) == (1, True)


def test_corrections_of_format_1_open_whole_and_can_be_added_to(stored):
    shutil.copy(HERE / "corrections-format-1.sqlite", stored / "corrections-0.sqlite")
    run, expected = open_run(stored, "A1"), pd.read_parquet(HERE / "corrections-format-1-table.parquet")
    assert_frame_equal(run.table()[expected.columns], expected)
    assert run.corrections().cut(2, 3) == 1_000_002


def test_annotations_of_format_1_open_whole_and_can_be_gone_on_with(tmp_path):
    folder = shutil.copytree(HERE / "annotations-format-1", tmp_path / "notes")
    stored = read_ctmc(folder)
    assert stored.tracks.tolist() == [[1, 0, 1, 0], [2, 2, 2, 1], [3, 2, 2, 1], [4, 0, 2, 0], [5, 2, 2, 0]]
    assert (stored.cells.kind.tolist(), stored.picture(2).shape) == ([0, 1, 0, 1, 0, 0, 1, 2], (32, 40))
    shutil.rmtree(folder / "gt")
    with annotating(Footage.at(HERE / "annotations-format-1.tif", Choice(), None), folder):
        for name, column in vars(read_ctmc(folder).cells).items():
            np.testing.assert_allclose(column, getattr(stored.cells, name), atol=1e-3)


def labels_of(image):
    return image // 1000
