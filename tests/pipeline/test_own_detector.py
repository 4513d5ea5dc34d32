"""A user's detector may fail on a frame, and may not be swapped within a run."""

import functools
import sys

import numpy as np
import pytest

from streamtrack import CellDetector, Live, StreamtrackError, open_run, track
from tests.scenes import assert_same_runs, discs, division_at, save_zarr

MOVIE = [discs(cells) * 10 for cells in division_at(3, length=14)]


def failing_on(frames, failure):
    def detector(image):
        if any(np.array_equal(image, MOVIE[t]) for t in frames):
            return failure()
        return image

    return detector


def above(image, least):
    return np.where(image > least, image, 0)


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: None, sys.exit])
@pytest.mark.parametrize("frames", [[0], [6, 7], [13]])
def test_a_failure_costs_one_frame_and_is_an_event(tmp_path, frames, failure):
    events = []
    with Live(tmp_path / "run", events.append, detector=failing_on(frames, failure)) as live:
        for image in MOVIE:
            live.push(image)
    run = live.wait()
    assert run.frames().query("not missing").frame.tolist() == [t for t in range(14) if t not in frames]
    assert [event.message.split(":")[0] for event in events if event.reason == "detector"] == [
        f"Frame {t}" for t in frames
    ]
    assert len(run.tracks()) == 4
    assert not (tmp_path / "run" / ".backlog").exists()


@pytest.mark.parametrize("length", [3, 14])
def test_a_detector_that_never_works_is_an_error(tmp_path, length):
    with pytest.raises(StreamtrackError, match="ZeroDivisionError"):
        track(save_zarr(tmp_path / "m.zarr", MOVIE[:length]), tmp_path / "run", detector=lambda image: 1 / 0)


def test_frames_pushed_to_a_detector_that_stays_broken_are_kept_for_a_resume(tmp_path):
    broken = list(range(2, 14))
    detector = failing_on(broken, lambda: 1 / 0)
    live = Live(tmp_path / "run", detector=detector)
    for image in MOVIE[:12]:
        live.push(image)
    with pytest.raises(StreamtrackError, match="10 frames in a row"):
        live.wait()
    live.push(MOVIE[12])
    live.stop()
    broken.clear()
    assert Live(tmp_path / "run", detector=detector, resume=True).close().frames().missing.tolist() == [False] * 13


def with_variable(least):
    return lambda image: above(image, least)


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (lambda image: above(image, 0), lambda image: above(image, 15)),
        (lambda image, least=0: above(image, least), lambda image, least=5: above(image, least)),
        (functools.partial(above, least=0), functools.partial(above, least=5)),
        (with_variable(0), with_variable(15)),
    ],
)
def test_a_changed_detector_is_refused_and_the_same_one_goes_on(tmp_path, first, other):
    movie = save_zarr(tmp_path / "m.zarr", MOVIE[:6])
    track(movie, tmp_path / "run", detector=first, frames=4)
    with pytest.raises(StreamtrackError, match="made differently"):
        track(movie, tmp_path / "run", detector=other, frames=4)
    track(movie, tmp_path / "run", detector=first)
    assert len(open_run(tmp_path / "run").frames()) == 6


THRESHOLD = 0
FADING = [np.where(image == 10, 10 + 10 * (t != 2), image * 3) for t, image in enumerate(MOVIE[:6])]
"""One cell is dim in frame 2, so a threshold of 15 changes that frame alone."""


def with_global(image):
    return above(image, THRESHOLD)


class Thresholder:
    def __init__(self, least):
        self.options = {"least": np.array(least)}

    def __call__(self, image):
        return above(image, self.options["least"])

    def segment(self, image):
        return self(image)


class ThresholdDetector(CellDetector):
    least = 0

    def detect(self, frame):
        return above(frame.image, self.least)


def with_attribute(least):
    detector = ThresholdDetector()
    detector.least = least
    return detector


def setting_global(least):
    globals()["THRESHOLD"] = least
    return with_global


@pytest.mark.parametrize(
    "make", [with_variable, Thresholder, lambda least: Thresholder(least).segment, with_attribute, setting_global]
)
def test_a_changed_value_never_returns_the_old_result(tmp_path, make):
    movie = save_zarr(tmp_path / "m.zarr", FADING)
    table = track(movie, tmp_path / "run", detector=make(0)).table()
    with pytest.raises(StreamtrackError, match="other cells in frame 2"):
        track(movie, tmp_path / "run", detector=make(15))
    assert track(movie, tmp_path / "run", detector=make(0)).table().equals(table)
    assert track(movie, tmp_path / "run", detector=make(5)).table().equals(table)


def test_a_value_that_mattered_only_after_a_resume_is_noticed_too(tmp_path):
    movie = save_zarr(tmp_path / "m.zarr", FADING)
    track(movie, tmp_path / "run", detector=with_variable(0), frames=2)
    track(movie, tmp_path / "run", detector=with_variable(15))
    with pytest.raises(StreamtrackError, match="other cells in frame 2"):
        track(movie, tmp_path / "run", detector=with_variable(0))


def test_a_detector_that_counts_its_calls_resumes_and_an_unchanged_one_repeats_only_one_frame(tmp_path):
    calls = []

    def counting(image):
        calls.append(1)
        return image

    movie = save_zarr(tmp_path / "m.zarr", MOVIE[:6])
    track(movie, tmp_path / "run", detector=counting, frames=3)
    calls.clear()
    track(movie, tmp_path / "run", detector=counting, frames=4)
    assert len(calls) == 1 + 1
    assert len(track(movie, tmp_path / "run", detector=counting).frames()) == 6


def test_a_finished_run_whose_detector_failed_on_a_frame_is_returned_again(tmp_path):
    movie = save_zarr(tmp_path / "m.zarr", MOVIE[:6])
    detector = failing_on([2], lambda: 1 / 0)
    assert_same_runs(
        track(movie, tmp_path / "run", detector=detector), track(movie, tmp_path / "run", detector=detector)
    )
