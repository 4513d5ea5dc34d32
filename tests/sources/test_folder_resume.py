"""A run from a folder goes on after the folder has changed."""

import contextlib
import sqlite3

import pytest

from streamtrack import StreamtrackError, open_run, track
from streamtrack.footage import Footage
from tests.scenes import discs, save_tiffs
from tests.sources.test_folder_changes import NAMINGS, archive, write

CELLS = [discs([(60, 60 + 2 * t, 20), (140, 300 - t, 24)]) for t in range(20)]
COMPARED = ["frame", "track_id", "x_px", "time_s"]


class Interrupted(Exception):
    pass


def interrupt_at(frame, run, **options):
    def stop(update):
        if update.frame == frame:
            raise Interrupted

    with pytest.raises(Interrupted):
        track(None, run, stop, **options)


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("naming", NAMINGS.values(), ids=NAMINGS)
def test_a_run_goes_on_after_its_files_were_archived(naming, finished, tmp_path):
    folder = tmp_path / "labels"
    write(folder, range(6), naming, CELLS)
    if finished:
        track(None, tmp_path / "run", labels=folder)
    else:
        interrupt_at(5, tmp_path / "run", labels=folder)
    archive(folder)
    write(folder, range(6, 12), naming, CELLS)
    track(None, tmp_path / "run", labels=folder)
    for t in range(6, 9):
        (folder / naming(t)).unlink()
    write(folder, range(12, 14), naming, CELLS)
    run = track(None, tmp_path / "run", labels=folder)

    write(tmp_path / "whole", range(14), naming, CELLS)
    unbroken = track(None, tmp_path / "unbroken", labels=tmp_path / "whole")
    assert run.table()[COMPARED].equals(unbroken.table()[COMPARED])
    assert run.warnings() == []


def test_a_live_run_goes_on_after_only_the_images_of_its_labels_were_archived(tmp_path):
    for folder in ("images", "labels"):
        write(tmp_path / folder, range(6), movie=CELLS)
    track(tmp_path / "images", tmp_path / "run", labels=tmp_path / "labels")
    archive(tmp_path / "images")
    for folder in ("images", "labels"):
        write(tmp_path / folder, range(6, 10), movie=CELLS)
    run = track(tmp_path / "images", tmp_path / "run", labels=tmp_path / "labels", follow=True, idle_timeout_s=0.3)
    assert run.table().groupby("track_id").size().tolist() == [10, 10]


def test_positions_and_channels_go_on_after_archiving(tmp_path):
    def acquire(frames):
        for series in ("s1_dapi", "s1_gfp", "s2_dapi", "s2_gfp"):
            write(tmp_path / "frames", frames, f"{series}_t{{}}.tif".format, CELLS)
        return track(tmp_path / "frames", tmp_path / "run", channel="dapi", detector=lambda image: image)

    acquire(range(5))
    archive(tmp_path / "frames")
    assert acquire(range(5, 9)).table().groupby(["position", "track_id"]).size().tolist() == [9] * 4


@pytest.mark.parametrize("new_length", [3, 12])
@pytest.mark.parametrize("stem", ["t", "other"])
def test_another_acquisition_in_the_emptied_folder_is_refused(stem, new_length, tmp_path):
    folder = tmp_path / "labels"
    write(folder, range(6), movie=CELLS)
    interrupt_at(5, tmp_path / "run", labels=folder)
    archive(folder)
    write(folder, range(new_length), f"{stem}{{:03d}}.tif".format, CELLS[::-1])
    with pytest.raises(StreamtrackError, match="source has changed"):
        track(None, tmp_path / "run", labels=folder)
    assert len(open_run(tmp_path / "run").frames()) == 6


def test_a_run_that_left_a_frame_out_for_a_skipped_time_keeps_its_numbers(tmp_path):
    """Version 0.2.0 numbered 0, 5, 10 and 20 min as frames 0, 1, 2 and 4, and stored no names of files."""
    folder = tmp_path / "labels"
    minutes = [0, 5, 10, 20, 25, 30]
    save_tiffs(folder, CELLS, [f"t{m // 5}_{m}min.tif" for m in minutes[:4]])
    interrupt_at(4, tmp_path / "run", labels=folder)
    with contextlib.closing(sqlite3.connect(tmp_path / "run" / "position-0.sqlite")) as db:
        db.execute("DROP TABLE files")
    archive(folder)
    save_tiffs(folder, CELLS, [f"{m}min.tif" for m in minutes])
    frames = track(None, tmp_path / "run", labels=folder).frames().query("not missing")
    assert frames.frame.tolist() == [0, 1, 2, 4, 5, 6]
    assert frames.time_s.tolist() == [60 * m for m in minutes]


@pytest.mark.parametrize(
    ("names", "old_frames"),
    [
        ([1_767_220_200 + 900 * t for t in (0, 1, 2, 5, 6, 7, 8)], [0, 1, 2, 5, 6]),
        (["0930", "0945", "1000", "1045", "1100", "1115", "1130"], [0, 1, 2, 3, 4]),
    ],
    ids=["Unix times", "times of day"],
)
def test_a_run_that_took_times_for_counters_keeps_its_numbers(names, old_frames, tmp_path):
    """Version 0.2.0 gave such files no timestamps, and stored no names of files."""
    folder = tmp_path / "frames"
    options = {"source": folder, "run": tmp_path / "run", "detector": lambda image: image}
    save_tiffs(folder, CELLS, [f"t{t}.tif" for t in old_frames])
    track(**options)
    with contextlib.closing(sqlite3.connect(tmp_path / "run" / "position-0.sqlite")) as db:
        db.execute("DROP TABLE files")
    archive(folder)
    for count in (6, 7):
        save_tiffs(folder, CELLS, [f"img{name}.tif" for name in names[:count]])
        run = track(**options)
    expected = [*old_frames, old_frames[-1] + 1, old_frames[-1] + 2]
    assert run.frames().query("not missing").frame.tolist() == expected
    with contextlib.closing(Footage.of_run(run, "0")) as footage:
        assert (footage.image(old_frames[3]) == CELLS[3]).all()


def test_a_frame_that_an_old_run_could_not_read_keeps_its_file(tmp_path):
    folder = tmp_path / "labels"
    names = [f"img{1_767_220_200 + 900 * t}.tif" for t in range(7)]
    save_tiffs(folder, CELLS, names)
    (folder / names[2]).write_bytes(b"damaged")
    interrupt_at(4, tmp_path / "run", labels=folder)
    with contextlib.closing(sqlite3.connect(tmp_path / "run" / "position-0.sqlite")) as db:
        db.executescript("DROP TABLE files; UPDATE frames SET time_s = NULL")
    frames = track(None, tmp_path / "run", labels=folder).frames()
    assert frames.query("not missing").frame.tolist() == [0, 1, 3, 4, 5, 6]
