"""A run from a folder goes on after the folder has changed."""

import contextlib
import sqlite3

import pytest

from streamtrack import StreamtrackError, open_run, track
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
