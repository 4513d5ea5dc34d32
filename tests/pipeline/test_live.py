import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from streamtrack import Live, StreamtrackError, open_run, track
from streamtrack.pipeline.moved_run import BACKLOG
from streamtrack.sources.push import spill
from tests.scenes import assert_same_runs, discs, division_at, save_zarr, until

MOVIE = [discs(cells) for cells in division_at(8)]
FRAME_MB = MOVIE[0].nbytes / 2**20


class Gate:
    """A detector that takes the image for labels, and works only as far as it is let."""

    def __init__(self, frames=0):
        self.permits = threading.Semaphore(frames)

    def __call__(self, image):
        self.permits.acquire()
        return image


def replay(tmp_path):
    return track(save_zarr(tmp_path / "m.zarr", MOVIE), tmp_path / "replay", detector=Gate(99))


def test_frames_pushed_from_several_threads_into_one_reused_buffer_each(tmp_path):
    def camera(name):
        buffer = np.empty_like(MOVIE[0])
        for image in MOVIE:
            buffer[:] = image
            live.push(buffer, name)

    with Live(tmp_path / "run", detector=Gate(99)) as live:
        threads = [threading.Thread(target=camera, args=[name]) for name in ("0", "1", "2")]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert_same_runs(open_run(tmp_path / "run", "0"), replay(tmp_path))
    assert open_run(tmp_path / "run").table().groupby("position").size().nunique() == 1


def test_a_backlog_spills_to_disk_and_is_reported_and_nothing_is_lost(tmp_path):
    gate = Gate()
    with Live(tmp_path / "run", detector=gate, memory_mb=2 * FRAME_MB) as live:
        for t, image in enumerate(MOVIE):
            live.push(image)
            until(lambda: live.feed._spill._bytes <= 2 * image.nbytes)  # noqa: B023
            if t % 5 == 4:
                gate.permits.release()
                until(lambda: live.session.progress.total("frames_done") == t // 5 + 1)  # noqa: B023
        assert len(list((tmp_path / "run" / BACKLOG).iterdir())) >= 8
        gate.permits.release(99)
    assert_same_runs(live.wait(), replay(tmp_path))
    assert live.wait().events("warning").reason.tolist() == ["lag"]
    assert not (tmp_path / "run" / BACKLOG).exists()


def test_a_small_backlog_that_lasts_goes_to_disk_too(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "LONGEST_WAIT_S", 0.05)
    gate = Gate()
    with Live(tmp_path / "run", detector=gate) as live:
        for image in MOVIE:
            live.push(image)
        until(lambda: len(list((tmp_path / "run" / BACKLOG).glob("*"))) >= 12)
        gate.permits.release(99)
    assert not live.wait().frames().missing.any()


def test_with_a_full_disk_frames_are_given_up_on_record(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    gate = Gate()
    with Live(tmp_path / "run", detector=gate, memory_mb=FRAME_MB) as live:
        for image in MOVIE:
            live.push(image)
        gate.permits.release(99)
        until(lambda: live.session.progress.total("frames_done") >= 4 and not live.feed._spill._bytes)
        live.push(MOVIE[-1])
    run = live.wait()
    assert run.frames().missing.sum() >= 8
    assert len(run.frames()) == 21
    assert any(warning.startswith("Gave up") for warning in run.warnings())
    assert "disk" in run.events("warning").reason.tolist()


def test_nothing_that_is_pushed_raises_and_bad_frames_are_on_record(tmp_path):
    with Live(tmp_path / "run", detector=Gate(99)) as live:
        live.push(MOVIE[0])
        live.push(None)
        live.push(MOVIE[1], index=1.5)
        live.push(MOVIE[1][:50], index=1)
        live.push(MOVIE[2], index=2.0)
        live.push(MOVIE[2], index=2)
    live.push(MOVIE[3])
    run = live.wait()
    assert run.frames().missing.tolist() == [False, True, False]
    said = " ".join(run.warnings())
    for words in (
        "frame 1: it is no image",
        "no whole number",
        "Frame 1 has shape (50, 400)",
        "frame 2: it came when frame 3",
    ):
        assert words in said


def test_a_stop_keeps_the_backlog_and_only_a_resume_adds_to_the_run(tmp_path):
    gate = Gate(3)
    live = Live(tmp_path / "run", detector=gate)
    for image in MOVIE[:15]:
        live.push(image)
    until(lambda: live.session.progress.total("frames_done") == 3)
    threading.Timer(0.3, gate.permits.release, [99]).start()
    live.stop()
    with pytest.raises(StreamtrackError, match="resume=True"):
        Live(tmp_path / "run", detector=gate)
    with Live(tmp_path / "run", detector=gate, resume=True) as live:
        for image in MOVIE[15:]:
            live.push(image)
    assert_same_runs(live.wait(), replay(tmp_path))


def test_a_failure_of_the_tracker_reaches_only_whoever_waits(tmp_path, caplog):
    live = Live(tmp_path / "run")
    for _ in range(3):
        live.push(np.ones((4, 32, 32)))
    with pytest.raises(StreamtrackError, match="axes="):
        live.close()
    assert "Tracking has stopped" in caplog.text


def test_a_channel_to_measure_may_come_late_but_one_that_never_comes_is_refused(tmp_path):
    def pushed(measure):
        with Live(tmp_path / measure, channel="dna", measure=measure, detector=lambda image: image) as live:
            for t, image in enumerate(MOVIE[:3]):
                live.push({"dna": image, "rfp": image, "gfp": image if t else None})
        return live.wait().table()

    assert [name for name in pushed("GFP") if name.startswith("mean")] == ["mean_dna", "mean_gfp"]
    assert "mean_rfp" in pushed("1")
    with pytest.raises(StreamtrackError, match="No frame had the channel 'gpf'"):
        pushed("gpf")
    assert open_run(tmp_path / "gpf").finished()


@pytest.mark.parametrize("end", [Live.close, Live.stop])
def test_frames_that_are_pushed_after_the_end_are_reported_once(end, tmp_path, caplog):
    live = Live(tmp_path / "run", detector=lambda image: image)
    live.push(MOVIE[0])
    end(live)
    assert "after tracking had ended" not in caplog.text
    live.push(MOVIE[1])
    live.push(MOVIE[2])
    assert caplog.text.count("after tracking had ended") == 1
