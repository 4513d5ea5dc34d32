"""An interval that the user gives goes before timestamps that contradict it."""

import numpy as np
import pytest
import tifffile

from streamtrack import Live, Settings, track
from streamtrack.sources.timeline import Timeline
from tests.scenes import discs, division_at

MOVIE = [discs(cells) for cells in division_at(3, length=6)]


def test_the_interval_overrules_a_file_that_is_wrongly_stamped_also_after_a_resume(tmp_path):
    planes = {"DeltaT": [15.0 * t for t in range(6)], "DeltaTUnit": ["s"] * 6}
    tifffile.imwrite(tmp_path / "m.ome.tif", np.array(MOVIE), metadata={"axes": "TYX", "Plane": planes})
    assert track(None, tmp_path / "plain", labels=tmp_path / "m.ome.tif").frames().time_s.tolist()[-1] == 75
    for frames in (3, 6):
        settings = Settings(interval_min=15, pixel_size_um=1)
        run = track(None, tmp_path / "run", labels=tmp_path / "m.ome.tif", settings=settings, frames=frames)
    assert run.frames().time_s.tolist() == [900 * t for t in range(6)]
    assert run.table().query("frame == 1").speed_um_per_min.max() == pytest.approx(2 / 15)


def test_timestamps_that_agree_with_the_interval_keep_their_jitter_and_pauses(tmp_path):
    stamps = [10, 912, 1809, 9000, 9903, 10800]
    with Live(tmp_path / "run", detector=lambda image: image, settings=Settings(interval_min=15)) as live:
        for image, stamp in zip(MOVIE, stamps, strict=True):
            live.push(image, time_s=stamp)
    assert live.wait().frames().time_s.tolist() == stamps


def test_a_pause_among_wrong_timestamps_counts_and_the_frames_after_it_keep_the_interval(tmp_path):
    stamps = [0, 15, 30, 45, 945, 960]
    planes = {"DeltaT": stamps, "DeltaTUnit": ["s"] * 6}
    tifffile.imwrite(tmp_path / "m.ome.tif", np.array(MOVIE), metadata={"axes": "TYX", "Plane": planes})
    run = track(None, tmp_path / "run", labels=tmp_path / "m.ome.tif", settings=Settings(interval_min=15))
    assert (run.frames().time_s / 60).tolist() == stamps


def test_a_run_that_has_stored_wrong_timestamps_goes_on_in_their_unit(tmp_path, monkeypatch):
    planes = {"DeltaT": [15.0 * t for t in range(6)], "DeltaTUnit": ["s"] * 6}
    tifffile.imwrite(tmp_path / "m.ome.tif", np.array(MOVIE), metadata={"axes": "TYX", "Plane": planes})
    options = {"labels": tmp_path / "m.ome.tif", "settings": Settings(interval_min=15)}
    with monkeypatch.context() as version_0_2:
        version_0_2.setattr(Timeline, "time_s", lambda self, frame, stamp_s, interval_s: stamp_s)
        version_0_2.setattr(Timeline, "state", lambda self: {})
        track(None, tmp_path / "run", frames=3, **options)
    assert track(None, tmp_path / "run", **options).frames().time_s.tolist() == [15 * t for t in range(6)]
