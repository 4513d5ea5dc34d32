import itertools
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from streamtrack import Live, track
from streamtrack.pipeline import health
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.scenes import save_zarr, shared_data


@pytest.fixture(scope="module")
def culture():
    scene = Scene(seed=4, shape=(320, 400), cells=45, spacing_diameters=1.3)
    return np.stack([shot.image for shot in itertools.islice(pictures(scene), 16)])


def noisy(images):
    return np.random.default_rng(0).normal(images, 8).astype(np.uint16)


TROUBLES = {
    "focus": lambda images: noisy([cv2.GaussianBlur(image, None, 5) for image in images]),
    "cell count": lambda images: noisy(np.where(np.arange(400) < 110, images, np.median(images))),
    "jolt": lambda images: np.roll(images, 66, axis=2),
    "turnover": lambda images: images[:, ::-1, ::-1],
}


@pytest.mark.parametrize("reason", TROUBLES)
def test_a_trouble_is_warned_of_once_within_two_frames(reason, culture, tmp_path):
    store = save_zarr(tmp_path / "m.zarr", np.concatenate([culture[:10], TROUBLES[reason](culture[10:])]))
    warnings = track(store, tmp_path / "run").events("warning")
    assert warnings.at_frame[warnings.reason == reason].tolist() in ([10], [11])
    assert warnings.at_frame.min() >= 10


def test_a_culture_that_only_grows_and_fades_gets_no_warning(culture, movie, tmp_path):
    fading = noisy(100 + (culture - 100.0) * np.linspace(1, 0.2, 16)[:, None, None])
    for k, images in enumerate((fading, movie)):
        assert track(save_zarr(tmp_path / f"{k}.zarr", images), tmp_path / f"run{k}").warnings() == []


def test_a_healthy_real_clip_gets_no_warning(tmp_path):
    assert track(shared_data("mitocheck-clip"), tmp_path / "run").warnings() == []


def test_timestamps_that_go_back_are_named(movie, tmp_path):
    with Live(tmp_path / "run") as live:
        for image, time_s in zip(movie, (0, 300, 600, 5, 305), strict=False):
            live.push(image, time_s=time_s)
    assert live.wait().events("warning")[["reason", "frame"]].to_numpy().tolist() == [["timestamps", 3]]


def test_a_disk_that_fills_is_warned_of_an_hour_ahead(tmp_path, monkeypatch):
    disk, said, now = health.Disk(tmp_path), {}, SimpleNamespace()
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: 60 * now.minute))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=(200 - now.minute) * 10**9))
    for now.minute in range(0, 200, 5):
        if warning := disk.check():
            said[now.minute] = warning.message
    assert said == {145: f"The disk of {tmp_path} has 55.0 GB left, and at this rate is full in 55 min."}


def test_a_backlog_that_shrinks_or_comes_in_batches_is_no_lag():
    def warned(backlogs):
        pace = health.Pace()
        return [frame for frame, waiting in enumerate(backlogs) for _ in pace.check(frame, waiting)]

    assert warned([50, 49, 49, 48]) == warned([7, 6, 5, 4, 3, 2, 1, 0] * 5) == []
    assert warned([0, 9, 18, 27, 36]) == [3]
