"""A frame of a stray size costs that frame alone, wherever it stands."""

import numpy as np
import pytest

from streamtrack import Live, Settings, StreamtrackError, open_run, track
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs

MOVIE = [discs(cells) for cells in division_at(5, 12)]
STRAYS = [{0: 150}, {0: 150, 1: 150}, {0: 150, 1: 220}, {1: 150}, {6: 150, 7: 220}, {11: 150}]


def with_strays(heights):
    return [image[: heights.get(t)] for t, image in enumerate(MOVIE)]


def assert_only_strays_are_missing(run, heights):
    kept = [t for t in range(12) if t not in heights]
    assert run.frames().query("not missing").frame.tolist() == kept
    assert run.position().metadata().shape == run.position().metadata().layout.shape == (300, 400)
    assert run.tracks().parent_id.tolist() == [0, 0, 1, 1]
    assert any("shape" in warning for warning in run.warnings())
    assert run.finished()


@pytest.mark.parametrize("heights", STRAYS)
def test_strays_in_a_folder_or_among_pushed_frames_are_missing_frames(heights, tmp_path):
    folder = save_tiffs(tmp_path / "masks", with_strays(heights))
    run = track(None, tmp_path / "run", labels=folder)
    with Live(tmp_path / "live", detector=lambda image: image) as live:
        for image in with_strays(heights):
            live.push(image)
    for result in (run, live.wait(), track(None, run.path, labels=folder)):
        assert_only_strays_are_missing(result, heights)


def test_a_good_frame_between_stray_first_ones_is_missing_too_and_the_run_opens_again(tmp_path):
    folder = save_tiffs(tmp_path / "masks", with_strays({0: 150, 2: 150}))
    for _ in range(2):
        assert_only_strays_are_missing(track(None, tmp_path / "run", labels=folder), [0, 1, 2])


def test_a_first_frame_in_colour_is_a_stray_too(tmp_path):
    frames = [np.zeros((300, 400, 3), "u1"), *MOVIE[1:]]
    with Live(tmp_path / "live", detector=lambda image: image) as live:
        for image in frames:
            live.push(image)
    assert live.wait().frames().missing.tolist() == [t == 0 for t in range(12)]


def test_a_stop_after_the_stray_first_frame_changes_nothing(tmp_path):
    folder = save_tiffs(tmp_path / "masks", with_strays({0: 150}))
    with Session(Job(None, tmp_path / "run", folder)) as session:
        session.run(lambda update: session.stop())
    assert open_run(tmp_path / "run").position().metadata().shape == (150, 400)
    assert_same_runs(track(None, tmp_path / "run", labels=folder), track(None, tmp_path / "whole", labels=folder))


def test_committed_rows_are_not_given_up_for_another_size(tmp_path):
    folder = save_tiffs(tmp_path / "masks", with_strays({0: 150, 1: 150}))
    with pytest.raises(StreamtrackError, match="Track each size as its own run"):
        track(None, tmp_path / "run", labels=folder, settings=Settings(delay_frames=1))
    assert np.unique(open_run(tmp_path / "run").table().frame).tolist() == [0, 1]
