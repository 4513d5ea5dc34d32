import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
import zarr
from pandas.testing import assert_frame_equal

from streamtrack import Frame, Settings, StreamtrackError, Tracker, open_run, track
from streamtrack.detection.loading import BUNDLED
from streamtrack.pipeline import fingerprint
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.pipeline.threads import DaemonThreadPool, run_ahead
from streamtrack.updates import Rows
from tests.scenes import assert_same_rows, assert_same_runs, discs, division_at, save_tiffs, save_zarr, spans


@pytest.fixture
def store(tmp_path, movie):
    return save_zarr(tmp_path / "movie.zarr", movie)


def stop_after(frame, job):
    with Session(job) as session:
        session.run(lambda update: update.frame == frame and session.stop())
    return open_run(job.run)


@pytest.mark.parametrize("style", ["append-v2", "allocate"])
def test_following_a_slow_writer_equals_tracking_afterwards(style, movie, tmp_path):
    frames = movie.copy()
    frames[9] = 0
    np.save(tmp_path / "movie.npy", frames)
    writer, store = Path(__file__).parents[1] / "sources" / "writer.py", tmp_path / "live.zarr"
    with subprocess.Popen([sys.executable, writer, tmp_path / "movie.npy", store, style]):
        live = track(store, tmp_path / "live", follow=True, frames=len(frames), idle_timeout_s=60)
    assert_same_runs(live, track(store, tmp_path / "replay"))
    assert live.frames().missing.tolist() == [t == 9 for t in range(24)]
    # On a busy computer it may also fall behind.
    warnings = live.events("warning").query("reason != 'lag'").message.tolist()
    assert warnings == ["Frame 9 is missing: never taken, all zero or unreadable."]


def test_threads_and_the_store_change_nothing(movie, model, tmp_path):
    tracker = Tracker(model=model)
    updates = [*map(tracker.step, movie), tracker.finish()]
    run = track(save_tiffs(tmp_path / "frames", movie), tmp_path / "run", device="cpu")
    assert_same_rows(
        Rows.concat([piece.rows for piece in run.position().slices()]), Rows.concat([u.committed for u in updates])
    )


def test_stopping_at_any_frame_and_resuming_equals_an_unbroken_run(store, tmp_path):
    for frame in (0, 3, 4, 15, 23):
        partial = stop_after(frame, Job(store, tmp_path / "run"))
        assert partial.table().frame.max() == frame
        assert not partial.finished()
    assert_same_runs(track(store, tmp_path / "run"), track(store, tmp_path / "unbroken"))


def test_a_run_is_readable_after_every_frame_and_committed_rows_never_change(store, tmp_path):
    tables = []
    final = track(store, tmp_path / "run", lambda _: tables.append(open_run(tmp_path / "run").table())).table()
    for frame, table in enumerate(tables[:-1]):
        spans(table.frame, table.track_id, table.parent_id)
        assert table.frame.max() == frame
        assert table.committed.tolist() == (table.frame <= frame - Settings().delay_frames).tolist()
        assert_frame_equal(table[table.committed], final[: table.committed.sum()])


def test_a_finished_run_is_left_alone_and_goes_on_if_the_source_grows(tmp_path):
    labels = [discs(frame) for frame in division_at(12)]
    source = save_tiffs(tmp_path / "labels", labels[:8])
    before = track(None, tmp_path / "run", labels=source).table()
    assert_frame_equal(track(None, tmp_path / "run", labels=source).table(), before)
    run = track(None, tmp_path / "run", labels=save_tiffs(source, labels))
    assert_frame_equal(run.table()[: len(before)], before)
    assert run.tracks().end_reason.tolist() == ["divided", "run ended", "run ended", "run ended"]
    assert run.tracks().last_frame.tolist() == [11, 19, 19, 19]


def test_another_source_model_or_setting_is_refused_by_name(store, movie, tmp_path):
    run = tmp_path / "run"
    before = stop_after(8, Job(store, run)).table()
    network = onnx.load(BUNDLED)
    network.doc_string = "retrained"
    onnx.save(network, tmp_path / "mine.onnx")
    for source, options, words in [
        (save_zarr(tmp_path / "other.zarr", movie), {}, "source was .*movie.zarr and is now .*other.zarr"),
        (store, {"model": tmp_path / "mine.onnx"}, "model was nuclei.onnx .* now mine.onnx"),
        (store, {"settings": Settings(diameter_px=30)}, "diameter_px was not given and is now 30"),
        (store, {"labels": store}, "labels was not given"),
    ]:
        with pytest.raises(StreamtrackError, match=words):
            track(source, run, **options)
    zarr.open_array(store)[:] = movie[::-1]
    with pytest.raises(StreamtrackError, match="source has changed"):
        track(store, run)
    assert_frame_equal(open_run(run).table(), before)


