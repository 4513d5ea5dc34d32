"""A run knows its own files, and its source, wherever they are moved."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile

from streamtrack import Live, StreamtrackError, open_run, track
from streamtrack.footage import PREVIEW, Footage, Recall
from streamtrack.sources.push import spill
from streamtrack.truth.runs import read_run
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs, save_zarr, until

MOVIE = [discs(cells) * 50 for cells in division_at(4, length=10)]


def as_labels(image):
    return image


def to_another_disk(old, new):
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("*.draft"))
    shutil.rmtree(old)


@pytest.mark.parametrize("move", [to_another_disk, shutil.move])
def test_a_live_run_that_is_moved_stops_and_every_pushed_frame_is_tracked_by_a_resume(tmp_path, move):
    live = Live(tmp_path / "run", detector=as_labels)
    for image in MOVIE[:4]:
        live.push(image)
    until(lambda: live.session.progress.total("frames_done") == 4)
    move(tmp_path / "run", tmp_path / "moved")
    live.push(MOVIE[4])
    with pytest.raises(StreamtrackError, match="was moved"):
        live.wait()
    for image in MOVIE[5:]:
        live.push(image)
    with pytest.raises(StreamtrackError, match="was moved"):
        live.close()
    assert live.session.progress.total("frames_done") == len(open_run(tmp_path / "moved").frames()) == 4
    with pytest.raises(StreamtrackError, match="moved away"):
        Live(tmp_path / "run", detector=as_labels)

    resumed = Live(tmp_path / "moved", detector=as_labels, resume=True).close()
    assert_same_runs(resumed, track(save_zarr(tmp_path / "m.zarr", MOVIE), tmp_path / "replay", detector=as_labels))
    assert not (tmp_path / "run").exists()


def test_a_run_whose_folder_is_replaced_by_a_copy_stops(tmp_path):
    def replace_folder(update):
        if update.frame == 3:
            (tmp_path / "run").rename(tmp_path / "old")
            shutil.copytree(tmp_path / "old", tmp_path / "run", ignore=shutil.ignore_patterns(".*"))

    movie = save_zarr(tmp_path / "m.zarr", MOVIE)
    with pytest.raises(StreamtrackError, match="was moved, replaced"):
        track(movie, tmp_path / "run", replace_folder, detector=as_labels)
    assert not track(movie, tmp_path / "run", detector=as_labels).frames().missing.any()


@pytest.mark.parametrize("cells", ["detector", "labels", "labels, as 0.2.0 stored them"])
def test_a_run_beside_another_movie_of_the_same_name_does_not_take_its_pixels(tmp_path, cells):
    movie = save_zarr(tmp_path / "a" / "movie.zarr", MOVIE)
    options = {"detector": as_labels} if cells == "detector" else {"labels": save_zarr(tmp_path / "l.zarr", MOVIE)}
    track(movie, tmp_path / "a" / "run", **options)
    if "0.2.0" in cells:
        with closing(sqlite3.connect(tmp_path / "a" / "run" / "position-0.sqlite")) as db:
            db.execute("DROP TABLE images")
    save_zarr(tmp_path / "b" / "movie.zarr", [image[::-1] for image in MOVIE])
    run = open_run(shutil.copytree(tmp_path / "a" / "run", tmp_path / "b" / "run"))
    np.testing.assert_array_equal(Footage.of_run(run, "0").image(5), MOVIE[5])

    shutil.rmtree(movie)
    assert Recall(run, "0").channels() == [PREVIEW]
    assert read_run(run, "0").picture(5) is None


def test_a_replaced_or_archived_frame_is_shown_by_its_preview_and_the_others_keep_their_numbers(tmp_path):
    save_tiffs(tmp_path / "frames", MOVIE)
    run = track(tmp_path / "frames", tmp_path / "run", detector=as_labels)
    files = sorted((tmp_path / "frames").iterdir())
    files[0].unlink()
    tifffile.imwrite(files[5], MOVIE[5][::-1])
    recall = Recall(run, "0")
    (channel,) = recall.channels()
    for t in (0, 5):
        assert recall.footage.image(t) is None
        np.testing.assert_array_equal(recall.plane(channel, t), run.position().preview(t))
    np.testing.assert_array_equal(recall.plane(channel, 6), MOVIE[6])


@pytest.mark.parametrize("ending", ["close", "stop"])
@pytest.mark.parametrize("kept", [3, 1, 0])
def test_frames_stored_while_a_live_run_is_copied_are_kept_or_else_named(tmp_path, monkeypatch, kept, ending):
    monkeypatch.setattr(spill, "MOST_STORED_SHOTS", kept)
    live = Live(tmp_path / "run", detector=as_labels)
    for count in (4, 7):
        for image in MOVIE[live.feed.next_index("0") : count]:
            live.push(image)
        until(lambda: live.session.progress.total("frames_done") == count)  # noqa: B023
        if count == 4:
            shutil.copytree(tmp_path / "run", tmp_path / "moved", ignore=shutil.ignore_patterns("*.draft"))
    shutil.rmtree((tmp_path / "run").rename(tmp_path / "deleted"))  # at once, or a new hidden file could foil it
    getattr(live.feed if ending == "close" else live, ending)()
    with pytest.raises(StreamtrackError, match="was moved"):
        live.wait()

    with Live(tmp_path / "moved", detector=as_labels, resume=True) as live:
        for image in MOVIE[7:]:
            live.push(image)
    run = live.wait()
    assert run.frames().missing.tolist() == [4 <= t < 7 - kept for t in range(10)]
    said = [warning for warning in run.warnings() if "while it was being copied" in warning]
    assert [warning.split(" were")[0] for warning in said] == {3: [], 1: ["Frames 4 to 5"], 0: ["Frames 4 to 6"]}[kept]
