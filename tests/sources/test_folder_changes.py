"""Files that are archived, replaced, late or out of reach while a folder is followed."""

import shutil
from datetime import datetime, timedelta

import numpy as np
import pytest

from streamtrack import StreamtrackError, track
from streamtrack.sources.axes import Choice
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.polling import Following
from tests.scenes import discs, save_tiffs
from tests.sources.reading import Said, poll_frames, poll_positions, read_all, waited

MOVIE = [np.full((16, 24), value, np.uint16) for value in range(1, 41)]
START = datetime(2024, 3, 1, 23, 30)
NAMINGS = {
    "from 0": lambda t: f"t{t:03d}.tif",
    "from 1": lambda t: f"frame{t + 1}.tif",
    "in fives": lambda t: f"img_{5 * t + 20:04d}.tif",
    "by minutes": lambda t: f"{15 * t}min.tif",
    "by date": lambda t: f"{START + timedelta(minutes=5 * t):%Y%m%d_%H%M%S}.tif",
}


def write(folder, frames, naming=NAMINGS["from 0"], movie=MOVIE):
    save_tiffs(folder, [movie[t] for t in frames], [naming(t) for t in frames])


def archive(folder):
    target = folder.with_name(f"{folder.name}-archive")
    target.mkdir(exist_ok=True)
    for file in folder.iterdir():
        shutil.move(file, target)


def follow(folder, said=None):
    following = Following(60, poll_s=0.002, grace_s=0.02)
    _, source = next(waited(poll_positions(StoredImages(folder, Choice(), following))))
    return waited(poll_frames(source, 0, said)), following


def take(frames, count):
    return [(frame.index, frame.image[0, 0] - 1) for frame in (next(frames) for _ in range(count))]


@pytest.mark.parametrize("naming", NAMINGS.values(), ids=NAMINGS)
def test_archiving_tracked_files_changes_no_frame_number(naming, tmp_path):
    folder = tmp_path / "frames"
    said = Said()
    write(folder, range(10), naming)
    frames, following = follow(folder, said)
    seen = take(frames, 10)
    archive(folder)
    write(folder, range(10, 30), naming)
    seen += take(frames, 20)
    archive(folder)
    following.idle_timeout_s = 0.01
    assert seen == [(t, t) for t in range(30)]
    assert list(frames) == []
    assert said.warnings == []


@pytest.mark.parametrize("naming", [NAMINGS["from 0"], NAMINGS["by date"]])
def test_a_file_that_is_archived_before_it_was_read_is_reported(naming, tmp_path):
    folder = tmp_path / "frames"
    said = Said()
    write(folder, range(5), naming)
    frames, _ = follow(folder, said)
    take(frames, 4)
    archive(folder)
    write(folder, [5, 6], naming)
    assert take(frames, 2) == [(5, 5), (6, 6)]
    assert said.warnings[0].startswith("Cannot read frame 4")


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize("new_length", [2, 12])
def test_an_acquisition_that_starts_again_is_not_spliced_on(archived, new_length, tmp_path):
    folder = tmp_path / "frames"
    write(folder, range(6))
    frames, _ = follow(folder)
    take(frames, 6)
    if archived:
        archive(folder)
    write(folder, range(new_length), movie=MOVIE[20:])
    with pytest.raises(StreamtrackError, match=r"frame 0 .* started again"):
        next(frames)


def test_files_that_are_copied_again_are_no_new_acquisition(tmp_path):
    write(tmp_path, range(4))
    frames, _ = follow(tmp_path)
    take(frames, 4)
    write(tmp_path, range(6))
    assert take(frames, 2) == [(4, 4), (5, 5)]


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_a_folder_that_is_unmounted_does_not_end_as_finished(mount_point_stays, tmp_path):
    folder = tmp_path / "frames"
    write(folder, range(4))
    live, following = follow(folder)
    take(live, 4)
    _, source = next(poll_positions(StoredImages(folder, Choice())))
    finished = waited(poll_frames(source))
    take(finished, 2)
    folder.rename(tmp_path / "away")
    if mount_point_stays:
        folder.mkdir()
    following.idle_timeout_s = 0.05
    for frames in (live, finished):
        with pytest.raises(StreamtrackError, match=r"Lost .* Once it is back"):
            next(frames)


@pytest.mark.parametrize("pattern", ["{:%Y%m%d_%H%M%S}", "a_{:%Y-%m-%dT%H-%M-%S}.250", "cam_{1}", "{1}123"])
def test_a_skipped_time_point_and_a_late_one_leave_a_live_run_equal_to_its_replay(pattern, tmp_path):
    seconds = [0, 300, 600, 1200, 1500, 1801, 2100]
    names = [pattern.format(START + timedelta(seconds=s), 1_700_000_000 + s) + ".tif" for s in seconds]
    save_tiffs(tmp_path, MOVIE, names[:5])
    frames, _ = follow(tmp_path)
    live = [next(frames) for _ in range(5)]
    save_tiffs(tmp_path, MOVIE[5:], names[5:])
    live += [next(frames) for _ in range(2)]
    for seen in (live, read_all(tmp_path)["0"].values()):
        assert [(frame.index, frame.time_s) for frame in seen] == list(enumerate(seconds))


def test_a_number_that_breaks_the_step_does_not_end_a_live_run(tmp_path):
    save_tiffs(tmp_path, MOVIE, ["a10.tif", "a20.tif", "a30.tif", "a50.tif"])
    frames, _ = follow(tmp_path)
    assert take(frames, 4) == [(0, 0), (1, 1), (2, 2), (4, 3)]
    save_tiffs(tmp_path, MOVIE[4:], ["a61.tif", "a70.tif"])
    assert take(frames, 2) == [(5, 4), (6, 5)]


def test_a_dated_file_that_comes_too_late_is_reported_and_shifts_nothing(tmp_path):
    said = Said()
    write(tmp_path, [0, 1, 2, 4], NAMINGS["by date"])
    frames, _ = follow(tmp_path, said)
    take(frames, 4)
    write(tmp_path, [3, 5], NAMINGS["by date"])
    assert take(frames, 1) == [(4, 5)]
    assert said.warnings[0].startswith("20240301_234500.tif came after a later file")


def test_tracks_cross_a_pause_between_files_that_are_named_by_time(tmp_path):
    minutes = [15 * t for t in range(6)] + [195 + 15 * t for t in range(6)]
    movie = [discs([(60, 60 + t, 20), (140, 200 - t, 24)]) for t in range(12)]
    run = track(None, tmp_path / "run", labels=save_tiffs(tmp_path / "a", movie, [f"{m}min.tif" for m in minutes]))
    assert run.table().groupby("track_id").size().tolist() == [12, 12]
    assert run.frames().time_s.tolist() == [60 * m for m in minutes]


def test_labels_are_never_paired_with_the_image_of_another_time(tmp_path):
    movie = [discs([(60, 60, 20)])] * 4
    write(tmp_path / "images", [0, 1, 2], NAMINGS["by date"], movie)
    write(tmp_path / "labels", [0, 1, 3], NAMINGS["by date"], movie)
    with pytest.raises(StreamtrackError, match=r"Frame 2 .* of another time"):
        track(tmp_path / "images", tmp_path / "run", labels=tmp_path / "labels")