def test_a_run_that_moves_with_its_source_resumes(movie, tmp_path):
    stop_after(3, Job(save_zarr(tmp_path / "old" / "m.zarr", movie[:8]), tmp_path / "old" / "run"))
    moved = Path(shutil.move(tmp_path / "old", tmp_path / "new"))
    assert track(moved / "m.zarr", moved / "run").table().frame.max() == 7


def test_an_unreadable_frame_is_named_and_recorded_as_missing_and_the_run_goes_on(movie, tmp_path):
    folder = save_tiffs(tmp_path / "frames", movie[:12])
    (folder / "t009.tif").write_bytes((folder / "t009.tif").read_bytes()[:999])
    run = track(folder, tmp_path / "run")
    assert "t009.tif" in run.warnings()[0]
    assert run.frames().missing.tolist() == [t == 9 for t in range(12)]
    (folder / "t009.tif").unlink()
    assert_same_runs(run, track(folder, tmp_path / "without"))


def test_a_failed_first_try_does_not_spoil_the_folder(movie, tmp_path):
    store = save_zarr(tmp_path / "two.zarr", np.stack([movie[:3]] * 2, axis=1))
    with pytest.raises(StreamtrackError, match="axes="):
        track(store, tmp_path / "run")
    assert len(track(store, tmp_path / "run", axes="tcyx", channel=1).table())


def test_nothing_is_written_into_a_store_or_among_other_files(store, tmp_path):
    with pytest.raises(StreamtrackError, match="inside the store"):
        track(store, store / "run")
    with pytest.raises(StreamtrackError, match="is not a streamtrack run"):
        track(store, tmp_path)


def test_two_trackers_cannot_share_a_run(store, tmp_path):
    with Session(Job(store, tmp_path / "run")), pytest.raises(StreamtrackError, match="Another tracker"):
        track(store, tmp_path / "run")


def test_a_stage_runs_ahead_but_only_so_far():
    made, full = [], threading.Event()

    def produce():
        for item in range(100):
            made.append(item)
            if item == 3:
                full.set()
            yield item

    with DaemonThreadPool(1, "test") as thread:
        items = run_ahead(produce(), thread, 3)
        assert next(items) == 0
        assert full.wait(60)
    assert made == [0, 1, 2, 3]


def test_masks_corrected_after_a_run_are_not_answered_with_the_old_result(tmp_path):
    labels = [discs(frame) for frame in division_at(8)]
    track(None, tmp_path / "run", labels=save_tiffs(tmp_path / "labels", labels))
    save_tiffs(tmp_path / "labels", [labels[0]], ["t003.tif"])
    with pytest.raises(StreamtrackError, match="frame 3 is not the one"):
        track(None, tmp_path / "run", labels=tmp_path / "labels")


@pytest.mark.parametrize(("frames", "odds", "kept"), [([5], 15, False), ([5], 1e9, True), ([5, 6, 7], 15, True)])
def test_labels_are_dropped_only_if_fleeting_and_never_silently(frames, odds, kept, tmp_path):
    labels = [discs([(100, 100, 20), (100, 200, 20)] + [(200, 300, 20)] * (t in frames)) for t in range(20)]
    run = track(
        None, tmp_path / "run", labels=save_tiffs(tmp_path / "labels", labels), settings=Settings(drop_odds=odds)
    )
    assert (3 in run.table().label.to_numpy(), not run.warnings()) == (kept, kept)


def test_a_finished_run_reads_its_frames_again_only_if_a_file_was_touched(tmp_path, monkeypatch):
    labels, read, checksum = [discs(frame) for frame in division_at(8)], [], Frame.checksums
    source = save_tiffs(tmp_path / "labels", labels)
    monkeypatch.setattr(Frame, "checksums", lambda frame: read.append(frame.index) or checksum(frame))

    def frames_read(coarse_s):
        monkeypatch.setattr(fingerprint, "COARSE_S", coarse_s)
        read.clear()
        track(None, source / "run", labels=source)
        return len(read)

    # Files that are not clearly older than their reading get no fingerprint.
    assert [frames_read(coarse_s) for coarse_s in (1e6, 0, 0)] == [20, 20, 1]
    times = (source / "t003.tif").stat()
    save_tiffs(source, [labels[0]], ["t003.tif"])
    os.utime(source / "t003.tif", (times.st_atime, times.st_mtime - 1))
    with pytest.raises(StreamtrackError, match="frame 3 is not the one"):
        frames_read(0)
