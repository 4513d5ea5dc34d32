"""A user's detector may fail on a frame, and may not be swapped within a run."""

import functools

import numpy as np
import pytest

from streamtrack import Live, StreamtrackError, open_run, track
from tests.scenes import discs, division_at, save_zarr

MOVIE = [discs(cells) * 10 for cells in division_at(3, length=14)]


def failing_on(frames, failure):
    def detector(image):
        if any(np.array_equal(image, MOVIE[t]) for t in frames):
            return failure()
        return image

    return detector


def above(image, least):
    return np.where(image > least, image, 0)


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: None])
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
