import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from streamtrack import Detections, Linker, Settings, StreamtrackError, open_run, track
from streamtrack.runs.format import position_file
from streamtrack.runs.network_share import on_network, uses_log
from streamtrack.runs.writer import RunWriter
from tests.runs.storing import store_frame
from tests.scenes import assert_same_runs, discs, division_at, save_zarr


@pytest.fixture
def labels(tmp_path):
    return save_zarr(tmp_path / "labels.zarr", [discs(frame) for frame in division_at(8)])


def mount_as(monkeypatch, path, fstype):
    mounts = [*psutil.disk_partitions(all=True), SimpleNamespace(mountpoint=str(path), fstype=fstype, opts="rw")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


def test_the_tables_tell_one_story(labels, tmp_path):
    run = track(None, tmp_path / "run", labels=labels)
    first = run.table().iloc[0]
    assert (first.position, first.frame, first.track_id, first.parent_id, first.label) == ("0", 0, 1, 0, 2)
    assert (first.y_px, first.x_px, first.major_px) == pytest.approx((100, 100, 22), abs=0.2)
    assert run.tracks().iloc[:, 1:7].to_numpy().tolist() == [
        [1, 0, 0, "first frame", 7, "divided"],
        [2, 0, 0, "first frame", 19, "run ended"],
        [3, 1, 8, "born", 19, "run ended"],
        [4, 1, 8, "born", 19, "run ended"],
    ]
    events = run.events()[["event_id", "status", "at_frame", "frame", "mother_id", "daughter_ids"]]
    assert events.to_numpy().tolist() == [[1, "provisional", 8, 8, 1, (3, 4)], [1, "confirmed", 14, 8, 1, (3, 4)]]


def test_a_reader_that_holds_a_transaction_open_does_not_block_the_writer(labels, tmp_path):
    readers = []

    def linger(update):
        if update.frame == 2:
            readers.append(sqlite3.connect(position_file(tmp_path / "run"), isolation_level=None))
            readers[0].execute("BEGIN")
            readers[0].execute("SELECT * FROM frames").fetchone()

    assert track(None, tmp_path / "run", linger, labels=labels).finished()
    readers[0].close()


@pytest.mark.parametrize(("fstype", "shared"), [("cifs", True), ("nfs4", True), ("fuse.sshfs", True), ("ext4", False)])
def test_the_write_ahead_log_is_used_on_local_disks_only(fstype, shared, labels, tmp_path, monkeypatch):
    mount_as(monkeypatch, tmp_path, fstype)
    assert on_network(tmp_path / "run") == shared
    modes = set()

    def look(_):
        db = sqlite3.connect(position_file(tmp_path / "run"))
        modes.update(db.execute("PRAGMA journal_mode").fetchone())
        db.close()
        open_run(tmp_path / "run").table()

    track(None, tmp_path / "run", look, labels=labels)
    assert modes == {"delete" if shared else "wal"}
    assert not uses_log(position_file(tmp_path / "run"))


def test_another_computers_log_is_not_read_across_a_share(tmp_path, monkeypatch):
    with RunWriter(tmp_path / "run", {}) as writer:
        writer.position("0").fill_in({}, None)
        mount_as(monkeypatch, tmp_path, "cifs")
        with pytest.raises(StreamtrackError, match="in use on the computer that shares it"):
            open_run(tmp_path / "run")
    assert open_run(tmp_path / "run").table().empty


def test_rows_may_join_or_share_detections(tmp_path):
    found = Detections.from_labels(discs([(50, 50, 10), (50, 62, 10), (200, 200, 30)]))
    linker = Linker()
    update = linker.step(found)
    rows = replace(update.provisional, detections=np.array([[0, 1], [2, -1], [2, -1]]))
    with RunWriter(tmp_path / "run", {}) as writer:
        store_frame(writer.position("0"), found, replace(update, provisional=rows), linker.state())
    run = open_run(tmp_path / "run")
    np.testing.assert_array_equal(run.table().area_px, [found.area_px[:2].sum(), np.nan, np.nan])
    painted = next(run.position().slices(masks=True)).paint(np.array([1, 2, 3]))
    assert (painted[50, 50], np.unique(painted).tolist()) == (1, [0, 1, 2, 3])


def test_stored_detections_can_be_linked_again_without_the_images(labels, tmp_path):
    run = track(None, tmp_path / "run", labels=labels, settings=Settings(pixel_size_um=0.5))
    shutil.rmtree(labels)
    assert_same_runs(track(None, tmp_path / "again", detections=run.path), run)
    other = track(None, tmp_path / "other", detections=run.path, settings=Settings(division_bias=1e-9))
    assert (len(run.events()), len(other.events())) == (2, 0)


def test_a_file_whose_creation_was_cut_short_is_an_empty_run(labels, tmp_path):
    RunWriter(tmp_path / "run", {}).__exit__()
    position_file(tmp_path / "run").touch()
    run = open_run(tmp_path / "run")
    assert [len(view()) for view in (run.table, run.tracks, run.events, run.frames)] == [0] * 4
    assert_same_runs(track(None, run.path, labels=labels), track(None, tmp_path / "other", labels=labels))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda file: sqlite3.connect(file).execute("PRAGMA user_version = 99"), "Upgrade streamtrack"),
        (lambda file: sqlite3.connect(file).execute("PRAGMA application_id = 5"), "not a streamtrack run"),
        (lambda file: file.write_text("not a database" * 99), "Cannot use"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_and_left_as_it_is(spoil, words, labels, tmp_path):
    file = position_file(track(None, tmp_path / "run", labels=labels).path)
    spoil(file)
    before = Path(file).read_bytes()
    for use in (open_run, lambda run: track(None, run, labels=labels)):
        with pytest.raises(StreamtrackError, match=words):
            use(tmp_path / "run")
    assert Path(file).read_bytes() == before
